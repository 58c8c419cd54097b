"""Learners: each turns a history of outcomes into beliefs."""

from hafvf_pymc._util.caches import check_caches

check_caches()  # all that compiles imports this package first
