"""A file or a folder as plain videos, with no labels and no splits: what embedding and labelling read."""

from prednext_lightning.data.catalogue import Catalogue, Entry
from prednext_lightning.data.module import VideoDataModule
from prednext_lightning.data.tree import list_files


class EveryVideo(VideoDataModule):
    """One video, or all below a folder, as a test split. Those that cannot be read are named and left out."""

    layout = "a video or a folder of videos"
    bad_share_allowed = 1.0

    def read_catalogue(self) -> Catalogue:
        paths = list_files(self.root, self.medium, f"Name {self.layout}.") if self.root.is_dir() else [str(self.root)]
        return Catalogue([], {"test": [Entry(path) for path in paths]})
