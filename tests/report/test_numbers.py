import json

import numpy as np
import pytest
import torch

from prednext_lightning.errors import InputError
from prednext_lightning.formats.checkpoints import Checkpoint, Provenance
from prednext_lightning.formats.run_files import LAST
from prednext_lightning.report import paper, scores, tables
from prednext_lightning.report.curves import mean_curve
from prednext_lightning.report.features import project
from prednext_lightning.report.manifest import Entry, Manifest
from prednext_lightning.report.methods import methods_of
from prednext_lightning.report.parts import Pens, Table
from prednext_lightning.report.runs import read_runs
from prednext_lightning.report.sections import sections
from tests.report.fake_runs import PREDNEXT, results, write_run


def table_of(folder, *contents):
    for number, content in enumerate(contents):
        write_run(folder / f"run{number}", content)
    table = next(scores.overall("name", "Title", methods_of(read_runs([folder])[1]), Pens()))
    return {row[0]: dict(zip(table.header, map(tables.text, row), strict=True)) for row in table.rows}, table.caption


def test_seeds_are_averaged_and_stand_beside_the_papers_figure(tmp_path):
    seeds = [results(seed, recall) for seed, recall in enumerate((0.30, 0.32, 0.37))]
    rows, caption = table_of(tmp_path, *seeds, results(auxiliary=PREDNEXT), results(epochs=100.0))
    assert list(rows) == ["SimCLR (epochs 200)", "SimCLR + PredNext", "SimCLR (epochs 100)"]
    assert [(row["Seeds"], row["R@1"], row["R@1, paper"], row["Consistency"]) for row in rows.values()] == [
        ("3", "33.0 ± 3.6", "34.58", "75.0 ± 0.0"),
        ("1", "30.0", "37.09", "75.0"),
        ("1", "30.0", "-", "75.0"),
    ]
    assert "Table 5" in caption


@pytest.mark.parametrize(
    ("old", "new", "reason"),
    [
        ('"width": 64', '"width": 32', "model.backbone.width is 32, not 64"),
        ('"videos": 9537', '"videos": 528', "data.videos is 528, under 9490"),
        ('"split": 1', '"split": 2', "data.split is 2, not 1"),
        ('"frames": null', '"frames": 4', "model.frames is 4, not the paper's"),
        ('"seen_videos": 0', '"seen_videos": 7', "seen_videos is 7, not 0"),
    ],
)
def test_another_protocol_gets_the_reason_and_no_figure_of_the_paper(tmp_path, old, new, reason):
    rows, caption = table_of(tmp_path, json.loads(json.dumps(results()).replace(old, new)))
    assert list(rows) == ["SimCLR †" if "seen" in old else "SimCLR"]
    assert not any("paper" in column for row in rows.values() for column in row)
    assert reason in caption


def test_the_papers_tables_are_whole():
    sources = [each.source.partition(" of ")[0] for each in paper.all_published() if "Dong" in each.source]
    assert [sources.count(f"Table {number}") for number in range(3, 8)] == [70, 2, 10, 16, 8]


def test_seeds_in_another_precision_get_a_row_of_their_own(tmp_path):
    runs = [results(seed, precision=each) for seed, each in enumerate(("32-true", "32-true", "bf16-mixed"))]
    rows, _ = table_of(tmp_path, *runs, runs[0] | {"precision": "16-mixed"})
    assert [(name, row["Seeds"]) for name, row in rows.items()] == [
        ("SimCLR", "2"),
        ("SimCLR (precision bf16-mixed)", "1"),
        ("SimCLR (tested with precision 16-mixed)", "1"),
    ]


def test_one_seed_twice_is_no_spread(tmp_path):
    rows, _ = table_of(tmp_path, results(recall=0.1), results(recall=0.2))
    assert {label: row["R@1"] for label, row in rows.items()} == {
        "SimCLR (in run0)": "10.0",
        "SimCLR (in run1)": "20.0",
    }


def test_scores_on_other_videos_get_a_table_of_their_own(tmp_path):
    write_run(tmp_path / "one", results())
    write_run(tmp_path / "two", results(seed=1, classes=("c", "d")))
    parts = sections(*read_runs([tmp_path]), umap=False)["Results"]
    assert [part.title[-7:] for part in parts if isinstance(part, Table)] == ["(set 1)", "(set 2)"]


def test_a_folder_gives_the_latest_result_of_each_test(tmp_path):
    write_run(tmp_path, results(recall=0.1), name="results.1.json")
    write_run(tmp_path, results(recall=0.2) | {"data": {"name": "HMDB51"}}, name="results.2.json")
    write_run(tmp_path, results(recall=0.3))
    assert [run.results["recall@1"] for run in read_runs([tmp_path, tmp_path])[1]] == [0.3, 0.2]


def test_a_moved_study_gives_its_current_runs_under_their_rows(tmp_path):
    current = write_run(tmp_path / "old/runs/current", results())
    write_run(tmp_path / "old/runs/stale", results(seed=1))
    Manifest("", [Entry("Mine", 0, current), Entry("Mine", 1, current.with_name("later"))]).write(tmp_path / "old/grid")
    moved = (tmp_path / "old").rename(tmp_path / "new")
    assert [(run.name, run.folder.name) for run in read_runs([moved])[1]] == [("Mine", "current")]


def test_rows_that_share_a_training_get_one_line(tmp_path):
    shared, other = (write_run(tmp_path / f"runs/{n}", results(), "step,loss\n9,4\n") for n in "ab")
    Manifest("", [Entry("A, probe", 0, shared), Entry("A", 0, shared), Entry("B", 0, other)]).write(tmp_path / "grid")
    (picture,) = sections(*read_runs([tmp_path]), umap=False)["Training"]
    assert [text.get_text() for text in picture.figure.legends[0].get_texts()] == ["A", "B"]
    assert "“A” is also the training of “A, probe”" in picture.caption


def test_a_seed_that_is_still_going_is_marked_and_leaves_the_others_their_name(tmp_path):
    for seed, epochs in enumerate((200.0, 50.0)):
        content = results(seed, epochs=epochs)
        progress = {"step": 1, "max_steps": -1, "max_epochs": 200}
        provenance = Provenance([], None, torch.empty(0), content["history"])
        Checkpoint(content["model"], None, provenance, progress, {}).add_to_lightning(saved := {"state_dict": {}})
        path = write_run(tmp_path / str(seed), content, "step,loss\n9,4\n") / LAST
        path.parent.mkdir()
        torch.save(saved, path)
    assert [each.label for each in methods_of(read_runs([tmp_path])[0])] == ["SimCLR", "SimCLR, unfinished"]


def test_curves_take_the_steps_that_all_seeds_logged_and_ignore_half_a_row(tmp_path):
    write_run(tmp_path / "a", results(0), "step,loss,knn_top1\n9,4,\n9,,0.5\n19,2,\n29,1,\n")
    write_run(tmp_path / "b", results(1), "\ufeffstep,loss\r\n9,6\r\n\r\n19,3\r\n29,0.")
    (method,) = methods_of(read_runs([tmp_path])[0])
    steps, values = mean_curve(method, "loss")
    assert (steps.tolist(), values.tolist()) == ([9, 19], [[4, 2], [6, 3]])
    assert mean_curve(method, "knn_top1") is None


def test_pca_keeps_the_distances_between_directions_in_a_plane():
    angles = np.array([[0.0, 0.1], [1.0, 1.2]])
    points = project(np.stack([np.cos(angles), np.sin(angles), 0 * angles], axis=-1) * [[[1], [5]]], use_umap=False)
    assert np.linalg.norm(points[:, 0] - points[:, 1], axis=1) == pytest.approx(2 * np.sin([0.05, 0.1]))
    assert not project(np.zeros((1, 1, 4)), use_umap=False).any()


def test_umap_keeps_the_steps_of_a_video_together():
    pytest.importorskip("umap")
    points = project(np.eye(8)[:2, None] + np.random.default_rng(0).normal(0, 0.02, (2, 32, 8)), use_umap=True)
    assert np.linalg.norm(points[0].mean(axis=0) - points[1].mean(axis=0)) > 3 * points.std(axis=1).max()


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("notes.txt", "", "No run under"),
        ("results.json", "{", "damaged"),
        ("results.json", '{"format_version": 2}', "format version 2"),
        ("metrics.csv", "step,loss\n1,high\n", "not as prednext wrote it"),
    ],
)
def test_a_folder_that_cannot_be_read_is_named(tmp_path, name, text, message):
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=message):
        read_runs([tmp_path])
