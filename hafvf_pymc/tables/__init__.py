"""From the tables that people have to `Trials`, and back to files."""
