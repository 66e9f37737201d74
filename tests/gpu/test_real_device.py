"""What only a GPU can show."""

import copy

import lightning.pytorch as pl
import pytest
import torch

from prednext_lightning import Finetune, VideoFolder
from prednext_lightning.backbones import SEWResNet
from prednext_lightning.data.synthetic import write_shapes
from prednext_lightning.errors import TrainingError
from prednext_lightning.formats.run_files import METRICS, logged_rows
from prednext_lightning.video.augmentation import Augmentation
from tests import toy

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
ON_GPU = {"accelerator": "gpu", "devices": 1}


@pytest.fixture(scope="module")
def videos(tmp_path_factory):
    write_shapes(root := tmp_path_factory.mktemp("videos"), train=2, test=1)
    return root


def data(videos, **options):
    return VideoFolder(videos, frames=3, stride=2, size=16, batch_size=4, clips_per_video=10, num_workers=1, **options)


class ForbidWaiting(pl.Callback):
    """From after the first steps, which check the kernels, to before the one that is logged."""

    def on_train_batch_start(self, trainer, *arguments):
        torch.cuda.set_sync_debug_mode("error" if 3 <= trainer.global_step < 8 else "default")

    def on_exception(self, *arguments):
        torch.cuda.set_sync_debug_mode("default")


@pytest.mark.parametrize("kind", [*toy.OBJECTIVES, Finetune])
def test_the_host_waits_in_no_step_of_a_cuda_fit(tmp_path, videos, kind):
    model = Finetune(SEWResNet(width=2)) if kind is Finetune else toy.objective(kind, prednext=True)
    options = ON_GPU | {"monitors": True, "enable_progress_bar": True, "callbacks": [ForbidWaiting()]}
    toy.trainer(tmp_path, max_steps=10, **options).fit(model, data(videos, augmentation=Augmentation(blur=1, mixup=1)))
    (row,) = (each for each in logged_rows(tmp_path / METRICS) if each["loss"])
    assert row["step"] == "9" and float(row["clips_per_second"]) > 0 and 0 <= float(row["data_wait"]) < 1


def test_a_cuda_loss_that_is_not_finite_stops_the_run_before_it_saves(tmp_path, videos):
    spoil = toy.At(4, lambda model: model.projector.layers[-1].bias.data.fill_(torch.nan))
    with pytest.raises(TrainingError, match="turned nan at step 4"):
        toy.trainer(tmp_path, callbacks=[spoil], **ON_GPU).fit(toy.objective(), data(videos))
    assert not list(tmp_path.rglob("*.ckpt"))


def test_a_cuda_resume_repeats_the_bits(tmp_path, videos):
    options = ON_GPU | {"max_steps": 6, "deterministic": True, "checkpoint_minutes": 0}
    try:
        toy.trainer(tmp_path / "whole", **options).fit(whole := toy.objective(prednext=True), data(videos))
        with pytest.raises(ConnectionAbortedError):
            stopping = toy.trainer(tmp_path / "cut", callbacks=[toy.StopAt(3)], **options)
            stopping.fit(toy.objective(prednext=True), data(videos))
        resumed = toy.objective(prednext=True)
        toy.trainer(tmp_path / "cut", **options).fit(resumed, data(videos), ckpt_path="last")
    finally:
        torch.use_deterministic_algorithms(False)
    toy.assert_same_state(resumed.state_dict(), whole.state_dict())


@pytest.mark.parametrize("kind", toy.OBJECTIVES)
def test_a_cuda_graph_replays_the_step(kind):
    eager = toy.objective(kind, prednext=True).double().cuda()
    graphed, batch = copy.deepcopy(eager), {key: [x.cuda() for x in views] for key, views in toy.batch().items()}

    def stepper(model):
        optimizer = torch.optim.AdamW(model.parameters(), fused=True, capturable=True)

        def step():
            optimizer.zero_grad()
            model.losses(batch)[0]["loss"].backward()
            optimizer.step()

        return step

    plain, captured, graph = stepper(eager), stepper(graphed), torch.cuda.CUDAGraph()
    torch.cuda.synchronize()
    with torch.cuda.stream(stream := torch.cuda.Stream()):
        captured()
    with torch.cuda.graph(graph, stream=stream):
        captured()
    for _ in range(3):
        graph.replay()
    for _ in range(4):
        plain()
    toy.assert_same_state(graphed.state_dict(), eager.state_dict(), atol=1e-6)
