import numpy as np
import pytest
import torch

from prednext_lightning import Retrieval
from prednext_lightning.data.loading.order import Visit
from prednext_lightning.errors import InputError
from prednext_lightning.metrics import neighbours
from prednext_lightning.specs import Recorded
from tests import toy


class Pixels(Recorded):
    out_features = 8

    def forward(self, clips):
        return clips.flatten(2)[..., :8]


@pytest.mark.parametrize("gallery_size", [3, 40])
def test_recall_equals_a_naive_count(gallery_size, tmp_path):
    data = toy.ToyData(train=range(gallery_size), test=range(100, 125), classes=11)
    model = Retrieval(Pixels())
    toy.trainer(tmp_path).test(model, datamodule=data)

    def standardised(split):
        videos = [data.clips(split)[Visit(index, False)] for index in range(len(data.ids[split]))]
        features = np.stack([Pixels()(video["clips"]).mean((0, 1)) for video in videos])
        features -= features.mean(0)
        return features / np.linalg.norm(features, axis=1, keepdims=True), [video["labels"] for video in videos]

    (gallery, gallery_labels), (queries, labels) = standardised("train"), standardised("test")
    rankings = [[gallery_labels[i] for i in np.argsort(-gallery @ query)] for query in queries]
    assert (model.results["videos"], model.results["gallery_videos"]) == (25, gallery_size)
    for k in (1, 5, 10, 20):
        hits = [label in ranking[:k] for label, ranking in zip(labels, rankings, strict=True)]
        assert model.results[f"recall@{k}"] == pytest.approx(np.mean(hits))


def test_one_class_is_always_found(tmp_path):
    toy.trainer(tmp_path).test(model := Retrieval(Pixels()), datamodule=toy.ToyData(classes=1))
    assert (model.results["videos"], model.results["recall@1"]) == (5, 1)


def test_chunks_change_no_neighbour(monkeypatch):
    queries, gallery = torch.randn(7, 4), torch.randn(30, 4)
    monkeypatch.setattr(neighbours, "_SIMILARITIES_AT_ONCE", 60)
    assert torch.equal(neighbours.nearest(queries, gallery, 5)[1], (queries @ gallery.T).topk(5).indices)


def test_a_single_query_is_not_centred_away():
    gallery = torch.randn(9, 4) + 5
    query = gallery[[6]]
    similarity, index = neighbours.retrieve_(query, gallery, 1)
    assert (index.item(), similarity.item()) == (6, pytest.approx(1))


def test_an_unscored_video_is_no_neighbour():
    bank = neighbours.FeatureBank(3, 1, torch.device("cpu"), torch.float32)
    bank.add(
        torch.tensor([2, 1, 0]), torch.tensor([[2.0], [1], [0]]), torch.tensor([7, 8, 9]), torch.tensor([1, 0, 1]) > 0
    )
    assert [part.flatten().tolist() for part in bank.finish()] == [[0, 2], [9, 7], [0, 2]]


def test_a_network_whose_batch_norm_has_seen_nothing_is_refused(tmp_path):
    with pytest.raises(InputError, match="BatchNorm has seen no data"):
        toy.trainer(tmp_path).test(Retrieval(toy.SEWResNet(width=2)), datamodule=toy.ToyData())
