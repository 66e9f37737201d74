"""Reading an image file as upright RGB."""

import struct

import numpy as np
from PIL import Image, ImageOps

from prednext_lightning.errors import VideoError
from prednext_lightning.video.container import reading

SHAPE = struct.Struct("<ii")  # width and height


def read_image(path: str) -> Image.Image:
    """The whole picture. Pillow refuses one above 179 million pixels before it decodes any."""
    try:
        with reading(path), Image.open(path) as image:
            upright = ImageOps.exif_transpose(image)
    except (Image.DecompressionBombError, SyntaxError, ValueError) as error:
        raise VideoError(path, f"unreadable ({error})") from None
    # Pillow's own conversion would clip these at 255.
    if upright.mode in ("I", "F"):
        raise VideoError(path, "32-bit pixels have no known range; save it with 8 or 16 bits")
    if upright.mode.startswith("I;16"):
        upright = Image.fromarray((np.asarray(upright) >> 8).astype(np.uint8))
    return upright.convert("RGB")


def probe_image(path: str) -> bytes:
    """The packed `SHAPE` of an image that decodes to its end."""
    return SHAPE.pack(*read_image(path).size)
