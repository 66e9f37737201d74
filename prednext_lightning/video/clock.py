"""From a video's timestamps to a clock that only runs forward."""

import numpy as np
from numpy.typing import NDArray

# These files can be joined byte for byte, and each part keeps its own clock.
JOINABLE = ("mpegts", "mpeg")
LONGEST_PAUSE = 10  # seconds


def running_stamps(stamps: NDArray[np.int64], time_base: float, container: str) -> NDArray[np.int64]:
    """When each frame is shown. Where recordings were joined, each begins one frame after the last one's end."""
    steps = np.diff(stamps)
    is_joint = (steps <= 0) | (steps * time_base > LONGEST_PAUSE)
    # Steps back that keep coming are B-frames, stamped in decoding order.
    if container not in JOINABLE or not 0 < 8 * is_joint.sum() <= len(steps):
        return np.sort(stamps)
    last_plain = np.maximum.accumulate(np.where(is_joint, is_joint.argmin(), np.arange(len(steps))))
    return np.cumsum(np.concatenate([stamps[:1], steps[last_plain]]))
