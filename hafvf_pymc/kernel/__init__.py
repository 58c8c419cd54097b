"""Numba kernels and their hand-written adjoints. docs/architecture.md has the map."""
