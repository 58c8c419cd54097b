"""Names of files, tables of participants, and other programs' formats. All inputs are made up."""

import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pyreadstat
import pytest
import rdata
import scipy.io

from hafvf_pymc import DataWarning, InputError, read_trials

pytestmark = pytest.mark.filterwarnings("error::hafvf_pymc.errors.DataWarning")

TABLE = pd.DataFrame(
    {"subject": ["007", "007", "7"], "choice": [1.0, np.nan, 2.0], "outcome": [1.0, np.nan, 0.0]}
).astype({"subject": object})


def seen(trials):
    return np.nansum(trials.outcomes, axis=1).tolist()


@pytest.fixture
def write(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def write(*names, text="choice,outcome\nA,{}\n"):
        for number, name in enumerate(names, start=1):
            Path(name).parent.mkdir(parents=True, exist_ok=True)
            Path(name).write_text(text.replace("{}", str(number)))

    return write


def test_fields_in_names_become_columns(write):
    write("my_study_007_rl.csv", "my_study_7_rl.csv")
    write("my_study_7_survey.csv", text="item,answer\nx,y\n")
    trials = read_trials("*_{subject}_{task}.csv", where={"task": "rl"})
    assert trials.subjects == ("007", "7")
    assert trials.table["task"].tolist() == ["rl", "rl"]
    with pytest.raises(InputError, match="as 'my', 'study_007_rl' and as 'my_study_007', 'rl'"):
        read_trials("{subject}_{task}.csv")


def test_a_subjects_files_are_joined_in_order(write):
    write("a/a_run10.csv", "a/a_run2.csv", "b/b_run1.csv")
    assert seen(read_trials("{subject}/{subject}_run{run}.csv")) == [2, 1, 3]
    with pytest.warns(DataWarning, match="'a_run2', 'a_run10' were read as different subjects"):
        read_trials("*/*.csv")
    write("c_pre.csv", "c_post.csv")
    with pytest.warns(DataWarning, match="in the order 'c_post', 'c_pre'"):
        read_trials("{subject}_{when}.csv")
    assert read_trials("{subject}_{when}.csv", reset="when").episode.tolist() == [0, 1]


def test_one_file_per_group(write):
    write("controls.csv", "patients.csv", text="subject,choice,outcome\n1,A,{}\n")
    with pytest.warns(DataWarning, match=r"subject=\['file', 'subject'\]"):
        assert read_trials(".").table["file"].tolist() == ["controls", "patients"]
    trials = read_trials("{group}.csv", subject=["group", "subject"])
    assert trials.subjects == ("controls/1", "patients/1")
    with pytest.raises(InputError, match="'1' is not the 'controls' in the file's name"):
        read_trials("{subject}.csv")


@pytest.mark.parametrize("pattern", ["", "**/*_events.tsv"])
def test_bids_runs_in_order_with_ages(pattern):
    trials = read_trials(Path(__file__).parents[2] / "data/exports/bids" / pattern, reset="run")
    assert trials.table["age"].tolist() == [20] * 20 + [30] * 20
    assert trials.table["run"].tolist() == ([1] * 10 + [2] * 10) * 2
    assert trials.episode.tolist() == np.repeat(range(4), 10).tolist()


def test_bids_with_other_tasks_and_counters_that_restart(write):
    name = "sub-1/ses-{0}/func/sub-1_ses-{0}_task-{1}_run-{2}_events.tsv".format
    text = "trial\tchoice\toutcome\n2\tA\t{}2\n1\tB\t{}1\n"
    write(name(1, "rl", 2), name(1, "rl", 10), name(2, "rl", 1), text=text)
    write(name(1, "faces", 1), text="onset\n0\n")
    shutil.copytree("sub-1", "derivatives/sub-1")
    with pytest.raises(InputError, match="the tasks 'faces', 'rl'"):
        read_trials(".")
    assert seen(read_trials(".", where={"task": "rl"})) == [11, 12, 21, 22, 31, 32]


def test_participants_are_joined_by_id(write):
    write("p1.csv", "p2.csv")
    write("people.csv", text="ID;age;group\np2;999;b\np1;20,5;a\n")
    table = read_trials(".", participants="people.csv", missing={"age": 999}).table
    assert table["group"].tolist() == ["a", "b"]
    assert table["age"].fillna(-1).tolist() == [20.5, -1]


def test_whoever_is_absent_from_either_side_is_named():
    people = pd.DataFrame({"subject": ["007", "8"], "age": [20, 30]})
    with pytest.warns(DataWarning) as caught:
        trials = read_trials(TABLE, participants=people)
    assert "no row for '7'" in str(caught[0].message)
    assert "lists '8'" in str(caught[1].message)
    assert trials.table["age"].fillna(-1).tolist() == [20, 20, -1]
    people["subject"] = ["007", "7"]
    assert read_trials(TABLE, participants=people, where={"subject": "7"}).table["age"].item() == 30


@pytest.mark.parametrize(
    ("people", "message"),
    [
        ({"subject": ["7", "7"]}, "index 1: '7' is listed twice"),
        ({"subject": ["sub-7"]}, "Spell the ids alike"),
        ({"who": ["7"]}, "one column of ids"),
        ({"subject": ["7"], "age": [31]}, "index 2: '30' differs"),
    ],
)
def test_participants_that_cannot_be_joined(people, message):
    with pytest.raises(InputError, match=message):
        read_trials(TABLE.assign(age=30), participants=pd.DataFrame(people))


@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
@pytest.mark.parametrize("choices", [[2, 1, 2, 1], ["feedback", "x", "feedback", "x"]])
def test_a_file_with_no_header(tmp_path, suffix, choices):
    path, table = tmp_path / f"t.{suffix}", pd.DataFrame([range(1, 5), choices, [61, 40, 55, 30]]).T
    (table.to_csv if suffix == "csv" else table.to_excel)(path, header=False, index=False)
    for keywords in ({}, {"choice": str(choices[0]), "outcome": "61"}):
        with pytest.raises(InputError, match=r"no header.*`column_names`"):
            read_trials(path, **keywords)
    assert seen(read_trials(path, column_names=["trial", "choice", "outcome"])) == [61, 40, 55, 30]
    with pytest.raises(InputError, match=r"2 names, but .* 3 columns"):
        read_trials(path, column_names=["choice", "outcome"])


def test_integer_labels(tmp_path):
    table = pd.DataFrame([[2, 61], [1, 40]])
    table.to_csv(tmp_path / "t.csv", index=False)
    for source in (table, tmp_path / "t.csv"):
        trials = read_trials(source, choice=0, outcome=1)
        assert (trials.choice.tolist(), seen(trials)) == ([1, 0], [61, 40])


LABELS = {"variable_value_labels": {"outcome": {0: "loss", 1: "win"}}}
WRITERS = {
    "t.rds": lambda path: rdata.write_rds(path, TABLE),
    "t.RData": lambda path: rdata.write_rda(path, {"trials": TABLE, "n": np.array([1.0])}),
    "t.sav": lambda path: pyreadstat.write_sav(TABLE, path, **LABELS),
    "t.dta": lambda path: pyreadstat.write_dta(TABLE, path, **LABELS),
}


@pytest.mark.parametrize("name", WRITERS)
def test_files_of_statistics_programs(tmp_path, name, monkeypatch):
    path = tmp_path / name
    WRITERS[name](path)
    trials = read_trials(path)
    assert trials.subjects == ("007", "7")
    assert (trials.choice.tolist(), seen(trials)) == ([0, -1, 1], [1, 0, 0])
    if name in ("t.sav", "t.dta"):
        assert trials.table["outcome_label"].fillna("").tolist() == ["win", "", "loss"]
    path.write_bytes(path.read_bytes()[:60])
    with pytest.raises(InputError, match="cannot be read"):
        read_trials(path)
    for module in ("rdata", "pyreadstat"):
        monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(InputError, match=r"hafvf_pymc\[formats\]"):
        read_trials(path)


def test_several_data_frames_need_a_name(tmp_path):
    rdata.write_rda(tmp_path / "t.rda", {"pilot": TABLE.head(1), "main": TABLE})
    with pytest.raises(InputError, match=r"'pilot', 'main'.*`sheet`"):
        read_trials(tmp_path / "t.rda")
    assert len(read_trials(tmp_path / "t.rda", sheet="main")) == 3


def test_matlab_is_refused_with_how_to_export(tmp_path):
    scipy.io.savemat(tmp_path / "t.mat", {"choice": [1, 2]})
    for source in (tmp_path, tmp_path / "t.mat"):
        with pytest.raises(InputError, match="writetable"):
            read_trials(source)
