"""`prednext report`: one page of tables and figures, from run folders alone."""

import logging
from pathlib import Path

from prednext_lightning.report.build import write_report

log = logging.getLogger(__name__)


def report(runs: list[Path], out: Path = Path("report"), title: str | None = None, umap: bool = True) -> Path:
    """Write one HTML page of results, curves and examples, with its figures and tables also as files.

    Args:
        runs: Folders of runs or of studies, or folders that hold them. Runs that differ only in seed are averaged.
        out: The report's folder. An earlier report in it is replaced.
        title: The page's heading. Unset, it is the name of the folder if only one is given.
        umap: Draw features with UMAP if umap-learn is installed, which is slow to start. Otherwise it is PCA.

    Returns:
        The page's path.
    """
    folders = [Path(run).expanduser() for run in runs]
    title = title or (folders[0].resolve().name if len(folders) == 1 else "Report")
    page = write_report(folders, Path(out).expanduser(), title, umap)
    log.info("Wrote %s", page)
    return page
