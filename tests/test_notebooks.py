"""The notebooks run from top to bottom, without a warning."""

import importlib.metadata
import importlib.util
import re
import subprocess
from pathlib import Path

import nbclient
import nbformat

FOLDER = Path(__file__).parents[1] / "notebooks"


def run(name):
    """The notebook's outputs as text, and how many pictures it drew, with this checkout."""
    notebook = nbformat.read(FOLDER / name, as_version=4)
    nbclient.execute(notebook, cwd=str(FOLDER.parent), timeout=120)
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    text = "\n".join(o.get("text") or o.get("data", {}).get("text/plain", "") for o in outputs)
    assert "Warning" not in text
    return text, sum("image/png" in output.get("data", {}) for output in outputs)


def test_ice_cream_goes_from_a_failed_check_to_an_adequate_fit():
    text, n_pictures = run("ice_cream.ipynb")
    assert text.index("temperature² is missing") < text.index("fitted rows: all pass")
    assert n_pictures == 6


def test_first_cells_install_only_what_is_missing_and_pin_the_rest(monkeypatch):
    calls = []
    monkeypatch.setattr(subprocess, "check_call", lambda c: calls.append(Path(c[-2]).read_text()))
    cells = [nbformat.read(path, as_version=4).cells for path in FOLDER.glob("*.ipynb")]
    (source,) = {next(c.source for c in each if c.cell_type == "code") for each in cells}
    exec(source, {})
    assert not calls
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    exec(source, {})
    assert f"jax=={importlib.metadata.version('jax')}" in calls[0].split()


def test_many_baselines_choose_windows_that_cover_the_slope():
    text, n_pictures = run("many_baselines.ipynb")
    fixed, chosen = map(int, re.findall(r"windows: (\d+)%", text))
    assert fixed < 50 < 75 < chosen
    assert n_pictures == 3
