"""Predictive checks: draws of behaviour, and the statistics that compare them with the data."""
