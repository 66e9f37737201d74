"""`results.json`: a test's scores, with all that is needed to say what was scored."""

import json
import logging
from pathlib import Path

from lightning.pytorch import Callback, LightningModule, Trainer

from prednext_lightning.data.base import clip_data
from prednext_lightning.files import write_keeping_earlier
from prednext_lightning.formats.run_files import RESULTS, RESULTS_VERSION
from prednext_lightning.neurons import kernel_report
from prednext_lightning.neurons.template import spike_levels
from prednext_lightning.running.guesses import write_guesses
from prednext_lightning.tasks.model import Model
from prednext_lightning.tasks.task import Task

log = logging.getLogger(__name__)


class ResultsWriter(Callback):
    """Writes `results.json` after a test."""

    def on_test_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if not (trainer.is_global_zero and isinstance(pl_module, Model)):
            return
        results = {
            "format_version": RESULTS_VERSION,
            **pl_module.results,
            "checkpoint": str(trainer.ckpt_path or pl_module.pretrained or "") or None,
            "model": pl_module.description(),
            "history": pl_module.provenance.history,
            "precision": pl_module.results.get("precision", trainer.precision),
            "levels": spike_levels(pl_module),
            "kernels": kernel_report(pl_module, pl_module.device),
        }
        if (data := clip_data(trainer)) is not None:
            results |= {"clip": data.clip, "data": data.summary()}
            if isinstance(pl_module, Task) and pl_module.guesses is not None:
                results |= write_guesses(Path(trainer.default_root_dir), pl_module.guesses, data)
        path = Path(trainer.default_root_dir) / RESULTS
        write_keeping_earlier(path, json.dumps(results, indent=2, ensure_ascii=False) + "\n")
        log.info("Wrote %s", path)
