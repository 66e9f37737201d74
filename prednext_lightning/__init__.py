"""Pretrain spiking neural networks on video without labels, fine-tune them and search with them."""

import lazy_loader

__version__ = "0.4.1"

# The names in __init__.pyi are imported on first use, so that `prednext --help` does not wait for torch.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
