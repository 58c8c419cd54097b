"""Plots of a fit against behaviour. Each returns its matplotlib figure."""
