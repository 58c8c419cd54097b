"""What the cells mean: who chose what, when, and with which outcome."""
