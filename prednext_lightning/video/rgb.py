"""A decoded frame as ordinary RGB. FFmpeg's scaler leaves HDR dim, and refuses some colour matrices."""

from functools import cache
from typing import Any

import av
import numpy as np
from av.video.reformatter import Interpolation, VideoReformatter
from numpy.typing import NDArray
from PIL import Image, ImageFilter

type Colours = NDArray[np.float64]  # [..., 3]

# Code points of ITU-T H.273: matrices, transfers, primaries and the range.
_UNSPECIFIED, _RESERVED, _YCGCO, _CONSTANT_LUMINANCE, _FROM_PRIMARIES, _ICTCP = 2, 3, 8, 10, 12, 14
_PQ, _HLG = 16, 18
_BT709, _BT2020 = 1, 9  # as primaries, and as the matrices that go with them
_FULL_RANGE = 2
_OWN_MATRICES = (_YCGCO, _CONSTANT_LUMINANCE, _ICTCP)

_LUMINANCE = np.array([0.2627, 0.6780, 0.0593])
_TO_BT709 = np.array([[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]])
_RGB_TO_LMS = np.array([[1688, 2146, 262], [683, 2951, 462], [99, 309, 3688]]) / 4096
_LMS_TO_ICTCP = {
    _PQ: np.array([[2048, 2048, 0], [6610, -13613, 7003], [17933, -17390, -543]]) / 4096,
    _HLG: np.array([[2048, 2048, 0], [3625, -7465, 3840], [9500, -9212, -288]]) / 4096,
}
_WHITE_NITS, _HLG_PEAK_NITS = 203, 1000
_KNEE = 0.8  # the share of white above which highlights are compressed
_GRID = 52  # every fifth level
# The scaler's quick path is up to two levels too dark, which the HDR curves would magnify.
_ACCURATE = Interpolation.BILINEAR | Interpolation.ACCURATE_RND | Interpolation.FULL_CHR_H_INT


def needs_own_conversion(frame: av.VideoFrame) -> bool:
    """Whether FFmpeg's scaler alone would give wrong colours, or none."""
    return frame.color_trc in (_PQ, _HLG) or frame.colorspace in _OWN_MATRICES


def to_rgb(frame: av.VideoFrame, width: int, height: int, reformatter: VideoReformatter) -> NDArray[np.uint8]:
    """`[height, width, 3]` in standard dynamic range. The frame's tags may be changed."""
    matrix, is_own = int(frame.colorspace), needs_own_conversion(frame)
    if matrix == _FROM_PRIMARIES and frame.color_primaries in (_BT709, _BT2020):
        frame.colorspace = frame.color_primaries
    elif matrix in (_RESERVED, _FROM_PRIMARIES, *_OWN_MATRICES):
        frame.colorspace = _UNSPECIFIED
    options: dict[str, Any] = {"threads": 1, "interpolation": _ACCURATE if is_own else None}
    if matrix in _OWN_MATRICES:
        ranges = {"src_color_range": frame.color_range, "dst_color_range": frame.color_range}
        planes = reformatter.reformat(frame, width, height, "yuv444p", **options, **ranges).to_ndarray()
        picture = np.moveaxis(planes, 0, -1)
    else:
        picture = reformatter.reformat(frame, width, height, "rgb24", **options).to_ndarray()
    if is_own:
        table = _table(matrix, frame.color_trc, frame.color_primaries, frame.color_range == _FULL_RANGE)
        picture = np.array(Image.fromarray(picture).filter(table))
    return picture.astype(np.uint8, copy=False)


def upright(picture: NDArray[np.uint8], turns: int, mirrored: bool) -> NDArray[np.uint8]:
    """Turned counter-clockwise by quarters, and then mirrored."""
    return np.rot90(picture, turns)[:, :: -1 if mirrored else 1].copy() if turns or mirrored else picture


@cache
def _table(matrix: int, transfer: int, primaries: int, is_full: bool) -> ImageFilter.Color3DLUT:
    """The conversion of a grid of colours. Interpolating in it is several times faster than the formulas."""
    levels = np.moveaxis(np.mgrid[0 : 255 : _GRID * 1j, 0 : 255 : _GRID * 1j, 0 : 255 : _GRID * 1j][::-1], 0, -1)
    if matrix in _OWN_MATRICES:
        signal = (levels - [0, 128, 128]) / 255 if is_full else (levels - [16, 128, 128]) / [219, 224, 224]
        light = _light_of_luma_and_chroma(signal, matrix, transfer)
    else:
        light = _light(levels / 255, transfer)
    if transfer in (_PQ, _HLG):
        light = _tone_mapped(light, transfer, primaries)
        shown = light ** (1 / 2.4)
    else:
        shown = np.where(light < 0.018, 4.5 * light, 1.099 * light.clip(0) ** 0.45 - 0.099)
    return ImageFilter.Color3DLUT(_GRID, shown.clip(0, 1).astype(np.float32).ravel())


def _light_of_luma_and_chroma(signal: Colours, matrix: int, transfer: int) -> Colours:
    y, u, v = np.moveaxis(signal, -1, 0)
    if matrix == _YCGCO:
        return _light(np.stack([y - u + v, y + u, y - u - v], -1), transfer)
    if matrix == _ICTCP:
        lms = signal @ np.linalg.inv(_LMS_TO_ICTCP.get(transfer, _LMS_TO_ICTCP[_PQ])).T
        return _light(lms, transfer) @ np.linalg.inv(_RGB_TO_LMS).T
    red, blue = y + v * np.where(v > 0, 0.9936, 1.7184), y + u * np.where(u > 0, 1.5816, 1.9404)
    light = _light(np.stack([red, y, blue], -1), transfer)
    light[..., 1] = (light[..., 1] - light[..., ::2] @ _LUMINANCE[::2]) / _LUMINANCE[1]
    return light


def _light(signal: Colours, transfer: int) -> Colours:
    """Undo the transfer curve. Its peak is 1."""
    signal = signal.clip(0, 1)
    if transfer == _PQ:
        root = signal ** (32 / 2523)
        return ((root - 107 / 128).clip(0) / (2413 / 128 - 2392 / 128 * root)) ** (8192 / 1305)
    if transfer == _HLG:
        return np.where(signal <= 0.5, signal**2 / 3, (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12)
    return np.where(signal < 0.081, signal / 4.5, ((signal + 0.099) / 1.099) ** (1 / 0.45))


def _tone_mapped(light: Colours, transfer: int, primaries: int) -> Colours:
    """HDR's reference white becomes about 1. What is brighter is compressed towards it."""
    gain = 10000 if transfer == _PQ else _HLG_PEAK_NITS * (light @ _LUMINANCE).clip(0)[..., None] ** 0.2
    light = light * gain / _WHITE_NITS
    light = (light if primaries == _BT709 else light @ _TO_BT709.T).clip(0)
    return np.minimum(light, _KNEE) - (1 - _KNEE) * np.expm1((_KNEE - light).clip(max=0) / (1 - _KNEE))
