"""The self-prediction paper's studies, shrunk. Table 1 has 80 rows, so each network and neuron runs in one of eight."""

import pytest

from prednext_lightning.cli import main
from prednext_lightning.commands.arguments import CONFIGS
from prednext_lightning.report import paper
from prednext_lightning.report.runs import read_runs
from prednext_lightning.study.file import Study
from tests.images import write_cifar, write_images
from tests.study.toy_data import write_yaml

TINY = {
    "seeds": [0],
    "options": "--config cpu --trainer.enable_progress_bar false --trainer.monitors false",
    "finetune": "--model.backbone.width 1 --data.num_workers 0 --data.batch_size 6 --trainer.max_epochs 1",
    "control": "--model.random_steps 4 --model.batch_size 4 --model.evaluation_episodes 1 --trainer.max_steps 2",
}
SHRUNK = ("width", "size", "batch_size", "videos", "epochs", "steps", "random_steps", "evaluation_episodes")
# Each picked row with the figure that the paper prints for it.
FIGURES = {
    1: {
        "CIFAR10Net IF T=4": 94.33,
        "CIFAR10Net S-LIF T=8": 94.85,
        "SEW ResNet-18 S-IF T=4": 94.20,
        "SEW ResNet-18 CLIF T=8": 95.31,
        "SEW ResNet-34 PLIF T=8": 93.49,
        "Spiking ResNet-18 S-CLIF T=4": 95.29,
        "Spiking ResNet-34 LIF T=8": 87.71,
        "Spiking ResNet-34 S-PLIF T=4": 93.48,
    },
    2: {"ImageNet-100 SEW ResNet-34 S-LIF": 69.06, "ImageNet-1k SEW ResNet-18 PLIF": 64.25},
    3: {"IF": 71.74, "S-PLIF detached": 83.03, "S-CLIF": 82.32},
    4: {"ANN": 3349, "Vanilla PLIF": 3414, "Vanilla S-PLIF": 3462, "Proxy PLIF": 3384, "Proxy S-PLIF": 3380},
}


@pytest.mark.parametrize("number", FIGURES)
def test_a_row_runs_and_is_nearest_to_its_own_figure_of_the_paper(number, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    name, options = f"self_prediction_table{number}", ["--root.cifar10", str(write_cifar(tmp_path, monkeypatch))]
    if number == 2:
        (tmp_path / "imagenet100.txt").write_text("a\nc\n")
        root = write_images(tmp_path / "imagenet", [("train", 3), ("val", 1)], "abc", (40, 48))
        options = [f"--root.imagenet100={root}", f"--root.imagenet1k={root}", "--options", "--data.size 32"]
    if number == 4:
        pytest.importorskip("mujoco")
        options = ["--without", "ant,halfcheetah,walker2d"]
    rows = ["--rows", ",".join(FIGURES[number]), "--report", "false"]
    main(["study", name, write_yaml(tmp_path / "tiny.yaml", TINY), *options, *rows])

    runs = read_runs([tmp_path / f"studies/{name}-tiny"])[number != 4]
    nearest = {run.name: paper.nearest(run.steps) for run in runs}
    found = {name: figure.scores.get("return") or 100 * figure.scores["best_top1"] for name, figure in nearest.items()}
    assert found == pytest.approx(FIGURES[number])
    assert all(reason.split()[0].rpartition(".")[2] in SHRUNK for run in runs for reason in paper.departures(run.steps))


@pytest.mark.parametrize(("number", "count"), [(1, 80), (2, 6), (3, 12), (4, 20)])
def test_a_study_has_a_different_command_for_each_figure_of_its_table(number, count):
    grid = Study.read(CONFIGS / f"study/self_prediction_table{number}.yaml")
    keys = ["options", "network", "control"]
    commands = {tuple(grid.words(row, data, keys)) for row in grid.rows for data in row.finetune_on + row.control_on}
    figures = [each for each in paper.all_published() if each.source.startswith(f"Table {number} of Huang")]
    assert len(commands) == len(figures) == count
