"""The accuracy of a nearest-neighbour classifier during pretraining (appendix D of the PredNext paper)."""

import copy
import logging
from typing import Any

import torch
from lightning.pytorch import Callback, Trainer
from torch import Tensor

from prednext_lightning.data.base import clip_data
from prednext_lightning.data.listing.catalogue import Split
from prednext_lightning.data.listing.holdout import Holdout
from prednext_lightning.data.request import ClipRequest, FollowsData
from prednext_lightning.errors import InputError
from prednext_lightning.metrics.hit_rates import HitRates
from prednext_lightning.metrics.neighbours import FeatureBank, retrieve_, video_feature
from prednext_lightning.neurons.norm import evaluating

log = logging.getLogger(__name__)

_TEMPERATURE = 0.07
_QUERIES = Holdout(0.2, seed=0, balanced=True)


class KNN(Callback):
    """Log `knn_top1` and `knn_top5` of the validation videos, or of a fifth of the training recordings.

    Each video is its middle clip. Its nearest training videos vote, each with the weight `exp(cosine / 0.07)`.
    It watches only models that learn without labels, and only on data that has them.

    Args:
        every_n_epochs: How often. One look passes every video through the backbone once.
        k: How many neighbours vote.
        on_test_videos: Classify the test videos, as the paper does. Whatever you choose by them then scores too high.
    """

    def __init__(self, every_n_epochs: int = 10, k: int = 20, on_test_videos: bool = False) -> None:
        if every_n_epochs < 1 or k < 1:
            raise InputError(f"every_n_epochs and k must be at least 1: got {every_n_epochs} and {k}.")
        self.every_n_epochs, self.k, self.on_test_videos = every_n_epochs, k, on_test_videos
        self._data: Any = None

    def on_fit_start(self, trainer: Trainer, pl_module: Any) -> None:
        data, self._data = clip_data(trainer), None
        too_short = 0 <= (trainer.max_epochs or 0) < self.every_n_epochs
        if (
            data is None
            or not isinstance(pl_module, FollowsData)
            or data.request.labelled
            or not data.classes
            or too_short
        ):
            return
        if data.summary().get("tested_on") == "all":
            log.info("The kNN monitor is off: with no hold-out, the folders may not be classes.")
            return
        # A copy, so that the training loader keeps its own request.
        data = copy.copy(data)
        data.trainer = trainer
        try:
            data.setup("fit", ClipRequest(labelled=True, test_clips=1, clip=data.clip))
            self._loaders = [data.split_dataloader("train"), *map(data.split_dataloader, self._scored_split(data))]
            self._is_query = _queries_among_training(data) if len(self._loaders) == 1 else None
        except InputError as error:
            log.info("The kNN monitor is off: %s", error)
        else:
            self._data = data

    def on_train_epoch_end(self, trainer: Trainer, pl_module: Any) -> None:
        if self._data is None or (trainer.current_epoch + 1) % self.every_n_epochs:
            return
        with evaluating(pl_module.backbone), torch.no_grad():
            sets = [self._embed(trainer, pl_module, loader) for loader in self._loaders]
        if self._is_query is not None:
            is_query = self._is_query.to(sets[0][2].device)[sets[0][2]]
            sets = [tuple(each[rows] for each in sets[0]) for rows in (~is_query, is_query)]
        (gallery, gallery_labels, _), (queries, labels, _) = sets
        if not len(gallery) or not len(queries):
            return
        similarities, found = retrieve_(queries, gallery, self.k)
        votes = similarities.new_zeros(len(queries), len(self._data.classes))
        votes.scatter_add_(1, gallery_labels[found], (similarities / _TEMPERATURE).exp())
        # Every rank has classified every query.
        accuracy = HitRates(self._data.classes, {"knn_top1": 1, "knn_top5": 5}, sync_on_compute=False).to(votes.device)
        accuracy.update(votes.argsort(dim=1, descending=True, stable=True), labels)
        scores, _ = accuracy.scores()
        pl_module.log_agreed({name: scores[name] for name in accuracy.ranks}, prog_bar=True)

    def _scored_split(self, data: Any) -> list[Split]:
        """The split that is classified, if any. Validation videos that stand in for the test set count as that."""
        if self.on_test_videos:
            return ["test"]
        return ["val"] if data.validation_split == "val" and data.summary().get("tested_on") != "val" else []

    def _embed(self, trainer: Trainer, model: Any, loader: Any) -> tuple[Tensor, ...]:
        bank = FeatureBank(len(loader.dataset), model.backbone.out_features, model.device, model.dtype)
        for loaded in loader:
            batch = self._data.on_after_batch_transfer(model.transfer_batch_to_device(loaded, model.device, 0), 0)
            with trainer.precision_plugin.forward_context():
                bank.add(batch["index"], video_feature(model.clip_features(batch)), batch["labels"], batch["scored"])
        return bank.finish()


def _queries_among_training(data: Any) -> Tensor:
    """Whether each training video is classified by the others. No recording is on both sides."""
    entries = data.catalogue().splits["train"]
    is_query = torch.tensor(_QUERIES.held_out(entries, data.repeated_contents(entries)))[data.table("train").places]
    if not is_query.any():
        raise InputError("no class has two training recordings.")
    return is_query
