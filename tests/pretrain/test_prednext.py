import pytest
import torch
from torch.nn.functional import cosine_similarity

from prednext_lightning import AuxiliaryLoss, PredNext
from prednext_lightning.errors import InputError
from prednext_lightning.pretrain import Encoding
from tests import toy


@pytest.mark.parametrize(
    "options",
    [{}, {"step": False}, {"clip": False}, {"cross_view": False}, {"alpha": 1.0}, {"steps_ahead": 2, "alpha": 0.3}],
)
def test_loss_and_gradient_follow_the_formula(options):
    torch.manual_seed(0)
    prednext = PredNext(hidden_dim=5, **options)
    prednext.setup(9, 6)
    prednext.double()
    inputs = torch.randn(4, 4, 3, 6, dtype=torch.float64, requires_grad=True)
    z, following, base = inputs[:2], inputs[2:], inputs[:2].square().mean()
    m, alpha = options.get("steps_ahead", 1), options.get("alpha", 0.5)
    terms = []
    for i, j in [(0, 1), (1, 0)] if options.get("cross_view", True) else [(0, 0), (1, 1)]:
        if options.get("step", True):
            guess = prednext.step_head.layers(z[i, :-m].reshape(-1, 6)).reshape(-1, 3, 6)
            terms.append(-sum(cosine_similarity(guess[t], z[j, t + m].detach()).mean() for t in range(4 - m)) / (4 - m))
        if options.get("clip", True):
            terms.append(-cosine_similarity(prednext.clip_head(z[i].mean(0)), following[j].mean(0).detach()).mean())
    expected = (1 - alpha) * base + alpha * sum(terms) / len(terms)

    actual = prednext.on_loss(base, [Encoding(None, each) for each in z], [Encoding(None, each) for each in following])
    torch.testing.assert_close(actual, expected)
    wrt = [inputs, *prednext.parameters()]
    torch.testing.assert_close(*(torch.autograd.grad(loss, wrt, retain_graph=True) for loss in (actual, expected)))


@pytest.mark.parametrize("cls", toy.OBJECTIVES)
def test_alpha_zero_changes_no_loss_gradient_or_statistic(cls):
    plain, joined = toy.objective(cls), toy.objective(cls, auxiliary=PredNext(alpha=0))
    batch = toy.batch(dtype=torch.float32)
    first, second = plain.losses({"views": batch["views"]})[0]["loss"], joined.losses(batch)[0]["loss"]
    first.backward()
    second.backward()
    assert first == second
    toy.assert_same_state(*({name: p.grad for name, p in m.backbone.named_parameters()} for m in (plain, joined)))
    toy.assert_same_state(plain.state_dict(), {key: joined.state_dict()[key] for key in plain.state_dict()})


class Spy(AuxiliaryLoss):
    def on_loss(self, loss, views, next_views=()):
        self.seen = loss, views, next_views
        return loss + 1


@pytest.mark.parametrize("cls", toy.OBJECTIVES)
def test_next_clips_take_the_online_encoder_and_their_own_statistics_without_gradient(cls):
    spy, batch = Spy(), toy.batch()
    model = toy.objective(cls, auxiliary=[PredNext(hidden_dim=4), spy]).double()
    for parameter in model.projector.parameters():
        parameter.data.add_(0.1)
    losses, _ = model.losses(batch)
    loss_so_far, views, next_views = spy.seen
    assert losses["loss"] == loss_so_far + 1
    assert loss_so_far.item() == pytest.approx(
        losses["objective_loss"] / 2 + (losses["step_loss"] + losses["clip_loss"]) / 4
    )
    assert views[0].features.requires_grad
    assert model.backbone.bn1.num_batches_tracked == 2
    for seen, clips in zip(next_views, batch["next_views"], strict=True):
        assert not seen.projections.requires_grad
        torch.testing.assert_close(seen.projections, model.projector(model.backbone(clips)))


@pytest.mark.parametrize(("auxiliary", "gap"), [(None, None), (PredNext(clip=False), None), (PredNext(gap=3), 3)])
def test_the_data_follows_without_a_second_setting(auxiliary, gap):
    assert toy.objective(auxiliary=auxiliary).clip_request("fit").next_clip_gap == gap


@pytest.mark.parametrize("options", [{"alpha": 1.5}, {"step": False, "clip": False}, {"steps_ahead": 3}, {"gap": -1}])
def test_impossible_settings_are_refused(options):
    with pytest.raises(InputError):
        toy.objective(auxiliary=PredNext(**options)).losses(toy.batch(dtype=torch.float32))
