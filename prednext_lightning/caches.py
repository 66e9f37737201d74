"""Where results that can be made again are kept."""

import os
from pathlib import Path


def cache_folder() -> Path:
    """`PREDNEXT_CACHE`, or else the user's own."""
    user_cache = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "prednext")
    return Path(os.environ.get("PREDNEXT_CACHE") or user_cache).expanduser()
