"""Reads formulas without running them, as one may arrive in somebody else's saved fit."""
