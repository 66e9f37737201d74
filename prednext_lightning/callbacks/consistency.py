"""How much a clip's features change from one time step to another."""

from typing import Any

from lightning.pytorch import Callback, LightningModule, Trainer
from torchmetrics.aggregation import MeanMetric

from prednext_lightning.callbacks.steps import HasResults, is_gallery, is_logged_step
from prednext_lightning.distributed import gather
from prednext_lightning.metrics.similarity import consistency_error


class Consistency(Callback):
    """Log `consistency_error` of training batches, and put that of the test videos in the results.

    It is the mean of `1 - cos(f[t], f[s])` over clips and pairs of time steps, with `f` the backbone's output.
    """

    def on_train_batch_end(
        self, trainer: Trainer, pl_module: LightningModule, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        if is_logged_step(trainer, batch_idx) and outputs and "features" in outputs:
            pl_module.log("consistency_error", gather(consistency_error(outputs["features"])).mean().item())

    def on_test_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._mean = MeanMetric().to(pl_module.device)
        self._has_features = False

    def on_test_batch_end(
        self,
        trainer: Trainer,
        pl_module: LightningModule,
        outputs: Any,
        batch: Any,
        batch_idx: int,
        dataloader_idx: int = 0,
    ) -> None:
        if not is_gallery(trainer, dataloader_idx) and isinstance(outputs, dict) and "features" in outputs:
            self._has_features = True
            self._mean.update(consistency_error(outputs["features"]), batch["scored"][:, None])

    def on_test_epoch_end(self, trainer: Trainer, pl_module: Any) -> None:
        if self._has_features and isinstance(pl_module, HasResults):
            pl_module.results["consistency_error"] = self._mean.compute().item()
