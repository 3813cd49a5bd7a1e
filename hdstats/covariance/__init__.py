"""How the rows of a sample depend on each other."""
