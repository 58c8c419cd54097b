"""Small helpers that know nothing of trials or models."""
