import csv
import json
from collections import Counter

import numpy as np
import pytest

from prednext_lightning import EventFolder, VideoFolder
from prednext_lightning.cli import main
from prednext_lightning.data import ClipRequest
from prednext_lightning.data.listing.catalogue import Entry
from prednext_lightning.data.listing.folds import fold_of_each
from prednext_lightning.data.synthetic import write_video
from prednext_lightning.errors import InputError
from tests.events.files import random_events, write
from tests.report.fake_runs import skip_rendering
from tests.study.toy_data import TINY, write_yaml


@pytest.mark.parametrize("seed", range(5))
def test_folds_keep_groups_whole_and_classes_even(seed):
    rng = np.random.default_rng(seed)
    groups = rng.integers(60, size=200)
    entries = [Entry(str(n), "abc"[group % 3], recording=f"g{group}") for n, group in enumerate(groups)]
    folds = fold_of_each(entries, {}, 4, seed)
    assert len(set(zip(groups, folds, strict=True))) == len(set(groups))
    assert fold_of_each(entries[::-1], {}, 4, seed) == folds[::-1]
    for label in "abc":
        sizes = Counter(fold for fold, entry in zip(folds, entries, strict=True) if entry.label == label)
        assert len(sizes) == 4 and max(sizes.values()) - min(sizes.values()) <= 3


def test_what_cannot_be_folded_is_refused():
    with pytest.raises(InputError, match="there are 1"):
        fold_of_each([Entry("a", "x"), Entry("b")], {}, 2, 0)
    for options in {"folds": 3}, {"fold": 0}, {"folds": 3, "fold": 3}, {"folds": 1, "fold": 0}:
        with pytest.raises(InputError, match="counted from 0"):
            VideoFolder(".", **options)


def test_a_study_scores_each_person_once_and_averages_the_folds(tmp_path, monkeypatch):
    skip_rendering(monkeypatch)
    rng, lines = np.random.default_rng(0), ["path,label,subject"]
    for number in range(9):
        write_video(tmp_path / f"{number}.mp4", rng.integers(256, size=(6, 16, 16, 3), dtype=np.uint8))
        lines.append(f"{number}.mp4,{'ab'[number % 2]},person{number // 3 + number // 8}")
    (tmp_path / "list.csv").write_text("\n".join(lines))
    data = {"my mice": f"--data VideoFolder --data.root {tmp_path / 'list.csv'} --data.frames 2"}
    rows = {
        "Mine": {"pretrain_on": "my mice", "pretrain": "--model SimSiam --model.hidden_dim 4 --model.projection_dim 4"}
    }
    study = write_yaml(tmp_path / "s.yaml", TINY | {"folds": 2, "data": data, "finetune_on": "my mice", "rows": rows})
    main(["study", study, "--out", str(tmp_path)])

    tests = sorted(tmp_path.glob("runs/*-test-*"))
    scored = [
        [row["path"] for row in csv.DictReader((each / "predictions.csv").read_text().splitlines())] for each in tests
    ]
    assert sorted(sum(scored, [])) == sorted(map(str, tmp_path.glob("*.mp4")))  # noqa: RUF017
    scores = [json.loads((each / "results.json").read_text()) for each in tests]
    assert [each["seen_videos"] for each in scores] == [0, 0]
    table = tmp_path / "s/report/tables/results_classification_on_my_mice_2_folds.csv"
    (row,) = csv.DictReader(table.read_text().splitlines())
    assert (row["Method"], row["Runs"]) == ("Mine", "2")
    assert float(row["Top-1"]) == pytest.approx(np.mean([100 * each["top1"] for each in scores]), abs=0.06)
    page = (tmp_path / "s/report/index.html").read_text()
    assert "on 9 videos" in page and "chance, one in 2" in page and "the worst mistakes of Mine" in page


def test_pretraining_and_fine_tuning_leave_the_same_fold_out(tmp_path):
    for number in range(24):
        write(tmp_path / f"mouse {number % 2}" / "abcdef"[number // 4] / f"{number}.bin", random_events(50, number))
    scored = []
    for labelled in False, True:
        (data := EventFolder(tmp_path, folds=2, fold=0)).request = ClipRequest(labelled=labelled)
        scored.append(data.catalogue().splits["test"])
    assert scored[0] == scored[1] and len(scored[0]) == 12
