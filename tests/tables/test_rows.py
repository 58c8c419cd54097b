"""Which rows are trials, and the trials that have no row. All inputs are made up."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from hafvf_pymc import DataWarning, InputError, read_trials

pytestmark = pytest.mark.filterwarnings("error::hafvf_pymc.errors.DataWarning")

INPUTS = Path(__file__).parent / "inputs"
LOG = pd.DataFrame(
    {
        "task": pd.Categorical(["intro", "pick", "pick", "pick", "bonus"]),
        "block": [None, 1, 1, 2, 2],
        "real": [False, False, True, True, True],
        "choice": ["space", "A", "B", None, "A"],
        "outcome": ["", 1, 2, None, 4],
    }
)


def seen(trials):
    return np.nansum(trials.outcomes, axis=1).tolist()


@pytest.mark.parametrize(
    ("where", "rows"),
    [
        ({"task": "pick"}, [1, 2, 3]),
        ({"TASK": ["pick", "bonus"]}, [1, 2, 3, 4]),
        ({"block": "not empty"}, [1, 2, 3, 4]),
        ({"block": "2"}, [3, 4]),
        ({"task": "pick", "real": True}, [2, 3]),
        ({"real": "false", "block": [1, "empty"], "task": "pick"}, [1]),
    ],
)
def test_where_keeps_rows_and_their_positions(where, rows):
    trials = read_trials(LOG, where=where)
    assert trials.table.index.tolist() == rows
    assert seen(trials) == [[0, 1, 2, 0, 4][row] for row in rows]
    assert "space" not in trials.options
    assert "intro" not in trials.table["task"].cat.categories


def test_a_cell_that_says_empty_is_text():
    table = pd.DataFrame({"box": ["empty", None, "full"], "outcome": [1, 2, 3]})
    assert seen(read_trials(table, where={"box": "empty"})) == [1]


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"where": "task == 'pick'"}, "Give columns with their values"),
        ({"where": {"tusk": "pick"}}, "Did you mean 'task'"),
        ({"where": {"task": "choice"}}, "No row has 'choice'.*holds 'intro', 'pick'"),
        ({"where": {"task": "intro", "block": 2}}, "No row meets all"),
        ({"where": {"task": "bonus"}, "options": ["B"]}, "index 4: 'A'"),
        ({"later_rows": "outcome"}, "needs `where`"),
        ({"where": {"task": "intro"}, "later_rows": "outcome"}, "index 2: '2' is a second value"),
        ({"where": {"task": "bonus"}, "later_rows": "outcome"}, "No row after a trial"),
        ({"gaps": True}, '"missed" or "ignore"'),
        ({"where": {"task": "pick"}, "gaps": "missed"}, "Name their column as `trial`"),
    ],
)
def test_refusals(keywords, message):
    with pytest.raises(InputError, match=message):
        read_trials(LOG, **keywords)


def test_a_mistyped_value_does_not_drop_rows_silently():
    with pytest.warns(DataWarning, match="No row has 'bonsu'"):
        read_trials(LOG, where={"task": ["pick", "bonsu"]})
    with pytest.warns(DataWarning, match="'Pick' in 1 row .*index 4.* letter case"):
        read_trials(LOG.assign(task=["", "pick", "pick", "pick", "Pick"]), where={"task": "pick"})


def test_outcomes_on_the_next_row():
    path, where = INPUTS / "outcome_on_next_row.csv", {"task": "choice"}
    with pytest.warns(DataWarning, match="2 of 40 .*first at line 3.*later_rows='outcome'"):
        read_trials(path, where=where)
    feedback = pd.read_csv(path).query("task == 'feedback'")["outcome"].tolist()
    assert seen(read_trials(path, where=where, later_rows="outcome")) == feedback


def test_later_rows_stay_within_a_subject_and_can_share_a_column():
    rows = [
        ("a", "first", "L", None),
        ("b", "result", None, 9),
        ("b", "first", "R", None),
        ("a", "second", "1", None),
        ("b", "second", "4", None),
        ("a", "result", "space", 1),
        ("b", "result", None, 2),
        ("a", "first", None, None),
    ]
    trials = read_trials(
        pd.DataFrame(rows, columns=["subject", "step", "key", "outcome"]),
        choice="key",
        second_choice="key",
        second_options={"X": [1, 2], "Y": [3, 4]},
        where={"step": "first"},
        later_rows={"second_choice": {"step": "second"}, "outcome": {}},
    )
    assert trials.choice.tolist() == [0, -1, 1]
    assert trials.state.tolist() == [0, -1, 1]
    assert trials.second_choice.tolist() == [2, -1, 5]
    assert seen(trials) == [1, 0, 2]


def test_deleted_misses_are_noticed_and_can_be_put_back():
    path, blank = INPUTS / "misses_deleted.csv", read_trials(INPUTS / "misses_blank.csv")
    with pytest.warns(DataWarning, match="12 trial numbers are absent .*'4 of q1'.*line 4"):
        read_trials(path)
    assert len(read_trials(path, gaps="ignore")) == 108
    restored = read_trials(path, gaps="missed")
    for name in ("subject", "episode", "choice", "offered", "outcomes"):
        assert_array_equal(getattr(restored, name), getattr(blank, name))
    pd.testing.assert_frame_equal(restored.table.reset_index(drop=True), blank.table)
    assert restored.table.index[:5].tolist() == [0, 1, 2, 108, 3]


@pytest.mark.parametrize(
    ("columns", "keywords"),
    [
        ({"trial": [2, 5, 8, 14]}, {}),
        ({"trial": [1, 2, 101, 102], "block": [1, 1, 2, 2]}, {"reset": "block"}),
        (
            {"trial": [1, 2, 5, 6], "day": ["pre", "pre", "post", "post"]},
            {"trial": ["day", "trial"]},
        ),
    ],
)
def test_counters_that_have_no_gap(columns, keywords):
    trials = read_trials(pd.DataFrame(columns | {"outcome": [1, 2, 3, 4]}), **keywords)
    assert seen(trials) == [1, 2, 3, 4]


def test_one_lost_trial_in_many_is_only_noted():
    table = pd.DataFrame({"trial": np.delete(np.arange(400), 7), "outcome": 1})
    assert "1 trial number is absent" in read_trials(table).describe()


def test_words_cannot_order_shuffled_blocks():
    table = pd.DataFrame({"day": ["pre", "post", "pre"], "trial": [1, 1, 2], "outcome": 1})
    with pytest.raises(InputError, match="index 2: 'pre' comes up again"):
        read_trials(table, trial=["day", "trial"])
