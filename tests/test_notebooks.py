from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

NOTEBOOKS = Path(__file__).parent.parent / "notebooks"


@pytest.mark.parametrize(
    ("name", "shown"),
    [
        ("self_prediction_neuron", "image/png"),
        ("quick_start", "rank  similarity"),
        pytest.param("temporal_consistency", "image/png", marks=pytest.mark.weekly),
        ("your_own_parts", "SaturatingLIF"),
    ],
)
def test_a_notebook_runs_to_its_result(name, shown, tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    notebook = nbformat.read(NOTEBOOKS / f"{name}.ipynb", as_version=4)
    for cell in notebook.cells:  # The demo's test shows that this training learns.
        cell.source = cell.source.replace("max_epochs=20", "max_epochs=2").replace(
            "train=32, test=16", "train=6, test=2"
        )
    NotebookClient(notebook, timeout=900, resources={"metadata": {"path": tmp_path}}).execute()
    assert shown in str([cell.get("outputs") for cell in notebook.cells])
