"""Each objective's loss and gradient against a naive formula and against lightly."""

import os

import pytest
import torch

from prednext_lightning import BYOL, BarlowTwins, MoCo, SimCLR, SimSiam
from prednext_lightning.metrics.similarity import consistency_error
from prednext_lightning.pretrain import losses
from tests import toy

os.environ["LIGHTLY_DID_VERSION_CHECK"] = "True"  # or importing lightly asks its server for news


def cos(a, b):
    return a @ b / (a @ a * (b @ b)).sqrt()


def pick(anchor, positive, negatives, temperature):
    scores = torch.stack([cos(anchor, other) for other in [positive, *negatives]]).div(temperature).exp()
    return -(scores[0] / scores.sum()).log()


def mean(terms):
    return torch.stack(list(terms)).mean()


def naive(model, z1, z2, t1, t2):
    n = len(z1)
    if isinstance(model, SimCLR):
        others = [[z[j] for z in (z1, z2) for j in range(n) if j != i] for i in range(n)]
        return mean(pick(a[i], b[i], others[i], 0.5) for a, b in ((z1, z2), (z2, z1)) for i in range(n))
    if isinstance(model, BarlowTwins):
        a, b = ((z - z.mean(0)) / (z.var(0, correction=0) + 1e-5).sqrt() for z in (z1, z2))
        c = {(i, j): (a[:, i] * b[:, j]).mean() for i in range(6) for j in range(6)}
        return 0.024 * sum((1 - value) ** 2 if i == j else 0.0051 * value**2 for (i, j), value in c.items())
    pairs = ((z1, t2), (z2, t1))
    if isinstance(model, MoCo):
        return mean(pick(z[i], t[i], model.queue.clone(), 0.5) for z, t in pairs for i in range(n))
    return mean(-cos(model.predictor(z)[i], t[i]) for z, t in pairs for i in range(n))


def lightlys(model, z1, z2, t1, t2):
    from lightly import loss

    if isinstance(model, SimCLR):
        return loss.NTXentLoss(0.5)(z1, z2)
    if isinstance(model, BarlowTwins):
        return 0.024 * loss.BarlowTwinsLoss(0.0051)(z1, z2)

    def one_direction(z, t):
        if not isinstance(model, MoCo):
            return loss.NegativeCosineSimilarity()(model.predictor(z), t)
        criterion = loss.NTXentLoss(0.5, memory_bank_size=tuple(model.queue.shape))
        criterion.memory_bank.bank = model.queue.clone()
        return criterion(z, t)

    return (one_direction(z1, t2) + one_direction(z2, t1)) / 2


@pytest.mark.parametrize("oracle", [naive, lightlys])
@pytest.mark.parametrize("cls", toy.OBJECTIVES)
def test_loss_and_gradient(cls, oracle):
    model, batch = toy.objective(cls).double(), toy.batch(5)
    encoder = target = torch.nn.Sequential(model.backbone, model.projector)
    if cls is MoCo:
        model.queue = torch.nn.functional.normalize(model.queue)
    if cls in (MoCo, BYOL):
        target = model.target
        for parameter in target.parameters():
            parameter.mul_(1 + torch.rand_like(parameter))
    trained = [parameter for parameter in model.parameters() if parameter.requires_grad]
    z1, z2 = (encoder(view).mean(0) for view in batch["views"])
    t1, t2 = (target(view).mean(0).detach() for view in batch["views"])
    expected = oracle(model, z1, z2, t1, t2)
    actual = model.losses(batch)[0]["loss"]
    torch.testing.assert_close(actual, expected, rtol=1e-9, atol=1e-9)
    gradients = torch.autograd.grad(actual, trained)
    torch.testing.assert_close(gradients, torch.autograd.grad(expected, trained), rtol=1e-7, atol=1e-9)
    assert gradients[0].abs().max() > 0


@pytest.mark.parametrize(
    ("cls", "widths"),
    [
        (SimCLR, [2048, 256]),
        (MoCo, [2048, 256]),
        (BYOL, [2048, 2048]),
        (SimSiam, [2048, 2048, 2048]),
        (BarlowTwins, [2048, 2048, 1024]),
    ],
)
def test_default_projectors_are_the_papers(cls, widths):
    layers = cls(backbone=toy.SEWResNet(width=2)).projector.layers
    assert [layer.out_features for layer in layers if isinstance(layer, torch.nn.Linear)] == widths
    assert isinstance(layers[-1], torch.nn.Linear) == (cls is not SimSiam)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize(
    "loss",
    [
        losses.negative_cosine,
        lambda a, b: losses.nt_xent(a, b, 0.01),
        lambda a, b: losses.info_nce(a, b, torch.eye(16), 0.01),
        lambda a, b: losses.redundancy(a, b, 0.0051),
    ],
)
def test_half_precision_with_a_zero_row_and_a_constant_column(loss, dtype):
    torch.manual_seed(0)
    z = torch.randn(2, 8, 16).to(dtype)
    z[0, 0], z[:, :, 3] = 0, 0
    half, full = z.clone().requires_grad_(), z.float().requires_grad_()
    with torch.autocast("cpu", dtype):
        actual = loss(*half)
    expected = loss(*full)
    (actual + expected).backward()
    assert actual.dtype == torch.float32
    assert actual.isfinite()
    torch.testing.assert_close(actual, expected)
    torch.testing.assert_close(half.grad.float(), full.grad, rtol=0.01, atol=1e-3)


def test_consistency_error_is_the_mean_over_pairs_and_survives_silence():
    features = torch.rand(4, 3, 5, dtype=torch.float64)
    features[1, 2] = 0
    pairs = [(t, s) for t in range(4) for s in range(4) if t != s]
    expected = [mean(1 - cos(features[t, b], features[s, b]).nan_to_num() for t, s in pairs) for b in range(3)]
    torch.testing.assert_close(consistency_error(features), torch.stack(expected))
    torch.testing.assert_close(consistency_error(features[:1]), torch.zeros(3, dtype=torch.float64))
