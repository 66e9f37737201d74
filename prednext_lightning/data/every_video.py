"""A file or a folder as plain videos, with no labels and no splits: what embedding and labelling read."""

from prednext_lightning.data.catalogue import Catalogue, Entry
from prednext_lightning.data.files import is_video, walk
from prednext_lightning.data.module import VideoDataModule


class EveryVideo(VideoDataModule):
    """One video, or all the videos below a folder, as a test split. Those that cannot be read are named and left out."""

    layout = "a video or a folder of videos"
    bad_share_allowed = 1.0

    def read_catalogue(self) -> Catalogue:
        paths = filter(is_video, walk(self.root)) if self.root.is_dir() else [str(self.root)]
        return Catalogue([], {"test": [Entry(path) for path in paths]})
