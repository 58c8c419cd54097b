"""The objects that users call, which join the records to all that can be done with them."""
