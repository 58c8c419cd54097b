"""Cells, read as labels, numbers or flags, whatever file they came from."""
