"""Responses: each turns beliefs into behaviour."""
