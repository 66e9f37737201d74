"""The accuracy of a nearest-neighbour classifier during pretraining (appendix D of the PredNext paper)."""

import copy
import logging
from typing import Any

import torch
from lightning.pytorch import Callback, Trainer
from torch import Tensor

from prednext_lightning.data.base import clip_data
from prednext_lightning.data.request import ClipRequest, FollowsData
from prednext_lightning.errors import InputError
from prednext_lightning.metrics.hit_rates import HitRates
from prednext_lightning.metrics.neighbours import FeatureBank, retrieve_, video_feature
from prednext_lightning.neurons.norm import evaluating

log = logging.getLogger(__name__)

_TEMPERATURE = 0.07


class KNN(Callback):
    """Log `knn_top1` and `knn_top5` of the validation videos, or of the test videos where a set has no others.

    Each video is its middle clip. Its nearest training videos vote, each with the weight `exp(cosine / 0.07)`.
    It watches only models that learn without labels, and only on data that has them.

    Args:
        every_n_epochs: How often. One look passes every video through the backbone once.
        k: How many neighbours vote.
    """

    def __init__(self, every_n_epochs: int = 10, k: int = 20) -> None:
        if every_n_epochs < 1 or k < 1:
            raise InputError(f"every_n_epochs and k must be at least 1: got {every_n_epochs} and {k}.")
        self.every_n_epochs, self.k = every_n_epochs, k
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
            log.info("The kNN monitor is off: no video is held out from training.")
            return
        # A copy, so that the training loader keeps its own request.
        data = copy.copy(data)
        data.trainer = trainer
        try:
            data.setup("fit", ClipRequest(labelled=True, test_clips=1))
            queries = data.val_dataloader() or data.split_dataloader("test")
        except InputError as error:
            log.info("The kNN monitor is off: %s", error)
        else:
            self._data, self._loaders = data, (data.split_dataloader("train"), queries)

    def on_train_epoch_end(self, trainer: Trainer, pl_module: Any) -> None:
        if self._data is None or (trainer.current_epoch + 1) % self.every_n_epochs:
            return
        with evaluating(pl_module.backbone), torch.no_grad():
            (gallery, gallery_labels), (queries, labels) = (self._embed(trainer, pl_module, x) for x in self._loaders)
        similarities, found = retrieve_(queries, gallery, self.k)
        votes = similarities.new_zeros(len(queries), len(self._data.classes))
        votes.scatter_add_(1, gallery_labels[found], (similarities / _TEMPERATURE).exp())
        # Every rank has classified every query.
        accuracy = HitRates(self._data.classes, {"knn_top1": 1, "knn_top5": 5}, sync_on_compute=False).to(votes.device)
        accuracy.update(votes.argsort(dim=1, descending=True, stable=True), labels)
        scores, _ = accuracy.scores()
        pl_module.log_agreed({name: scores[name] for name in accuracy.ranks}, prog_bar=True)

    def _embed(self, trainer: Trainer, model: Any, loader: Any) -> tuple[Tensor, Tensor]:
        bank = FeatureBank(len(loader.dataset), model.backbone.out_features, model.device, model.dtype)
        for loaded in loader:
            batch = self._data.on_after_batch_transfer(model.transfer_batch_to_device(loaded, model.device, 0), 0)
            with trainer.precision_plugin.forward_context():
                bank.add(batch["index"], video_feature(model.clip_features(batch)), batch["labels"], batch["scored"])
        return bank.finish()[:2]
