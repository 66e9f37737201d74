"""`prednext demo`: the whole job on generated videos, through the commands that a user would type."""

import shlex
from pathlib import Path
from typing import Any

from prednext_lightning.commands.report import report
from prednext_lightning.commands.run import run
from prednext_lightning.data.synthetic import write_shapes
from prednext_lightning.errors import InputError
from prednext_lightning.formats.run_files import LAST
from prednext_lightning.running import folder as folders


def demo(out: Path | None = None, seed: int = 0, epochs: int = 16, videos: int = 64) -> dict[str, dict[str, Any]]:
    """Pretrain, retrieve and fine-tune on generated videos, print the scores and write a report.

    Args:
        out: A new or empty folder for the videos and the runs. Unset, it is a new one under `runs/`.
        seed: Draws the videos and the starting weights.
        epochs: Epochs of pretraining.
        videos: Training videos of each class. There are half as many test videos.

    Returns:
        The results of each row of the table.
    """
    if epochs < 1 or videos < 2 or seed < 0:
        raise InputError(f"Need epochs >= 1, videos >= 2 and seed >= 0: got {epochs}, {videos} and {seed}.")
    out = out or folders.default_folder("demo")
    if out.exists() and any(out.iterdir()):
        raise InputError(f"{out} is not empty, and the demo overwrites nothing. Give another --out.")
    write_shapes(out / "videos", train=videos, test=videos // 2, seed=seed)

    def prednext(title: str, command: str, name: str, *options: str) -> dict[str, Any]:
        args = [command, *options, "--config", "shapes", "--data.root", str(out / "videos")]
        args += ["--trainer.devices", "1"]  # More would start the whole demo again on each rank.
        args += ["--seed_everything", str(seed), "--trainer.default_root_dir", str(out / name)]
        print(f"\n== {title}\n$ prednext {shlex.join(args)}", flush=True)
        return run(args).model.results

    def last(name: str) -> str:
        return str(out / name / LAST)

    pretrain = ["--config", "demo_pretrain"]
    retrieve = ["--model", "Retrieval", "--model.clips", "2", "--model.pretrained"]
    rows = {}
    # At a learning rate of 0 BatchNorm alone learns its statistics. Without them the baseline would be unfairly poor.
    prednext("Starting weights", "fit", "untrained", *pretrain, "--model.lr", "0", "--trainer.max_steps", "36")
    rows["Untrained"] = prednext("Retrieval before", "test", "untrained", *retrieve, last("untrained"))
    prednext("Pretraining, with no labels", "fit", "pretrained", *pretrain, "--trainer.max_epochs", str(epochs))
    rows["Pretrained"] = prednext("Retrieval after", "test", "pretrained", *retrieve, last("pretrained"))
    prednext("Fine-tuning", "fit", "finetuned", "--config", "demo_finetune", "--model.pretrained", last("pretrained"))
    rows["Fine-tuned"] = prednext("Test", "test", "finetuned", "--ckpt_path", last("finetuned"))
    runs = [out / name for name in ("untrained", "pretrained", "finetuned")]
    page = report(runs, out / "report", "PredNext on generated videos", umap=False)
    print(f"\n{_table(rows)}\n\nCurves, features and retrieved videos: {page}")
    return rows


def _table(rows: dict[str, dict[str, Any]]) -> str:
    columns = {"recall@1": "R@1", "recall@5": "R@5", "top1": "top-1"}
    caption = f"{rows['Pretrained']['videos']} unseen videos"
    lines = [f"{caption:<20}" + "".join(f"{title:>8}" for title in columns.values())]
    for name, results in rows.items():
        cells = (f"{results[key]:.1%}" if key in results else "-" for key in columns)
        lines.append(f"{name:<20}" + "".join(f"{cell:>8}" for cell in cells))
    return "\n".join(lines)
