"""Frame differences, alone, as channels and as a second stream."""

import pytest
import torch
import torch.nn.functional as F

from prednext_lightning import Finetune, load_backbone
from prednext_lightning.backbones import SEWResNet, TwoStream
from prednext_lightning.backbones.motion import as_input, differences
from prednext_lightning.errors import InputError
from tests import toy
from tests.relu import scenes


def test_differences_by_hand():
    clips = torch.tensor([1.0, 4.0, 0.0, 0.0]).view(4, 1, 1, 1, 1)
    expected = [3 / (3 + 0.02), -4 / (12.5**0.5 + 0.02), 0]
    assert differences(clips).flatten().tolist() == pytest.approx(expected)
    assert as_input(clips, "both")[:, 0, :, 0, 0].T.tolist() == [[1, 4, 0, 0], pytest.approx([0, *expected])]


def test_a_step_depends_on_no_later_frame_no_other_clip_and_no_still_background():
    clips = scenes(3).double()
    whole = differences(clips)
    torch.testing.assert_close(differences(clips[:3, :1] + scenes(1, 1, seed=5)), whole[:2, :1])


@pytest.mark.parametrize("still", [scenes(frames=1), scenes(frames=1).expand(4, -1, -1, -1, -1)])
def test_a_still_image_is_refused(still):
    with pytest.raises(InputError, match="no motion"):
        SEWResNet(width=2, input="difference")(still)


def two_streams():
    return TwoStream(every=2, appearance=SEWResNet(width=1), motion=SEWResNet(width=2, input="difference"))


@pytest.mark.parametrize(
    "make", [lambda: SEWResNet(width=2, input="difference"), lambda: SEWResNet(width=2, input="both"), two_streams]
)
def test_a_checkpoint_keeps_the_input(make, tmp_path):
    toy.trainer(tmp_path).fit(model := Finetune(make()), toy.ToyData())
    features = load_backbone(tmp_path / "checkpoints/last.ckpt").train()(scenes())
    assert features.shape[1:] == (16, model.backbone.out_features) and features.any()
    assert torch.equal(features, model.backbone.train()(scenes()))


def test_each_stream_has_its_own_frames_and_its_own_loss(tmp_path, monkeypatch):
    model, batch, losses = Finetune(two_streams()), toy.batch(dtype=torch.float32), {}
    toy.trainer(tmp_path, max_steps=1).fit(model, toy.ToyData())
    monkeypatch.setattr(model.train(), "log_losses", losses.update)
    model.training_step(batch, 0)
    clips, streams = batch["views"][0], model.backbone
    features = streams.appearance(clips[[0, 2]])[[0, 0, 1]], F.pad(streams.motion(clips), (0, 0, 0, 0, 1, 0))
    logits = [head(each.mean(0)) for head, each in zip(model.head, features, strict=True)]
    torch.testing.assert_close(losses["loss"], sum(F.cross_entropy(each, batch["labels"]) for each in logits) / 2)
    torch.testing.assert_close(model(clips), sum(logits) / 2)
