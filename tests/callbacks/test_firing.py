import csv
import warnings

import pytest
import torch
from lightning.pytorch import LightningModule, Trainer
from lightning.pytorch.loggers import CSVLogger
from spikingjelly.activation_based.neuron import LIFNode

from prednext_lightning.backbones import SEWResNet
from prednext_lightning.callbacks.firing import FiringRates, SilentLayerWarning
from prednext_lightning.neurons import named_neurons
from tests.neurons.support import Leaky, assert_same, kernels, randn


class Model(LightningModule):
    def __init__(self, neuron=None):
        super().__init__()
        torch.manual_seed(0)
        self.backbone = SEWResNet(width=2, neuron=neuron).double()

    def training_step(self, batch):
        loss = (self.backbone(batch) - 0.3).square().mean()
        assert loss.isfinite()
        return loss

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.01)


def clips(step):
    return randn(3, 2, 3, 32, 32, seed=step)


def fit(model, callbacks, steps=1, logger=False):
    quiet = {"enable_checkpointing": False, "enable_progress_bar": False, "enable_model_summary": False}
    trainer = Trainer(accelerator="cpu", max_epochs=1, callbacks=callbacks, logger=logger, **quiet)
    trainer.fit(model, map(clips, range(steps)))
    return trainer


@pytest.mark.parametrize(
    ("path", "neuron"), [("fused", None), ("reference", None), ("fused", Leaky()), ("fused", LIFNode(v_threshold=0.5))]
)
def test_logs_each_layers_own_spikes(path, neuron):
    backbone, expected = Model(neuron).backbone, {}
    for name, layer in named_neurons(backbone).items():
        layer.register_forward_hook(
            lambda _, x, out, name=name: expected.update({f"firing_rate/{name}": out.mean().item()})
        )
    backbone(clips(0))
    with kernels(path):
        metrics = {name: each.item() for name, each in fit(Model(neuron), [FiringRates()]).callback_metrics.items()}
    assert 0 < metrics.pop("firing_rate") < 1
    assert len(metrics) == 20 and metrics == pytest.approx(expected)


def test_writes_the_first_batch_and_every_nth_and_changes_nothing(tmp_path):
    watched, plain, logger = Model(), Model(), CSVLogger(tmp_path, "", "")
    with warnings.catch_warnings():
        warnings.simplefilter("error", SilentLayerWarning)
        fit(watched, [FiringRates(every_n_steps=3)], 7, logger)
    fit(plain, [], 7)
    rows = csv.DictReader((tmp_path / "metrics.csv").read_text().splitlines())
    assert [row["step"] for row in rows if row["firing_rate/sn1"]] == ["0", "2", "5"]
    assert_same(watched.state_dict(), plain.state_dict(), 0)
    assert not watched.backbone.sn1._forward_hooks


def test_warns_once_of_the_first_silent_layer():
    model = Model()
    for name, neuron in named_neurons(model.backbone).items():
        neuron.v_threshold = 1e3 if name.startswith(("layer2.1", "layer3", "layer4")) else 0.5
    with pytest.warns(SilentLayerWarning, match=r"layer2\.1\.sn1, .* v_threshold") as caught:
        fit(model, [FiringRates(every_n_steps=1)], 3)
    assert sum(each.category is SilentLayerWarning for each in caught) == 1
