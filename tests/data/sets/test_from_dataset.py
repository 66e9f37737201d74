"""A user's own Dataset."""

import random

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader, Dataset, TensorDataset

from prednext_lightning import Finetune, FromDataset, Retrieval
from prednext_lightning.backbones import SEWResNet
from prednext_lightning.data import ClipRequest
from prednext_lightning.errors import InputError
from tests import toy
from tests.commands.shell import LAST, results
from tests.data.support import batches, ready


def clips(count=8, seed=0, frames=6, channels=3):
    return torch.randint(256, (count, frames, channels, 16, 16), generator=torch.Generator().manual_seed(seed)).byte()


def labelled(count=8, **options):
    return TensorDataset(clips(count, **options), torch.arange(count) % 2)


class Noisy(Dataset):
    """It draws from all three global generators."""

    def __len__(self):
        return 8

    def __getitem__(self, index):
        return torch.randn(6, 3, 16, 16) + index + random.random() + np.random.rand()


def test_batches_hold_the_items_sampled_and_normalised_as_video_is():
    numbered = (10 * torch.arange(4)[:, None] + torch.arange(6)).byte()[..., None, None, None].expand(-1, -1, 3, 4, 5)
    items = list(zip(numbered.numpy(), "baba", strict=True))
    data = FromDataset(items, test=items, frames=2, transform=lambda clip: clip + 100, batch_size=4, num_workers=0)

    def numbers(values):
        return (255 * (0.225 * values[..., 0, 0, 0] + 0.45)).round()

    ready(data, request=ClipRequest(labelled=True, next_clip_gap=1))
    (batch,) = batches(data, data.train_dataloader())
    first, after = numbers(batch["views"][0]) - 100, numbers(batch["next_views"][0]) - 100
    assert batch["views"][0].shape == (2, 4, 3, 4, 5) and (first.diff(dim=0) == 1).all() and (after == first + 3).all()
    assert [data.classes[label] for label in batch["labels"]] == ["baba"[int(n) // 10] for n in first[0]]
    scored = batches(ready(data, "test"), data.test_dataloader())[1]
    assert numbers(scored["clips"])[:, 0].T.tolist() == [[10, 11], [12, 13], [14, 15]]


def test_pretraining_without_labels_resumes_exactly_with_any_workers(tmp_path):
    def fit(folder, workers, *callbacks):
        model, data = toy.objective(prednext=True), FromDataset(Noisy(), frames=3, batch_size=4, num_workers=workers)
        trainer = toy.trainer(tmp_path / folder, max_epochs=2, checkpoint_minutes=0, callbacks=list(callbacks))
        trainer.fit(model, data, ckpt_path="last")
        return model.state_dict()

    with pytest.raises(ConnectionAbortedError):
        fit("broken", 0, toy.StopAt(3))
    toy.assert_same_state(fit("broken", 2), fit("whole", 0))


def test_two_channels_are_fine_tuned_validated_scored_and_searched(tmp_path):
    sets = (labelled(count, seed=count, channels=2) for count in (8, 3, 5))
    data = FromDataset(*sets, classes=["left", "right"], batch_size=4, num_workers=0)
    with pytest.raises(InputError, match="in_channels=2"):
        toy.trainer(tmp_path).fit(Finetune(SEWResNet(width=2, in_channels=3)), data)
    trainer = toy.trainer(tmp_path, monitors=True)
    trainer.fit(Finetune(SEWResNet(width=2)), data)
    assert "val_top1" in trainer.callback_metrics
    for model in Finetune.load_from_checkpoint(tmp_path / LAST), Retrieval(pretrained=tmp_path / LAST):
        trainer.test(model, datamodule=data)
        assert {name: each["videos"] for name, each in results(tmp_path)["per_class"].items()} == {
            "left": 3,
            "right": 2,
        }
    with pytest.raises(InputError, match="8 of the 8 test videos"):
        trainer.test(model, datamodule=FromDataset(labelled(seed=1, channels=2), test=labelled(seed=8, channels=2)))


@pytest.mark.parametrize(
    ("model", "data", "message"),
    [
        ("pretrain", lambda: DataLoader(labelled(), 4), r"FromDataset\(dataset\)"),
        ("finetune", lambda: DataLoader(labelled(), 4), r"FromDataset\(dataset\)"),
        ("finetune", lambda: FromDataset(DataLoader(labelled())), "DataLoader's `dataset`"),
        ("finetune", lambda: FromDataset(clips()), "needs labels"),
        ("finetune", lambda: FromDataset(labelled(), classes=["only"]), "label 1 is no place"),
        ("finetune", lambda: FromDataset([(clips()[0], 0.5)]), "whole number or a name"),
        ("pretrain", lambda: FromDataset(clips(), frames=2), "would be the same"),
        ("pretrain", lambda: FromDataset(Noisy()), "fewer `frames`"),
        ("pretrain", lambda: FromDataset(clips()[0]), r"Item 0 has torch.uint8 \[3, 16, 16\]"),
        ("pretrain", lambda: FromDataset([clips()[0], clips()[0, ..., :9]]), "Item train/1"),
    ],
)
def test_a_mistake_is_named(model, data, message, tmp_path):
    model = toy.objective(prednext=True) if model == "pretrain" else Finetune(SEWResNet(width=2))
    with pytest.raises(InputError, match=message):
        toy.trainer(tmp_path).fit(model, data())
