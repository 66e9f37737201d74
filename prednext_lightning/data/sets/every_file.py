"""A file or a folder with no labels and no splits: what embedding and labelling read."""

from prednext_lightning.data.base import ClipDataModule
from prednext_lightning.data.events import EventDataModule
from prednext_lightning.data.images import ImageDataModule
from prednext_lightning.data.listing.catalogue import Catalogue, Entry
from prednext_lightning.data.listing.tree import list_files
from prednext_lightning.data.videos import VideoDataModule


class EveryFile(ClipDataModule):
    """One file, or all below a folder, as a test split. Those that cannot be read are named and left out."""

    bad_share_allowed = 1.0

    def read_catalogue(self) -> Catalogue:
        paths = list_files(self.root, self.medium, f"Name {self.layout}.") if self.root.is_dir() else [str(self.root)]
        return Catalogue([], {"test": [Entry(path) for path in paths]})


class EveryVideo(EveryFile, VideoDataModule):
    layout = "a video or a folder of videos"


class EveryRecording(EveryFile, EventDataModule):
    layout = "an event recording or a folder of them, since the model was trained on events"


class EveryImage(EveryFile, ImageDataModule):
    layout = "an image or a folder of images, since the model was trained on images"
