import warnings

import pytest
import torch

from prednext_lightning.callbacks.collapse import Collapse, CollapseWarning, effective_rank, embedding_spread
from tests import toy


def fit(folder, embeddings):
    model = toy.objective()
    model.projector.register_forward_hook(lambda module, inputs, z: 0 * z + embeddings)
    trainer = toy.trainer(folder, callbacks=[Collapse()], log_every_n_steps=1)
    trainer.fit(model, toy.ToyData(batch_size=8))
    return trainer.callback_metrics


def test_constant_embeddings_warn_and_gaussian_ones_do_not(tmp_path):
    with pytest.warns(CollapseWarning, match="Try a lower"):
        assert fit(tmp_path / "constant", torch.ones(6))["embedding_spread"] < 1e-6
    with warnings.catch_warnings():
        warnings.simplefilter("error", CollapseWarning)
        assert fit(tmp_path / "gaussian", torch.randn(8, 6))["effective_rank"] > 3


def test_values_on_a_known_frame():
    axes = torch.cat([torch.eye(5)[:3], -torch.eye(5)[:3]])
    assert embedding_spread(axes) == pytest.approx(1)
    assert effective_rank(axes) == pytest.approx(3, abs=1e-4)
