"""Data modules: lists and folders in, batches out."""

import lazy_loader

# The names in __init__.pyi are imported on first use, so that a search reads its query without Lightning.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
