"""Small folders of numbered videos. Video k shows the numbers from 1000 k on, so a frame names its video and time."""

import os
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

from prednext_lightning.data import Augmentation, ClipRequest
from tests.video.numbered import numbered, numbers

LABELLED = ClipRequest(labelled=True)
# Square videos that are neither cropped nor flipped keep their numbers readable.
WHOLE = Augmentation(crop_area=(1, 1), crop_ratio=(1, 1), flip=0)
SMALL = {"frames": 3, "stride": 2, "size": 20, "batch_size": 4, "num_workers": 0, "augmentation": WHOLE}


@cache
def video_bytes(number, frames):
    with TemporaryDirectory() as folder:
        return numbered(Path(folder, "video.mp4"), frames, 1000 * number, height=40, width=40).read_bytes()


def put(root, files):
    """Write `{name: text or bytes}`, or one video for each name in a list."""
    if not isinstance(files, dict):
        files = {name: video_bytes(number, 20) for number, name in enumerate(files)}
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return root


def listed(data, split):
    """`{path below the root: class}` of a split's usable videos."""
    table, folder = data.table(split), data.root if data.root.is_dir() else data.root.parent
    classes = [*data.classes, None]
    return {os.path.relpath(table.path(i), folder): classes[label] for i, label in enumerate(table.labels)}


def ready(data, stage="fit", request=LABELLED):
    data.setup(stage, request)
    return data


def batches(data, loader):
    return [data.on_after_batch_transfer(batch) for batch in loader]


def shown(clips):
    """The numbers in `[T, ..., 3, H, W]`, as `[...][T]`."""
    return numbers(clips.movedim(0, -4))


def spoil(path):
    """Make a file unreadable in a way that the index cannot see."""
    status = path.stat()
    path.write_bytes(bytes(status.st_size))
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
