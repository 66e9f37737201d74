"""`prednext check`: what a data set holds, what is wrong with it, and how its clips look to the network."""

import json
from pathlib import Path
from typing import Any

import prednext_lightning.data
from prednext_lightning.data.picture import draw_clips
from prednext_lightning.data.recordings import RecordingDataModule
from prednext_lightning.data.survey import SplitSurvey, Survey, survey
from prednext_lightning.errors import first_names, printable
from prednext_lightning.files import replacing

FORMAT_VERSION = 1
_LINES_SHOWN = 10
# The parser finds a class by its bare name once it is imported.
_DATA_SETS = [getattr(prednext_lightning.data, name) for name in prednext_lightning.data.__all__]


def check(data: RecordingDataModule, out: Path = Path("runs/check")) -> dict[str, Any]:
    """Count a data set's videos or event recordings, name its bad files and draw sampled clips.

    Args:
        data: The data set, with the options that training will use.
        out: The folder for check.json, which lists every finding, and for the picture clips.png.

    Returns:
        What check.json holds.
    """
    found, plural = survey(data), data.medium.plural
    settings = found.description | data.clip
    lines = [", ".join(f"{name}: {value}" for name, value in settings.items() if value is not None), ""]
    lines += _class_table(found)
    for name, split in found.splits.items():
        lines += ["", *_split_lines(name, split, data)]
    if len(found.splits) > 1:
        lines += ["", *_listing(f"{len(found.leaks)} scored {plural} are also training {plural}", found.leaks)]
    if found.groups:
        sources = [(first, f"with {first_names([Path(x).name for x in others])}") for first, *others in found.groups]
        lines += ["", *_listing(f"{len(sources)} sources have several {plural}, which stay on one side", sources)]

    record = {"format_version": FORMAT_VERSION, "clip": data.clip, **found.as_plain()}
    out = Path(out)
    with replacing(out / "check.json") as file:
        file.write(json.dumps(record, indent=2).encode())
    lines += ["", f"All findings: {out / 'check.json'}"]
    if table := next(filter(None, found.tables.values()), None):
        with replacing(out / "clips.png") as file:
            draw_clips(data, table, found.classes).save(file, "png")
        lines.append(f"Sampled clips: {out / 'clips.png'}")
    print(printable("\n".join(lines)))
    return record


def _class_table(found: Survey) -> list[str]:
    splits = found.splits.values()
    rows = [["class", *found.splits]]
    names = dict.fromkeys([*found.classes, *(name for split in splits for name in split.per_class)])
    rows += [[name or "(no label)", *(str(split.per_class.get(name, 0)) for split in splits)] for name in names]
    rows.append(["usable", *(str(split.usable) for split in splits)])
    width = max(len(row[0]) for row in rows)
    return [row[0].ljust(width) + "".join(cell.rjust(9) for cell in row[1:]) for row in rows]


def _split_lines(name: str, split: SplitSurvey, data: RecordingDataModule) -> list[str]:
    lines = _listing(
        f"{name}: {len(split.bad)} of {split.listed} listed {data.medium.plural} are missing or unreadable", split.bad
    )
    if split.refusal:
        lines.append(f"{name}: a run would stop here. {split.refusal}")
    lines += _listing(f"{name}: {len(split.short)} are shorter than one clip, and {data.short_ones}", split.short)
    if name == "train" and split.usable:
        share = f"{split.without_next_clip} ({split.without_next_clip / split.usable:.1%})"
        lines.append(f"{name}: {share} are too short for a separate next clip, so theirs overlaps")
    return lines


def _listing(title: str, files: list[tuple[str, str]]) -> list[str]:
    more = [f"  and {len(files) - _LINES_SHOWN} more"] if len(files) > _LINES_SHOWN else []
    return [title, *(f"  {path}: {reason}" for path, reason in files[:_LINES_SHOWN]), *more]
