"""Habits of experiment software that the recipes' files do not show."""

import numpy as np
import pandas as pd
import pytest

from hafvf_pymc import DataWarning, InputError, read_trials

pytestmark = pytest.mark.filterwarnings("error::hafvf_pymc.errors.DataWarning")


def events(missed=(3, 8)):
    """Twelve trials, each with a row for its cue, its response and its feedback."""
    rows = []
    for trial in range(12):
        answered = trial not in missed
        response = {"choice": "LR"[trial % 2], "outcome": trial % 3} if answered else {}
        rows += [{"event": "cue"}, {"event": "key" if answered else "miss"} | response]
        rows += [{"event": "feedback"}]
    return pd.DataFrame(rows)


@pytest.mark.parametrize("where", [{"choice": "not empty"}, {"event": "key"}])
def test_selecting_by_the_answer_drops_missed_trials(where):
    with pytest.warns(DataWarning, match=r"drop missed trials.*2 rows \(first at .* index 13\)"):
        read_trials(events(), where=where)
    assert len(read_trials(events(), where=where, gaps="ignore")) == 10
    assert len(read_trials(events(missed=()), where=where)) == 12
    assert len(read_trials(events(), where={"event": ["key", "miss"]})) == 12


def test_untagged_screens_are_not_proposed_as_trials():
    table = events(missed=()).replace({"event": {"cue": None}})
    table.loc[0, "choice"] = "consent"
    table["outcome"] = table["outcome"].shift()
    with pytest.raises(InputError, match=r"where={'event': 'key'}"):
        read_trials(table)


def test_each_bids_session_has_its_own_first_run(tmp_path):
    for session in (1, 2):
        folder = tmp_path / f"sub-01/ses-{session}/beh"
        folder.mkdir(parents=True)
        file = folder / f"sub-01_ses-{session}_task-rl_run-1_beh.tsv"
        file.write_text("choice\toutcome\nL\t1\nR\t0\n")
    for source in (tmp_path, tmp_path / "sub-01"):
        assert read_trials(source, reset={"run": "label"}).episode.tolist() == [0, 0, 1, 1]
        assert read_trials(source, reset="run").episode.tolist() == [0, 0, 1, 1]


def test_psychopy_writes_times_as_lists(tmp_path):
    (file := tmp_path / "p.csv").write_text("choice,outcome,rt\nL,1,[0.5]\n[],,\nR,0,[0.75]\n")
    np.testing.assert_array_equal(read_trials(file).rt, [0.5, np.nan, 0.75])
    file.write_text('choice,outcome,rt\nL,1,[0.5]\nR,0,"[0.75, 0.9]"\n')
    with pytest.raises(InputError, match="line 3"):
        read_trials(file, rt="rt")


def test_all_abandoned_runs_are_named_at_once(tmp_path):
    (tmp_path / "a.csv").write_text("choice,outcome\nL,1\nR,0\n")
    for name in "bc":
        (tmp_path / f"{name}.csv").write_text("choice,screen\nspace,welcome\n")
    with pytest.raises(InputError, match=r"b\.csv has no column 'outcome'.*c\.csv.*abandoned"):
        read_trials(tmp_path)


@pytest.mark.parametrize(
    ("name", "start"), [("a.txt", b"*** Header Start ***\n"), ("a.edat3", b"\xd0\xcf\x11\xe0")]
)
def test_eprime_files_are_refused_with_how_to_export(tmp_path, name, start):
    (tmp_path / name).write_bytes(start)
    with pytest.raises(InputError, match="E-DataAid"):
        read_trials(tmp_path / name)
