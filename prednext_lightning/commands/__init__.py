"""Commands beyond `fit` and `test`. Each is also a Python call."""
