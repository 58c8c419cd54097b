"""The examples in the docstrings, each run in a folder of its own.

They all start with `hv`, `np`, `pd`, and a small `trials`, `model` and `fit`, which is also saved
as "fit.nc". Draws from the prior stand in for the sampler, so an example cannot show an estimate.
"""

import doctest
import importlib
import inspect
import re
import shutil
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import fit_without_sampling

import hafvf_pymc as hv
from hafvf_pymc import report

ROOT = Path(__file__).parents[1]
FLAGS = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE

pytestmark = [
    pytest.mark.xdist_group("docstrings"),
    pytest.mark.filterwarnings("ignore::UserWarning"),
]


def docstrings_with_examples():
    for path in sorted(ROOT.glob("hafvf_pymc/**/*.py")):
        if ">>>" in path.read_text(encoding="utf-8"):
            name = ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")
            found = doctest.DocTestFinder().find(importlib.import_module(name), globs={})
            yield from (docstring for docstring in found if docstring.examples)


def public_names(module):
    for name in module.__all__:
        if inspect.ismodule(member := getattr(module, name)):
            yield from public_names(member)
        elif callable(member):
            yield f"{module.__name__}.{name}", member


def test_every_public_name_has_an_example():
    public = dict([*public_names(hv), *public_names(report)])
    assert {"hafvf_pymc.Model", "hafvf_pymc.plots.estimates"} <= set(public)
    assert [name for name, each in public.items() if ">>>" not in (each.__doc__ or "")] == []


def test_all_docstrings_have_one_style():
    """numpydoc underlines its headings, where Google's style ends them with a colon."""
    heading = re.compile(r"^ *(Args|Attributes|Examples?|Raises|Returns):$", re.M)
    sources = ROOT.glob("hafvf_pymc/**/*.py")
    assert [path.name for path in sources if heading.search(path.read_text("utf-8"))] == []


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("examples")
    for name in ("data", "models"):
        shutil.copytree(ROOT / name, folder / name)
    trials = hv.read_trials(ROOT / "data/reversal.csv", where={"trial": range(1, 41)}).select(4)
    with pytest.MonkeyPatch.context() as patch, warnings.catch_warnings(action="ignore"):
        patch.setattr("hafvf_pymc.inference.run._draws", fit_without_sampling)
        hv.Model(trials).fit(random_seed=1, progressbar=False).save(folder / "fit.nc")
    return folder


@pytest.mark.parametrize("docstring", list(docstrings_with_examples()), ids=lambda each: each.name)
def test_the_example_shows_what_happens(docstring, folder, tmp_path, monkeypatch, no_sampling):
    monkeypatch.setattr("hafvf_pymc.recovery.batch.available_cores", lambda: 1)
    monkeypatch.chdir(shutil.copytree(folder, tmp_path / "work"))
    docstring.globs = {"hv": hv, "np": np, "pd": pd, "__name__": "__main__"}
    # Loaded anew, since an example may change them, but only for those that use them.
    if any(re.search(r"\b(trials|model|fit)\b", each.source) for each in docstring.examples):
        fit = hv.load("fit.nc")
        docstring.globs |= {"trials": fit.model.trials, "model": fit.model, "fit": fit}
    lines = []
    result = doctest.DocTestRunner(optionflags=FLAGS).run(docstring, out=lines.append)
    assert not result.failed, "".join(lines)
