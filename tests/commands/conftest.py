import shutil
from pathlib import Path

import pytest

from prednext_lightning.data.synthetic import write_shapes
from tests.commands.shell import BACKBONE, CLIP, HEADS, LAST, ONE_EPOCH, folder_data, prednext


@pytest.fixture(scope="session")
def shapes(tmp_path_factory):
    """Twelve training and six test videos, of six classes."""
    write_shapes(root := tmp_path_factory.mktemp("shapes"), train=2, test=1)
    return root


@pytest.fixture(scope="session")
def pretrained(shapes, tmp_path_factory):
    out = tmp_path_factory.mktemp("pretrained")
    model = ["--model", "SimSiam", "--model.auxiliary", "PredNext", *HEADS, *BACKBONE]
    neuron = ["--model.backbone.neuron", "IF", "--model.backbone.neuron.v_threshold", "0.7"]
    prednext("fit", *model, *neuron, *folder_data(shapes), *CLIP, *ONE_EPOCH, "--seed_everything", "3", out=out)
    return out


@pytest.fixture(scope="session")
def firing(shapes, tmp_path_factory):
    """Fine-tuned long enough for its BatchNorm statistics to settle, so that videos differ in their features."""
    out = tmp_path_factory.mktemp("firing")
    data = [*folder_data(shapes), *CLIP, "--data.size", 32]
    prednext("fit", "--model", "Finetune", *BACKBONE, *data, "--trainer.max_epochs", 20, out=out)
    return out / LAST


@pytest.fixture(scope="session")
def finetuned(shapes, pretrained, tmp_path_factory):
    out = tmp_path_factory.mktemp("finetuned")
    source = Path(shutil.copy(pretrained / LAST, out / "deleted.ckpt"))
    prednext(
        "fit", "--model", "Finetune", "--model.pretrained", source, *folder_data(shapes), *CLIP, *ONE_EPOCH, out=out
    )
    source.unlink()
    return out
