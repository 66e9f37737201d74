"""Studies: a grid of rows and seeds, turned into commands that each run once."""
