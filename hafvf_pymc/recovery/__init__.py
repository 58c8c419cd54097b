"""What a design can tell: many simulated studies, each fitted."""
