"""The shipped studies. By default one row of each runs; with PREDNEXT_TEST_ALL=1, every row does."""

import csv
import os
import sys

import pytest

from prednext_lightning.cli import main
from prednext_lightning.commands.arguments import CONFIGS
from prednext_lightning.report import paper
from prednext_lightning.report.manifest import Manifest
from prednext_lightning.report.runs import read_runs
from prednext_lightning.study.file import Study, read_overlay
from tests.images import write_images
from tests.report.fake_runs import skip_rendering
from tests.study.toy_data import TINY, write_imagenet, write_yaml

ALL_ROWS = bool(os.environ.get("PREDNEXT_TEST_ALL"))
ROWS = {
    "table3": "supervised_imagenet_minikinetics,cvrl",
    "table4": "forced_consistency_0_8",
    "table5": "simsiam_prednext_imagenet",
    "table6": "simclr_step",
    "table7": "same_view_alone",
    "figure6": "10_frames_stride_4",
}
ELSEWHERE = [
    *(f"self_prediction_table{number}" for number in range(1, 5)),
    "small_video",
    "small_sequence",
    "small_collapse",
    "motion",
    "motion_choices",
    "small_events",
]
SHRUNK = ("width", "size", "batch_size", "videos", "gallery_videos", "epochs", "hidden_dim", "projection_dim", "clips")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shipped")
    write_imagenet(folder / "imagenet.pt")
    # Only objectives have these heads, and one row pretrains with labels.
    write_yaml(folder / "heads.yaml", {"pretrain": "--model.hidden_dim 8 --model.projection_dim 8"})
    write_yaml(folder / "tiny.yaml", TINY)
    return folder


def test_every_shipped_study_is_listed_here():
    names = {path.stem for path in (CONFIGS / "study").glob("*.yaml")}
    assert {name for name in names if not name.endswith("_paper")} == {*ROWS, *ELSEWHERE, "laptop"}


@pytest.mark.parametrize("name", [pytest.param(x, marks=[pytest.mark.weekly] * (x == "table3")) for x in ROWS])
def test_a_shipped_study_runs_and_departs_from_the_paper_only_where_it_is_shrunk(
    name, folder, roots, monkeypatch, tmp_path
):
    monkeypatch.setitem(sys.modules, "umap", None)  # It takes a minute to start.
    skip_rendering(monkeypatch)
    monkeypatch.chdir(tmp_path)
    grid = Study.read(CONFIGS / "study" / f"{name}.yaml")
    rows = grid.pick([] if ALL_ROWS else ROWS[name].split(","))
    options = [f"--root.{data}={roots[data]}" for data in grid.shared.data] + ["--out", str(folder)]
    options += [f"--weights.{each}={folder / 'imagenet.pt'}" for each in grid.shared.weights]
    options += ["--without", "hmdb51"] if name in ("table3", "table6", "table7") and not ALL_ROWS else []
    options += ["--report", str(name == "table5").lower()]
    evaluations = []
    for heads in (True, False):
        picked = [row.name.replace(",", "") for row in rows if row.name.startswith("Supervised") != heads]
        files = [name, "laptop", str(folder / "tiny.yaml"), *[str(folder / "heads.yaml")] * heads]
        if picked:
            main(["study", *files, *options, "--rows", ",".join(picked)])
            own = folder / (f"{name}-laptop-tiny" + "-heads" * heads)
            assert all(any(entry.folder.glob("config_*.yaml")) for entry in Manifest.read(own).entries)
            evaluations += read_runs([own])[1]

    assert not list(tmp_path.iterdir())  # All that a study writes lies under --out.
    assert {run.name for run in evaluations} == {row.name for row in rows}
    assert len({(str(run.steps), run.seeds) for run in evaluations}) == len(evaluations)
    for run in evaluations:
        assert run.results["videos"] == 2
        if name != "figure6" and "Forced" not in run.name:  # The paper's text has lost their figures.
            departed = [reason.split()[0] for reason in paper.departures(run.steps)]
            assert departed and all(setting.rpartition(".")[2] in SHRUNK for setting in departed), (run.name, departed)
    if name == "table5":
        with (own / "report/tables/results_retrieval_on_hmdb51_split_1.csv").open() as file:
            assert [row["Method"] for row in csv.DictReader(file)] == [row.name for row in rows]


@pytest.mark.parametrize(
    ("name", "row"),
    [
        ("motion", "From scratch"),
        ("small_video", "No pretraining"),
        ("small_sequence", "S-LIF"),
        ("small_collapse", "Same-view alone"),
    ],
)
def test_a_small_study_runs(name, row, roots, tmp_path):
    root = f"cifar10={write_images(tmp_path / 'images')}" if name == "small_sequence" else f"ucf101={roots['ucf101']}"
    overlay = write_yaml(tmp_path / "tiny.yaml", {"network": "--model.backbone.width 2"})
    options = ["--options", "--config cpu --trainer.max_steps 1", "--seeds", "0", "--report", "false"]
    main(["study", name, overlay, f"--root.{root}", "--rows", row.replace(",", ""), *options, "--out", str(tmp_path)])
    assert {run.name for run in read_runs([tmp_path / f"{name}-tiny"])[0]} == {row}


@pytest.mark.parametrize("name", ROWS)
def test_the_laptop_overlay_keeps_every_row_different(name):
    grid = Study.read(CONFIGS / "study" / f"{name}.yaml", [read_overlay(CONFIGS / "study" / "laptop.yaml")])
    commands = [
        (row.start_from, *grid.words(row, row.pretrain_on, ["options", "network", "pretrain"])) for row in grid.rows
    ]
    assert len(set(commands)) == len(grid.rows)
    assert grid.seeds == [0]
