"""Agents that play a task and learn from their own choices."""
