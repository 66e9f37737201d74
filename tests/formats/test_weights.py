"""Weights from other projects in, and exports out."""

import argparse
import logging
import re
import shlex
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
import safetensors.torch
import torch
import torchvision

from prednext_lightning import Finetune, MoCo, load_backbone
from prednext_lightning.backbones import SEWResNet
from prednext_lightning.commands.export import export
from prednext_lightning.errors import InputError
from prednext_lightning.formats.sources import read_backbone
from prednext_lightning.neurons import IF, PLIF
from tests import toy


def trained(**options):
    torch.manual_seed(0)
    backbone = SEWResNet(**{"width": 2, **options})
    for _ in range(3):
        backbone(torch.randn(2, 2, 3, 32, 32))
    return backbone.eval()


def spikingjellys(**options):
    from spikingjelly.activation_based import functional, neuron
    from spikingjelly.activation_based.model.sew_resnet import sew_resnet18

    network = sew_resnet18(cnf="ADD", spiking_neuron=neuron.LIFNode, v_threshold=0.5, detach_reset=True, **options)
    functional.set_step_mode(network, "m")
    return network


@pytest.mark.parametrize("suffix", ["pth", "safetensors"])
@pytest.mark.parametrize("make", [torchvision.models.resnet18, torchvision.models.resnet34, spikingjellys])
def test_a_resnet_state_dict_loads_whole_and_the_log_says_what_was_taken(make, suffix, tmp_path, caplog):
    state, path = make().state_dict(), tmp_path / f"resnet.{suffix}"
    (torch.save if suffix == "pth" else safetensors.torch.save_file)(state, path)
    with caplog.at_level(logging.INFO, "prednext_lightning"):
        backbone = load_backbone(path)
    toy.assert_same_state(backbone.state_dict(), {key: value for key, value in state.items() if "fc." not in key})
    assert f"Took {len(state) - 2} tensors from {path}, and left out fc." in caplog.text


def test_the_sew_authors_file_loads_with_if_neurons(tmp_path):
    ours = trained(neuron=IF(v_threshold=1.0))

    def theirs(key):
        key = re.sub(r"(layer.*)\.conv(\d)\.", r"\1.conv\2.module.0.", key)
        return re.sub(r"(layer.*)\.bn(\d)\.", r"\1.conv\2.module.1.", key).replace("downsample", "downsample.0.module")

    state = {theirs(key): value for key, value in ours.state_dict().items()}
    assert {"layer1.0.conv1.module.0.weight", "layer2.0.downsample.0.module.1.running_var"} <= state.keys()
    contents = {"model": state, "epoch": 319, "args": argparse.Namespace(T=4)}
    torch.save(contents, old := tmp_path / "old.pth", _use_new_zipfile_serialization=False)
    with pytest.raises(InputError, match=r"from before 1\.6") as refusal:
        load_backbone(old)
    conversion = shlex.split(str(refusal.value).partition("convert it with: ")[2])
    subprocess.run([sys.executable, *conversion[1:-2], old, tmp_path / "sew18.pth"], check=True)
    clips = torch.randn(2, 2, 3, 32, 32)
    assert torch.equal(load_backbone(tmp_path / "sew18.pth")(clips), ours(clips))


def test_a_neurons_own_parameters_keep_their_start_and_any_other_gap_is_refused(tmp_path):
    state = trained().state_dict()
    torch.save(state, path := tmp_path / "resnet.pth")
    model = toy.objective(
        MoCo, backbone=SEWResNet(width=2, neuron=PLIF(tau=4.0, self_prediction=True)), pretrained=path
    )
    assert model.backbone.layer4[1].sn2.tau.item() == pytest.approx(4)
    assert torch.equal(model.target[0].conv1.weight, state["conv1.weight"])
    assert model.provenance.history == [{"weights": str(path)}]
    del state["layer2.0.bn1.running_var"]
    torch.save(state | {"layer1.0.se.weight": torch.ones(1)}, path)
    with pytest.raises(InputError, match=r"missing: layer2\.0\.bn1\.running_var; 1 unexpected: layer1\.0\.se"):
        Finetune(pretrained=path)


@pytest.fixture
def mirror(tmp_path, monkeypatch):
    """A hub on this computer, with one network under every name. Yields the requests that it gets."""
    weights, asked = safetensors.torch.save(trained().state_dict()), []

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            asked.append((self.command, self.path))
            self.send_response(200)
            for header in {"ETag": "1", "X-Repo-Commit": "0" * 40, "Content-Length": len(weights)}.items():
                self.send_header(*header)
            self.end_headers()

        def do_GET(self):
            self.do_HEAD()
            self.wfile.write(weights)

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/{{repo_id}}/{{filename}}"
        monkeypatch.setattr("huggingface_hub.constants.HUGGINGFACE_CO_URL_TEMPLATE", url)
        monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
        yield asked
        server.shutdown()


def test_a_hub_name_is_downloaded_however_long_the_timeout_and_a_mistyped_path_is_not(mirror, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_ETAG_TIMEOUT", 1_500_000_000)
    toy.assert_same_state(Finetune(pretrained="someone/spiking_resnet").backbone.state_dict(), trained().state_dict())
    with pytest.raises(InputError, match="no checkpoint file"):
        read_backbone("runs/typo.ckpt")
    assert mirror == [(method, "/someone/spiking_resnet/model.safetensors") for method in ("HEAD", "GET")]


def test_an_export_keeps_the_network_the_clips_and_the_videos_trained_on(tmp_path, monkeypatch):
    monkeypatch.setenv("PREDNEXT_KERNELS", "reference")  # Compiling this neuron would take most of the time.
    model = toy.objective(backbone=SEWResNet(width=2, neuron=PLIF(self_prediction=True)))
    toy.trainer(tmp_path).fit(model, toy.ToyData())
    export(tmp_path / "checkpoints/last.ckpt", path := tmp_path / "backbone.safetensors")
    toy.assert_same_state(load_backbone(path).state_dict(), model.backbone.state_dict())
    assert read_backbone(path).fingerprint() == read_backbone(tmp_path / "checkpoints/last.ckpt").fingerprint()
    provenance = Finetune(pretrained=path).provenance
    assert (provenance.trained_on.tolist(), provenance.clip["frames"]) == (list(range(8)), 3)
    with pytest.raises(InputError, match="exists"):
        export(tmp_path / "checkpoints/last.ckpt", path)
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(InputError, match="damaged"):
        load_backbone(path)


def test_a_folder_of_weights_alone_is_exported_and_no_earlier_head_stays(tmp_path):
    toy.trainer(tmp_path).fit(Finetune(SEWResNet(width=2)), toy.ToyData(range(4)))
    export(tmp_path / "checkpoints/last.ckpt", shared := tmp_path / "shared")
    (shared / "config.json").unlink()
    with pytest.raises(InputError, match="the head beside it"):
        export(shared, tmp_path / "other")
    export(tmp_path / "checkpoints/last.ckpt", tmp_path / "alone/model.safetensors")
    export(tmp_path / "alone", shared, overwrite=True)
    assert not (shared / "head.safetensors").exists()


def test_an_export_gives_the_same_features_in_spikingjelly(tmp_path):
    backbone = SEWResNet()
    for layer in backbone.modules():
        layer.momentum = 1.0  # One batch then settles BatchNorm's statistics, so that the network fires.
    toy.trainer(tmp_path).fit(toy.objective(backbone=backbone), toy.ToyData(range(4)))
    export(tmp_path / "checkpoints/last.ckpt", path := tmp_path / "backbone.safetensors")
    theirs = spikingjellys()
    theirs.fc = torch.nn.Identity()
    theirs.load_state_dict(safetensors.torch.load_file(path))
    clips = 4 * torch.randn(3, 2, 3, 32, 32, dtype=torch.float64)
    features = load_backbone(path).double()(clips)
    assert features.count_nonzero() > 100
    torch.testing.assert_close(theirs.double().eval()(clips), features)
