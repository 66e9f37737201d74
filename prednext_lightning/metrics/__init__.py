"""Nearest neighbours, hit rates and cosines."""
