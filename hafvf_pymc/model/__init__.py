"""A model as a record: its priors, effects, observations and PyMC graph."""
