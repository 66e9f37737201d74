"""Finds a font for each character of a user's names, so that no picture shows boxes in their place."""

import logging
from contextlib import suppress
from functools import cache

from matplotlib import font_manager
from matplotlib.ft2font import FT2Font

log = logging.getLogger(__name__)


@cache
def font_for(character: str) -> FT2Font | None:
    """Matplotlib's own font if it has the character, or else an installed one that does."""
    if character == "\n" or own_font().get_char_index(ord(character)):
        return own_font()
    for path in _installed():
        with suppress(OSError, RuntimeError):  # Bitmap fonts cannot be scaled, and some files are damaged.
            font = font_manager.get_font(path)
            # A last-resort font claims every character, and draws boxes.
            is_real = font.scalable and "lastresort" not in font.family_name.lower().replace(" ", "")
            if is_real and font.get_char_index(ord(character)):
                font_manager.fontManager.addfont(path)
                return font
    _advise()
    return None


@cache
def own_font() -> FT2Font:
    """DejaVu Sans, which comes with matplotlib."""
    return font_manager.get_font(font_manager.findfont("DejaVu Sans"))


@cache
def _installed() -> list[str]:
    """Found afresh, since matplotlib's stored list misses fonts that came later. Plain styles come first."""
    return sorted(font_manager.findSystemFonts(), key=lambda path: ("regular" not in path.lower(), len(path), path))


@cache
def _advise() -> None:
    log.info("No installed font can draw some of the names. For Chinese, Japanese and Korean, install Noto Sans CJK.")
