"""Learners: each turns a history of outcomes into beliefs."""
