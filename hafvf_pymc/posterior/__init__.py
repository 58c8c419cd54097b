"""A fit as a record: its draws, their summary, their diagnosis and their file."""
