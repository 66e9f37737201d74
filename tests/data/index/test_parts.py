"""A test refuses any stretch of a recording that was trained on, however the two lists cut it."""

import math

import numpy as np
import pytest
import torch

from prednext_lightning import Finetune, Retrieval, VideoFolder
from prednext_lightning.backbones import SEWResNet
from prednext_lightning.data.index.parts import overlaps, part_marks
from prednext_lightning.errors import InputError
from tests import toy
from tests.data.support import SMALL, put

WHOLE, EARLY, MIDDLE, LATE = ",", "0,0.4", "0.3,0.5", "0.4,"


def parts(root, split, times):
    rows = "".join(f"{label}.mp4,{label},{split},{times}\n" for label in "ab")
    return VideoFolder(
        put(root, {"list.csv": "path,label,split,start,end\n" + rows}) / "list.csv",
        **SMALL | {"batch_size": 2},
        holdout=0,
    )


@pytest.mark.parametrize(("trained", "seen", "new"), [(WHOLE, [EARLY], []), (EARLY, [WHOLE, MIDDLE], [LATE])])
def test_whole_files_and_their_parts(tmp_path, trained, seen, new):
    root, model = put(tmp_path, ["a.mp4", "b.mp4"]), Finetune(SEWResNet(width=2))
    toy.trainer(tmp_path).fit(model, parts(root, "train", trained))
    model = Finetune.load_from_checkpoint(tmp_path / "checkpoints/last.ckpt")
    for times in seen:
        with pytest.raises(InputError, match="2 of the 2 test videos were trained on"):
            toy.trainer(tmp_path).test(model, datamodule=parts(root, "test", times))
    for times in new:
        toy.trainer(tmp_path).test(model, datamodule=parts(root, "test", times))
        assert model.results["seen_videos"] == 0


def test_overlaps_are_those_of_a_naive_comparison():
    rng = np.random.default_rng(0)
    contents, ranges = rng.integers(-3, 3, 200), rng.integers([0, 1], [60, 9], (200, 2)).cumsum(axis=1) / 4
    known = np.sort(part_marks(contents[:30], ranges[:30]))
    same, (starts, ends) = contents[:, None] == contents[:30], ranges.T
    expected = (same & (starts[:, None] < ends[:30]) & (starts[:30] < ends[:, None])).any(axis=1)
    assert (overlaps(contents, ranges, known) == expected).all() and 0.2 < expected[30:].mean() < 0.8


def test_marks_never_change():
    assert part_marks(np.array([5, 6]), np.array([[1.5, math.inf], [0, math.inf]])).tolist() == [
        4489735417104434652,
        2201995634913837055,
    ]


def test_seen_videos_is_unknown_for_weights_with_no_record(tmp_path):
    backbone = SEWResNet(width=2)
    backbone(toy.batch(dtype=backbone.conv1.weight.dtype)["views"][0])
    torch.save(backbone.state_dict(), tmp_path / "outside.pt")
    for model in Retrieval(backbone), Retrieval(SEWResNet(width=2), tmp_path / "outside.pt"):
        toy.trainer(tmp_path).test(model, datamodule=toy.ToyData())
        assert model.results["seen_videos"] is None
