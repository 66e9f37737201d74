"""Run on any number of ranks, this saves what each rank computed, for test_ranks.py to compare."""

import contextlib
import copy
import os
import sys
from pathlib import Path

import lightning.pytorch as pl
import torch

from prednext_lightning import Finetune, MoCo, Retrieval, distributed
from prednext_lightning.callbacks import Collapse, Consistency, FiringRates
from prednext_lightning.errors import InputError, TrainingError
from prednext_lightning.specs import Recorded
from tests import toy

CASES = [(cls, prednext) for cls in toy.OBJECTIVES for prednext in (False, True)] + [(Finetune, False)]


class Gradients(pl.Callback):
    def __init__(self):
        self.steps = []

    def on_before_optimizer_step(self, trainer, model, optimizer):
        self.steps.append({name: p.grad.clone() for name, p in model.named_parameters() if p.requires_grad})


class Pixels(Recorded):
    out_features = 8

    def forward(self, clips):
        return clips.flatten(2)[..., :8]


class WithTorchsNorm(Recorded):
    out_features = 16

    def __init__(self):
        super().__init__()
        self.net, self.norm = toy.SEWResNet(width=2), torch.nn.BatchNorm1d(16)

    def forward(self, clips):
        return self.norm(self.net(clips).flatten(0, 1)).unflatten(0, clips.shape[:2])


class OneWrong(Finetune):
    """Right about every test video but the first, which a padding sampler would count twice."""

    def test_step(self, batch, batch_idx):
        self.guesses = batch["labels"] ^ (batch["index"] == 0)
        return super().test_step(batch, batch_idx)

    def probabilities(self, features):
        return torch.eye(2)[self.guesses]


def compute(folder, ranks):
    def trainer(name, **options):
        return toy.trainer(folder / name, devices=ranks, precision="64-true", **options)

    found = {}
    for cls, prednext in CASES:
        torch.manual_seed(0)
        model = Finetune(WithTorchsNorm()) if cls is Finetune else toy.objective(cls, prednext)
        # Plain SGD, since Adam would hide a gradient that is too large by a constant factor.
        model.configure_optimizers = lambda model=model: torch.optim.SGD(model.parameters(), lr=0.01)
        gradients, name = Gradients(), f"{cls.__name__}-{prednext}"
        callbacks = [gradients, Collapse(), Consistency(), FiringRates(1)]
        run = trainer(name, callbacks=callbacks, log_every_n_steps=1, enable_checkpointing=False)
        run.fit(model, toy.ToyData(range(12), batch_size=6))
        logged = {key: value.double() for key, value in run.callback_metrics.items()}
        found[name] = {"gradients": gradients.steps, "state": copy.deepcopy(model.state_dict()), "logged": logged}

    retrieval, finetune = Retrieval(Pixels()), OneWrong(toy.SEWResNet(width=2))
    trainer("retrieval", callbacks=[Consistency()]).test(retrieval, datamodule=toy.ToyData(range(7), classes=3))
    trainer("finetune").fit(finetune, toy.ToyData(range(6), batch_size=6))
    trainer("finetune").test(finetune, datamodule=toy.ToyData(range(6)))
    return found | {"retrieval": retrieval.results, "neighbours": tuple(retrieval.neighbours), "test": finetune.results}


def failures(folder, ranks):
    def message(name, action=None, **data):
        callbacks = [toy.At(1, action)] if action else []
        try:
            trainer = toy.trainer(folder / name, devices=ranks, callbacks=callbacks, checkpoint_minutes=0)
            trainer.fit(toy.objective(), toy.ToyData(range(18), **{"batch_size": 6, **data}))
        except (InputError, TrainingError) as error:
            return str(error)

    def poison_one_rank(model):
        if distributed.rank() == 1:
            model.projector.layers[-1].bias.data.fill_(torch.nan)

    return {
        "odd batch": message("odd", batch_size=7),
        "nan": message("nan", poison_one_rank),
        "full disk": message("full", lambda model: setattr(os, "fsync", toy.no_space)),
    }


def resumed(folder, ranks):
    states = []
    for name, stops in (("whole", [99]), ("broken", [2, 99])):
        for stop in stops:
            model = toy.objective(MoCo, prednext=True, hidden_dim=1024, projection_dim=512)
            options = {"max_epochs": 2, "checkpoint_minutes": 0, "callbacks": [toy.StopAt(stop)]}
            with contextlib.suppress(ConnectionAbortedError):
                data = toy.ToyData(range(18), batch_size=6)
                toy.trainer(folder / name, devices=ranks, **options).fit(model, data, ckpt_path="last")
        states.append(model.state_dict())
    return states


if __name__ == "__main__":
    folder, ranks = Path(sys.argv[1]), int(os.environ["WORLD_SIZE"])
    found = compute(folder, ranks) | {"resumed": resumed(folder, ranks), "failures": failures(folder, ranks)}
    torch.save(found, folder / f"rank{distributed.rank()}.pt")
