import subprocess
import sys
from dataclasses import fields, replace

import numpy as np
import pandas as pd
import pytest
import xarray as xr

from hafvf_pymc import InputError, Trials, read_trials


@pytest.fixture
def trials():
    table = pd.DataFrame(
        {
            "subject": ["a/é", "<b>", "007", "a/é", "<b>", "007"],
            "block": [1, 1, 1, 2, 1, 2],
            "choice": ["L", "R", None, "L", "R", "L"],
            "state": ["x", "y", None, "x", "y", "x"],
            "second_choice": [1, 2, None, 2, None, 1],
            "outcome": [1, 0, None, 1, None, 0.5],
            "rt": [0.5, 0.6, None, 0.7, 0.8, 0.9],
            "mg/kg 量": pd.Categorical(list("bbbaaa"), categories=["b", "a"], ordered=True),
            "when": pd.date_range("2020-01-01", periods=6, tz="UTC"),
            "mixed": [1, "x", None, [2], 2.5, True],
        }
    )
    return read_trials(table, reset="block")


def assert_same(a, b):
    for field in fields(Trials):
        x, y = getattr(a, field.name), getattr(b, field.name)
        if isinstance(x, pd.DataFrame):
            pd.testing.assert_frame_equal(x, y)
        elif isinstance(x, np.ndarray):
            np.testing.assert_array_equal(x, y, strict=True)
        else:
            assert x == y


def test_select_renumbers_and_keeps_all_options(trials):
    some = trials.select(["007", "<b>"])
    assert some.subjects == ("<b>", "007")
    assert some.options == trials.options
    assert some.subject.tolist() == [0, 0, 1, 1]
    assert some.episode.tolist() == [0, 0, 1, 2]
    assert some.table.index.tolist() == [1, 4, 2, 5]
    assert some.second_choice.tolist() == [5, -1, -1, 2]
    assert_same(trials.select(1), trials.select("a/é"))
    assert_same(trials.select(99), trials)


@pytest.mark.parametrize("subjects", [0, -1, [], ["7"], 1.5])
def test_select_refuses(trials, subjects):
    with pytest.raises(InputError, match="subject"):
        trials.select(subjects)


def test_descriptions(trials):
    text = " ".join(trials.describe().split())
    for fact in ("Subjects: 3", "Trials: 6", "Options: 6", "Missed trials: 2", "Episodes: 5"):
        assert fact in text
    assert "reset = 'block' rt = 'rt' (auto-detected)" in text
    assert repr(trials) == "<Trials: 3 subjects, 6 trials, 6 options>"
    assert "<b>" not in trials._repr_html_()
    assert "&lt;b&gt;" in trials._repr_html_()


@pytest.mark.parametrize("plain", [False, True])
def test_netcdf_round_trip(trials, tmp_path, plain):
    if plain:
        trials = read_trials(pd.DataFrame({"outcome": [1, 2], "report": [1, None], "rt": "?!"}))
    path = tmp_path / "fit.nc"
    xr.DataTree.from_dict({"trials": trials.to_datatree()}).to_netcdf(path, engine="h5netcdf")
    assert_same(Trials.from_datatree(xr.load_datatree(path, engine="h5netcdf")["trials"]), trials)


def test_foreign_and_newer_trees(trials):
    with pytest.raises(InputError, match="damaged"):
        Trials.from_datatree(xr.DataTree())
    tree = trials.to_datatree()
    tree.attrs["trials_format"] += 1
    with pytest.raises(InputError, match="newer"):
        Trials.from_datatree(tree)


def test_replace_shares_the_table(trials):
    assert replace(trials, choice=trials.choice[::-1]).table is trials.table


def test_reading_does_not_import_pymc():
    modules = "hafvf_pymc.datasets, hafvf_pymc.tables.files.export"
    code = f"import sys, {modules}; sys.exit(bool({{'pymc', 'pytensor'}} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
