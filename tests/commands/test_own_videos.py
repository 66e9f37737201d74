"""embed, search, predict and energy, from a checkpoint alone."""

import csv
import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
import torch

from prednext_lightning import Retrieval, Trainer, VideoFolder
from prednext_lightning.backbones import SEWResNet
from prednext_lightning.backbones.energy import EnergyMeter
from prednext_lightning.commands.embed import embed
from prednext_lightning.commands.energy import energy
from prednext_lightning.commands.predict import predict
from prednext_lightning.commands.search import Searcher
from prednext_lightning.metrics.neighbours import retrieve_
from tests import toy
from tests.commands.shell import BACKBONE, CLIP, HEADS, LAST, ONE_EPOCH, folder_data, prednext, results


@pytest.fixture(scope="module")
def embedded(firing, shapes, tmp_path_factory):
    out = tmp_path_factory.mktemp("embedded") / "videos.npz"
    prednext("embed", firing, shapes, "--out", out, "--num_workers", 0)
    return out


def test_embeddings_open_without_pickle_and_rank_as_retrieval_does(firing, embedded, shapes, tmp_path):
    with np.load(embedded, allow_pickle=False) as file:
        features, paths = torch.from_numpy(file["features"]), file["paths"].tolist()
        assert file["format_version"] == 3
    assert paths == sorted(map(str, shapes.rglob("*.mp4")))
    assert features.shape == (18, 16)
    model = Retrieval(pretrained=firing)
    Trainer(default_root_dir=tmp_path, **toy.QUIET).test(model, datamodule=VideoFolder(shapes, num_workers=0))
    torch.testing.assert_close(retrieve_(features[:6], features[6:], 20)[0], model.neighbours.similarities)


def test_search_finds_a_single_query_first_as_json_and_as_a_table(firing, embedded, shapes, capsys):
    query = next(shapes.rglob("*.mp4"))
    prednext("search", firing, embedded, query, "--format", "json", "--k", 3)
    found = json.loads(capsys.readouterr().out)
    assert [match["rank"] for match in found] == [1, 2, 3]
    assert (found[0]["path"], found[0]["similarity"]) == (str(query), pytest.approx(1, abs=1e-5))
    assert 0.999 > found[1]["similarity"] >= found[2]["similarity"]
    prednext("search", firing, embedded, query, "--k", 99)
    lines = capsys.readouterr().out.splitlines()
    assert (len(lines), lines[1].split()) == (19, ["1", "1.0000", str(query)])


def test_a_search_loads_neither_lightning_nor_torchvision(firing, embedded, shapes):
    script = "import sys; sys.modules.update(lightning=None, torchvision=None)\n"
    script += "from prednext_lightning.cli import main; main()"
    query = next(shapes.rglob("*.mp4"))
    done = subprocess.run([sys.executable, "-c", script, "search", firing, embedded, query], capture_output=True)
    assert done.stdout.decode().splitlines()[1].endswith(str(query)), done.stderr


def test_an_export_searches_its_checkpoints_embeddings(firing, embedded, shapes, tmp_path):
    prednext("export", firing, "--out", tmp_path / "backbone.safetensors")
    query = next(shapes.rglob("*.mp4"))
    assert Searcher(tmp_path / "backbone.safetensors", embedded).search(query) == Searcher(firing, embedded).search(
        query
    )


def test_predictions_agree_with_the_test_score(firing, shapes, tmp_path):
    predictions = predict(firing, shapes / "test", tmp_path / "labels.csv", top=99, num_workers=0)
    prednext("test", "--ckpt_path", firing, *folder_data(shapes), out=tmp_path)
    for k in (1, 5):
        assert (
            np.mean([each.path.split("/")[-2] in each.classes[:k] for each in predictions])
            == results(tmp_path)[f"top{k}"]
        )
    with (tmp_path / "labels.csv").open(newline="") as file:
        rows = list(csv.DictReader(file))
    with (tmp_path / "predictions.csv").open(newline="") as file:
        tested = [list(row.values()) for row in csv.DictReader(file)]
    assert [row[:3] for row in tested] == [
        [each.path, each.path.split("/")[-2], each.classes[0]] for each in predictions
    ]
    assert [float(row[3]) for row in tested] == pytest.approx([each.probabilities[0] for each in predictions], abs=1e-5)
    wrong = sorted((row for row in tested if row[1] != row[2]), key=lambda row: -float(row[3]))
    assert [str(shapes / each["path"]) for each in results(tmp_path)["worst"]] == [row[0] for row in wrong]
    assert results(tmp_path)["confusion"] == sorted([*row[1:3], 1] for row in tested)
    assert [row["class_1"] for row in rows] == [each.classes[0] for each in predictions]
    assert sum(float(rows[0][f"probability_{rank}"]) for rank in range(1, 7)) == pytest.approx(1, abs=1e-4)


def test_a_class_named_like_a_formula_stays_text(firing, shapes, tmp_path):
    contents = torch.load(firing)
    contents["prednext"]["classes"] = [f"=1+{number}" for number in range(6)]
    torch.save(contents, tmp_path / "x.ckpt")
    prednext("predict", tmp_path / "x.ckpt", next(shapes.rglob("*.mp4")), "--out", tmp_path / "x.csv", "--top", 1)
    assert ",'=1+" in (tmp_path / "x.csv").read_text()


def test_bad_files_are_named_and_left_out(firing, shapes, tmp_path, caplog):
    shutil.copy(next(shapes.rglob("*.mp4")), tmp_path / "{good}: 1.MP4")
    (tmp_path / "empty.mp4").touch()
    stored = embed(firing, tmp_path, tmp_path / "out/x.npz", num_workers=0)
    assert (stored.paths.tolist(), stored.left_out.tolist()) == (
        [f"{tmp_path}/{{good}}: 1.MP4"],
        [f"{tmp_path}/empty.mp4"],
    )
    assert "empty.mp4" in caplog.text


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("search {pretrained} {embedded} {video}", "made by other weights"),
        ("search {firing} {firing} {video}", "not written by `prednext embed`"),
        ("search {firing} {video} {video}", "not written by `prednext embed`"),
        ("search {firing} {embedded} {embedded}", "unreadable"),
        ("search {firing} {embedded} {shapes}", "is a folder"),
        ("embed {firing} {shapes} --out {embedded} --clips 3", "other clips"),
        ("embed {pretrained} {shapes} --out {embedded}", "other weights"),
        ("embed {firing} {shapes} --out {video}", "exists"),
        ("search {firing} {embedded} {video} --start 9 --end 3", "start < end"),
        ("search {firing} {embedded} {video} --start 999", "no frame between"),
        ("export {firing} --out x.pt", "must end in"),
        ("export {firing} --out x.nir --stream", "for an .onnx file"),
        ("predict {firing} {embedded} --timeline", "unreadable"),
        ("embed {firing} {shapes} --devices 0", "devices"),
        ("embed {firing} nowhere", "no file or folder"),
        ("embed {firing} .", "no videos"),
        ("embed nothing.ckpt {shapes}", "no checkpoint file"),
        ("energy nothing.ckpt {shapes}", "no file"),
        ("predict {pretrained} {shapes}", "holds a SimSiam"),
    ],
)
def test_bad_input_gets_a_message(
    command, message, firing, pretrained, embedded, shapes, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    names = {"firing": firing, "pretrained": pretrained / LAST, "embedded": embedded, "shapes": shapes}
    with pytest.raises(SystemExit):
        prednext(*command.format(**names, video=next(shapes.rglob("*.mp4"))).split())
    assert message in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


def test_energy_equals_a_count_by_hand():
    torch.manual_seed(0)
    backbone, clips, seen = SEWResNet(width=2), 3 * torch.randn(3, 2, 3, 32, 32), {}
    backbone.layer1[1].conv1.register_forward_pre_hook(lambda module, inputs: seen.update(sums=inputs[0]))
    backbone.layer1[1].sn1.register_forward_hook(lambda module, inputs, spikes: seen.update(spikes=spikes))
    meter = EnergyMeter(backbone)
    meter.add(clips)
    *layers, total = meter.layers()
    stem, inner = layers[0], next(layer for layer in layers if layer.layer == "layer1.1.conv1")
    assert seen["sums"].max() == 2
    reached = torch.nn.functional.conv2d(seen["sums"], torch.ones(2, 2, 3, 3), padding=1).sum().item() / 2
    assert (inner.accumulates, inner.multiply_accumulates) == (reached, 0)
    assert inner.relu_multiply_accumulates == 3 * 8 * 8 * 2 * 2 * 9
    assert inner.firing_rate == pytest.approx(seen["spikes"].mean().item())
    assert (inner.joules, inner.relu_joules) == pytest.approx((reached * 0.9e-12, 6912 * 4.6e-12), rel=1e-9, abs=0)
    assert (stem.accumulates, stem.multiply_accumulates) == (0, stem.relu_multiply_accumulates)
    assert total.joules == pytest.approx(sum(layer.joules for layer in layers), rel=1e-9, abs=0)


def test_attention_has_its_rows_with_spikes_and_with_relu():
    class Attention(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.linear = torch.nn.Linear(4, 4)

        def forward(self, x):
            spikes = (self.linear(x) > 0).float()
            return spikes @ spikes.mT

    torch.manual_seed(0)
    meter = EnergyMeter(torch.nn.Sequential(Attention()))
    meter.add(torch.randn(3, 2, 5, 4))
    attention, linear, total = meter.layers()
    assert (attention.layer, linear.layer) == ("0 (products)", "0.linear")
    assert 0 < attention.accumulates < attention.relu_multiply_accumulates == 3 * 5 * 5 * 4
    assert total[2:] == tuple(np.add(attention[2:], linear[2:]))


def test_energy_prints_and_writes_its_table(firing, shapes, tmp_path, capsys):
    layers = energy(firing, shapes, tmp_path / "energy.csv", sample=2)
    assert "2 clips of 3 frames at 32 px" in capsys.readouterr().out
    with (tmp_path / "energy.csv").open(newline="") as file:
        assert [float(row["joules"]) for row in csv.DictReader(file)] == [layer.joules for layer in layers]


def test_a_messy_folder_goes_from_pretraining_to_export(real_data, tmp_path, caplog, capsys):
    videos = real_data / "odd-videos"
    prednext("fit", "--model", "SimCLR", *HEADS, *BACKBONE, *folder_data(videos), *CLIP, *ONE_EPOCH, out=tmp_path)
    caplog.clear()
    prednext("embed", tmp_path / LAST, videos, "--out", tmp_path / "x.npz", "--clips", 1, "--num_workers", 0)
    assert "nasa_13013.mp4.audio.mp3" in caplog.text
    prednext("export", tmp_path / LAST, "--out", tmp_path / "x.safetensors")
    prednext("search", tmp_path / "x.safetensors", tmp_path / "x.npz", videos / "decord/video_0.mov", "--k", 99)
    assert capsys.readouterr().out.count(str(videos)) == 14
