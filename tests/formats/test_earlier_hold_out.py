"""Older checkpoints drew their hold-out file by file and counted frames. They keep both."""

import pytest
import torch

from prednext_lightning import Finetune, Retrieval, VideoFolder
from prednext_lightning.backbones import SEWResNet
from tests import toy
from tests.data.support import SMALL, listed, put

NAMES = [f"{label}/{person}_{n}.mp4" for label in "ab" for person in ("kim", "lee") for n in range(3)]
HELD_OUT = ["a/lee_2.mp4", "b/lee_2.mp4"]
LAST = "checkpoints/last.ckpt"


@pytest.mark.parametrize("source", ["", "list.csv"])
def test_it_is_tested_resumed_and_fine_tuned_on_its_own_hold_out(tmp_path, monkeypatch, source):
    rows = "".join(f"{name},{name[0]},{name[2]}\n" for name in NAMES)
    root = put(put(tmp_path / "videos", NAMES), {"list.csv": "path,label,subject\n" + rows}) / source
    with monkeypatch.context() as patch:
        patch.setattr(VideoFolder, "_rows_of_an_ungrouped_draw", lambda data: data.read_rows(literal=True))
        patch.setattr(VideoFolder, "settle", lambda *_: None)
        toy.trainer(tmp_path).fit(Finetune(SEWResNet(width=2)), VideoFolder(root, **SMALL))
    contents = torch.load(path := tmp_path / LAST)
    del contents["prednext"]["history"][0]["data"]["grouped"]
    torch.save(contents, path)

    for model, ckpt_path in (Finetune(), path), (Retrieval(pretrained=path), None):
        toy.trainer(tmp_path / "test").test(model, datamodule=(data := VideoFolder(root, **SMALL)), ckpt_path=ckpt_path)
        assert (list(listed(data, "test")), data.clip["fps"], model.results["seen_videos"]) == (HELD_OUT, None, 0)

    toy.trainer(tmp_path, max_epochs=2).fit(
        Finetune(SEWResNet(width=2)), data := VideoFolder(root, **SMALL), ckpt_path=path
    )
    assert (list(listed(data, "test")), data.clip["fps"]) == (HELD_OUT, None)

    toy.trainer(tmp_path / "tuned").fit(model := Finetune(pretrained=path), VideoFolder(root, **SMALL))
    toy.trainer(tmp_path / "tuned").test(model, datamodule=(data := VideoFolder(root, **SMALL)))
    assert list(listed(data, "test")) == HELD_OUT

    other = put(tmp_path / "other", {name: (tmp_path / "videos" / name).read_bytes() + bytes(8) for name in NAMES})
    data = VideoFolder(other)
    data.past = model.past()
    assert len(data.catalogue().splits["test"]) == 6
