"""Each data set says which files it has."""
