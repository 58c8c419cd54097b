"""The manual's recipes, and what is said of the same files without them."""

import re
import shlex
import warnings
from pathlib import Path

import numpy as np
import pytest

import hafvf_pymc as hv
from hafvf_pymc.cli import main

pytestmark = pytest.mark.filterwarnings("error::hafvf_pymc.errors.DataWarning")

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs/recipes.md").read_text(encoding="utf-8")
# Subjects, missed trials, and the first two choices and outcomes with the first time.
EXPECTED = {
    "jsPsych": (("a", "b"), 0, ["f", "j"], [0, 1], 0.5),
    "Gorilla": (("1234567", "1234568"), 0, ["left.png", "right.png"], [0, 0], 0.6003),
    "PsychoPy": (("p01", "p02"), 2, ["left", "right"], [1, 1], 0.6),
    "E-Prime": (("1", "2"), 2, ["2", "2"], [0, 1], 0.5),
    "BIDS": (("sub-01", "sub-02"), 4, ["right", "left"], [0, 1], 0.6),
}


@pytest.fixture(autouse=True)
def in_the_project(monkeypatch):
    monkeypatch.chdir(ROOT)


@pytest.mark.parametrize("program", EXPECTED)
def test_the_recipe_gives_the_real_trials(program, capsys):
    code, command = re.findall(r"```\w+\n(.*?)```", PAGE.split(f"## {program}\n")[1], re.S)[:2]
    names = {"hv": hv}
    exec(code, names)
    trials = names["trials"]
    subjects, missed, choices, outcomes, rt = EXPECTED[program]
    assert trials.subjects == subjects
    assert np.bincount(trials.subject).tolist() == [20, 20]
    assert (trials.choice < 0).sum() == missed
    assert [trials.options[i] for i in trials.choice[:2]] == choices
    assert np.nansum(trials.outcomes[:2], axis=1).tolist() == outcomes
    assert trials.rt[0] == pytest.approx(rt)
    assert main(shlex.split(command.replace("\\\n", " "))[1:]) == 0
    assert capsys.readouterr() == (trials.describe() + "\n", "")


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        ("jspsych.csv", "--where task=choice"),
        ("gorilla.csv", '--where "Screen Name=choice"'),
        ("psychopy --choice key_resp.keys --outcome reward", '--where "trials.thisN=not empty"'),
        ("eprime.txt --choice Stim.RESP --outcome Reward", "--where Running=MainList"),
    ],
)
def test_unaided_the_column_to_select_by_is_named(arguments, advice, capsys):
    warnings.simplefilter("always")
    main(["check", *f"data/exports/{arguments}".split()])
    assert advice in capsys.readouterr().err


def test_an_analysis_file_and_flags_say_the_same(tmp_path, capsys):
    log, people, analysis = tmp_path / "log.csv", tmp_path / "people.csv", tmp_path / "a.toml"
    log.write_text("a,1,pick,f,\na,1,pay,,5\na,2,pick,j,\na,2,pay,,7\na,4,pick,j,\na,4,pay,,9\n")
    people.write_text("subject,age\na,30\n")
    analysis.write_text(
        f"""[columns]
        column_names = ["subject", "trial", "row.kind", "choice", "outcome"]
        where = {{ row.kind = "pick", trial = "not empty" }}
        later_rows = {{ outcome = {{ "row.kind" = "pay" }} }}
        participants = '{people}'
        gaps = "missed"
        """
    )
    trials = hv.Analysis.from_toml(analysis).trials(log)
    assert trials.choice.tolist() == [0, 1, -1, 1]
    assert np.nansum(trials.outcomes, axis=1).tolist() == [5, 7, 0, 9]
    assert trials.table["age"].tolist() == [30] * 4
    flags = """--column-names subject,trial,row.kind,choice,outcome --gaps missed
        --where row.kind=pick --where "trial=not empty" --later-rows outcome:row.kind=pay"""
    assert main(["check", str(log), "--participants", str(people), *shlex.split(flags)]) == 0
    assert capsys.readouterr() == (trials.describe() + "\n", "")
