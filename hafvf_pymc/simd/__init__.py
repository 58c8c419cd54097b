"""Runs plain arithmetic on several subjects at once, compiled by Numba, as a PyTensor Op."""
