"""Hierarchical Bayesian fits of the adaptive forgetting filter (HAFVF) to behaviour."""

import lazy_loader

# The stub beside this file lists the names. Each loads on first use, so that `hafvf --help` does
# not wait for PyMC.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
