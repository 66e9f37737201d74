"""The order of the samples, what workers load, and the batches that a model receives."""
