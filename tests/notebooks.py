"""Runs the notebooks. CI does this after the tests: `pytest tests/notebooks.py`."""

import nbformat
import pytest
from fits import ROOT
from nbclient import NotebookClient


@pytest.mark.parametrize(
    "path", sorted((ROOT / "notebooks").glob("*.ipynb")), ids=lambda path: path.stem
)
def test_it_runs_and_displays_richly_without_noise(path, tmp_path):
    notebook = nbformat.read(path, as_version=4)
    NotebookClient(notebook, timeout=300, resources={"metadata": {"path": tmp_path}}).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert [output.text for output in outputs if output.get("name") == "stderr"] == []
    assert {"text/html", "image/png"} <= {
        kind for output in outputs for kind in output.get("data", {})
    }
