"""Writing a report's folder: `index.html`, `figures/` and `tables/`."""

import itertools
import json
import re
from collections.abc import Sequence
from pathlib import Path

import matplotlib.style

from prednext_lightning.errors import InputError
from prednext_lightning.files import replacing, write_csv
from prednext_lightning.report import page, tables
from prednext_lightning.report.lettering import make_legible
from prednext_lightning.report.manifest import read_versioned
from prednext_lightning.report.parts import STYLE, Picture, Table
from prednext_lightning.report.runs import read_runs
from prednext_lightning.report.sections import sections

FORMAT_VERSION = 1
PAGE = "index.html"
_CONTENTS = "report.json"  # what the last report here wrote, which the next may replace


def write_report(paths: Sequence[Path], out: Path, title: str, umap: bool) -> Path:
    """Report on the runs under `paths`, and return the page's path."""
    trainings, evaluations = read_runs(paths)
    folder = _Folder(out)
    with matplotlib.style.context(["default", STYLE]):
        pieces = {
            heading: [folder.add(part) for part in parts]
            for heading, parts in sections(trainings, evaluations, umap).items()
        }
    summary = f"Trainings: {len({run.folder for run in trainings})}. Tests: {len(evaluations)}."
    with replacing(folder.claim(PAGE)) as file:
        html = page.page(title, summary, {heading: each for heading, each in pieces.items() if each})
        file.write(html.encode(errors="replace"))
    folder.finish()
    return out / PAGE


class _Folder:
    """Replaces an earlier report's files, and no others."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.written: list[str] = []
        self.earlier: list[str] = []
        if (path / _CONTENTS).exists():
            self.earlier = read_versioned(path / _CONTENTS, FORMAT_VERSION)["files"]
        elif taken := [name for name in (PAGE, "figures", "tables") if (path / name).exists()]:
            raise InputError(f"{path / taken[0]} is not part of an earlier report. Give another --out.")
        self._list(self.earlier)

    def claim(self, name: str) -> Path:
        self.written.append(name)
        return self.path / name

    def add(self, part: Table | Picture) -> page.Markup:
        """Write a part's files, and return its piece of the page."""
        if isinstance(part, Picture):
            name = self._unused("figures", part.name)
            part.caption += make_legible(part.figure)
            with replacing(png := self.claim(f"figures/{name}.png")) as file:
                part.figure.savefig(file, format="png", dpi=170)
            part.figure.set_layout_engine("none")  # Laying it out is half the time, and once is enough.
            with replacing(self.claim(f"figures/{name}.pdf")) as file:
                part.figure.savefig(file, format="pdf", dpi=170, metadata={"CreationDate": None})
            return page.picture(part, name, png.read_bytes())
        name = self._unused("tables", part.name)
        files = {suffix: self.claim(f"tables/{name}.{suffix}") for suffix in ("csv", "tex")}
        write_csv(files["csv"], tables.csv_rows(part))
        with replacing(files["tex"]) as file:
            file.write(tables.latex(part).encode(errors="replace"))
        return page.table(part, name, {suffix: path.read_bytes() for suffix, path in files.items()})

    def finish(self) -> None:
        """Remove what only the earlier report had, so that no stale table passes for a current one."""
        for path in [*self.path.glob("figures/*"), *self.path.glob("tables/*")]:
            name = path.relative_to(self.path).as_posix()
            if name in self.earlier and name not in self.written:
                path.unlink()
        self._list(self.written)

    def _unused(self, folder: str, name: str) -> str:
        stem = "_".join(re.findall(r"[a-z0-9]+", name.lower()))[:100]
        stems = itertools.chain([stem], (f"{stem}_{number}" for number in itertools.count(2)))
        return next(each for each in stems if not any(file.startswith(f"{folder}/{each}.") for file in self.written))

    def _list(self, names: list[str]) -> None:
        with replacing(self.path / _CONTENTS) as file:
            file.write(json.dumps({"format_version": FORMAT_VERSION, "files": names}, indent=2).encode())
