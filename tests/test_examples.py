"""The notebooks and the examples in the docs, at reduced size.

Compiling each of their models would take longer than all other tests together. So the notebook
on fitting samples for real, briefly, and elsewhere 100 draws from the prior stand in for NUTS.
"""

import re
import shlex
import shutil
from pathlib import Path

import nbformat
import numpy as np
import pytest
from nbclient import NotebookClient

import hafvf_pymc as hv
from hafvf_pymc.cli import build_parser

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
NOTEBOOKS = sorted(ROOT.glob("notebooks/*.ipynb"))
# What an example prints once a name in it has lost its meaning.
EMPTY = re.compile(r"^(None|nan|\[\])$|Empty DataFrame|Series\(\[\]| at 0x|<bound method", re.M)

STAND_IN = f"""
import sys
sys.path.insert(0, {str(ROOT / "tests")!r})
import helpers, hafvf_pymc.inference.run, hafvf_pymc.recovery.batch
hafvf_pymc.inference.run._draws = helpers.fit_without_sampling
hafvf_pymc.recovery.batch.available_cores = lambda: 1
"""
BRIEF = {
    "2": """
import hafvf_pymc as hv
full = hv.Model.fit
hv.Model.fit = lambda model, **given: full(model, **given | {"draws": 10, "tune": 60, "chains": 2})
""",
    "7": """
import functools, pymc, pytensor
pytensor.config.mode = "FAST_COMPILE"
full = functools.partial(pymc.sample, 4, tune=0, chains=2, cores=1, nuts={"max_treedepth": 1})
pymc.sample = lambda *_, **__: full(nuts_sampler="pymc", progressbar=False)
""",
}


def examples(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(encoding="utf-8"), re.M | re.S)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("page", list(filter(examples, PAGES)), ids=lambda page: page.name)
def test_the_examples_run_and_show_results(page, tmp_path, monkeypatch, capsys, no_sampling):
    monkeypatch.setattr("hafvf_pymc.recovery.batch.available_cores", lambda: 1)
    monkeypatch.chdir(tmp_path)
    for folder in ("data", "models"):
        shutil.copytree(ROOT / folder, folder)
    scope = {"__name__": "__main__"}
    for example in examples(page):
        exec(compile(example, page.name, "exec"), scope)
        if "print(" in example:
            printed = capsys.readouterr().out
            assert printed.strip() and not EMPTY.search(printed), f"{example}\n{printed}"
    fits = [each for each in scope.values() if isinstance(each, hv.Fit)]
    assert all(np.isfinite(fit.summary().iloc[:, 0]).all() for fit in fits)
    written = {path for path in tmp_path.rglob("*") if path.is_file()}
    assert all(path.stat().st_size for path in written)


def test_the_commands_in_the_docs_have_real_flags():
    text = "\n".join(page.read_text(encoding="utf-8") for page in [*PAGES, ROOT / "data/README.md"])
    commands = re.findall(r"^ *hafvf (.*)", text.replace("\\\n", " "), re.M)
    assert len(commands) > 8
    for command in commands:
        assert callable(build_parser().parse_args(shlex.split(command, comments=True)).run)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!http)([^)#]+)[^)]*\)", page.read_text(encoding="utf-8"))
    assert [link for link in links if not (page.parent / link).exists()] == []


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_the_notebook_has_its_figures_and_makes_them_again(path):
    def figures():
        outputs = (output for cell in notebook.cells for output in cell.get("outputs", ()))
        return sum("image/png" in output.get("data", {}) for output in outputs)

    notebook = nbformat.read(path, 4)
    committed = figures()
    notebook.cells.insert(0, nbformat.v4.new_code_cell(BRIEF.get(path.name[0], STAND_IN)))
    NotebookClient(notebook, timeout=900, resources={"metadata": {"path": path.parent}}).execute()
    assert figures() == committed > 0
