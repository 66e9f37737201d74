import numpy as np
import onnx
import onnxruntime
import pytest
import torch

from prednext_lightning.backbones import CIFAR10Net, CIFAR10NetSeq, SEWResNet, SpikingResNet, TwoStream
from prednext_lightning.data.loading.batches import as_counts, image_as_clips
from prednext_lightning.deploy import nir_export, nir_graph, onnx_export, onnx_graphs, onnx_step
from prednext_lightning.deploy.portable import Portable
from prednext_lightning.errors import InputError, TrainingError
from prednext_lightning.neurons import CLIF, IF, LIF, PLIF
from prednext_lightning.video.augmentation import centre_crop
from prednext_lightning.video.clips import resized
from prednext_lightning.video.colour import normalise
from tests.toy import firing

EAGER = {"v_threshold": 0.2}


@pytest.fixture(autouse=True)
def seeded(monkeypatch):
    torch.manual_seed(0)
    monkeypatch.setenv("PREDNEXT_KERNELS", "reference")  # Compiling each kind of neuron would take most of the time.


def portable(network, medium="videos", **clip):
    model = Portable(network, network.new_head(3).eval(), [*"abc"], {"frames": 4, "size": 32} | clip, medium)
    firing(network, model.normalised(model.trial_pixels(4, 2)))
    return model


@pytest.mark.parametrize(
    "model",
    [
        lambda: portable(SpikingResNet(width=2, neuron=PLIF(3.0, decay_input=False), in_channels=2), "recordings"),
        lambda: portable(CIFAR10Net(2, IF(**EAGER)), "images", columns=False),
        lambda: portable(CIFAR10NetSeq(4, LIF(reset="hard", **EAGER)), "images", columns=True),
    ],
)
def test_a_nir_export_passes_its_check_and_a_wrong_one_does_not(model, monkeypatch):
    model = model()
    assert nir_export.as_nir(model).startswith(b"\x89HDF")
    convolution = nir_graph.Builder.convolution
    monkeypatch.setattr(nir_graph.Builder, "convolution", lambda *a, **k: doubled(convolution(*a, **k), a[0]))
    with pytest.raises(TrainingError, match="nothing was written"):
        nir_export.as_nir(model)


def doubled(signal, builder):
    builder.nodes[signal.sources[0]].weight *= 2
    return signal


@pytest.mark.parametrize(
    ("network", "message"),
    [
        (lambda: SEWResNet(width=1, neuron=LIF(self_prediction=True)), r"self-prediction \(in backbone.sn1\)"),
        (lambda: SEWResNet(width=1, neuron=LIF(levels=2)), "integer spikes"),
        (lambda: SEWResNet(width=1, neuron=LIF(reset="soft")), "a soft reset"),
        (lambda: SEWResNet(width=1, neuron=CLIF()), "the neuron CLIF"),
        (lambda: SEWResNet(width=1, input="both"), "frame differences"),
        (lambda: TwoStream(width=1), "RoundingIF.*TwoStream"),
    ],
)
def test_what_nir_cannot_express_is_named(network, message):
    with pytest.raises(InputError, match=message):
        nir_export.as_nir(portable(network()))


@pytest.mark.weekly
def test_an_onnx_stream_follows_the_model_and_a_wrong_one_is_caught():
    streams = {"appearance": CIFAR10Net(1, CLIF(self_prediction=True, **EAGER)), "every": 3}
    model = portable(TwoStream(width=2, **streams))
    session = onnxruntime.InferenceSession(onnx_export.as_onnx(model, stream=True))
    pixels = model.trial_pixels(7, 5).flip(2)
    state = {each.name: np.zeros([5, *each.shape[1:]], np.float32) for each in session.get_inputs()[1:]}
    for frame in pixels:
        names = ["probabilities", *(name.replace("state.", "next.", 1) for name in state)]
        shares, *values = session.run(names, {"frame": frame.byte().numpy(), **state})
        state = dict(zip(state, values, strict=True))
    with torch.no_grad():
        expected = model.head(model.backbone(model.normalised(pixels)).mean(dim=0)).softmax(dim=1)
    assert np.median(abs(shares - expected.numpy()).max(axis=1)) < 1e-5
    model.backbone.motion.layer1[1].conv1.weight.data *= -1
    with pytest.raises(TrainingError, match="nothing was written"):
        onnx_export._check_steps(session, onnx_step.Step(model).eval(), pixels)


class OneLayer(torch.nn.Module):
    """Tracing a ResNet takes minutes."""

    out_features = 4

    def __init__(self, channels):
        super().__init__()
        self.linear, self.sn = torch.nn.Linear(channels, 4), LIF(**EAGER)

    def forward(self, clips):
        return self.sn(4 * self.linear(clips[..., 0, 0]))


@pytest.mark.parametrize(
    ("medium", "clip"), [("images", {"columns": False}), ("images", {"columns": True}), ("recordings", {})]
)
def test_an_onnx_file_takes_images_and_events_as_the_loader_does(medium, clip):
    network, clip = OneLayer(3 if clip else 2).eval(), {"frames": 8, "size": 8} | clip
    session = onnxruntime.InferenceSession(onnx_export.as_onnx(Portable(network, None, [], clip, medium), False))
    if medium == "images":
        given = torch.randint(256, (5, 8, 8, 3), dtype=torch.uint8)
        clips = image_as_clips(normalise(given[:, None])[0], clip)
    else:
        clips = as_counts(given := torch.randint(3, (5, 8, 8, 8, 2)).float())
    (found,) = session.run(None, {session.get_inputs()[0].name: given.numpy()})
    assert found.any() and found == pytest.approx(network(clips).mean(dim=0).detach().numpy())


def test_a_network_that_mixes_time_is_refused():
    class Mixing(SEWResNet):
        def forward(self, clips):
            return super().forward(clips) + clips.mean((0, 2, 3, 4))[:, None]

    with pytest.raises(InputError, match="mixes time steps"):
        onnx_export.as_onnx(portable(Mixing(width=1)), stream=False)


@pytest.mark.parametrize("shape", [(120, 160), (77, 50), (20, 21)])
def test_the_graph_fits_a_frame_as_the_loader_does(shape):
    fit = onnx.parser.parse_graph(onnx_graphs._FIT_VIDEO.format(size=32))
    file = onnx.helper.make_model(fit, opset_imports=[onnx.helper.make_opsetid("", onnx_step.OPSET)], ir_version=10)
    frames, (top, left, side, *_) = torch.randint(256, (2, *shape, 3), dtype=torch.uint8), centre_crop(*shape)
    (found,) = onnxruntime.InferenceSession(file.SerializeToString()).run(None, {"frame": frames.numpy()})
    errors = abs(found - resized(frames[:, top : top + side, left : left + side].contiguous(), 32, 32).numpy())
    assert errors.max() <= 1 and errors.mean() < 0.02
