import numpy as np
import pandas as pd
import pytest

from hafvf_pymc import DataWarning, InputError, read_trials


def read(columns, **keywords):
    table = pd.DataFrame(columns).assign(choice="A")
    return read_trials(table.assign(outcome=np.arange(len(table))), **keywords)


def test_nothing_resets_unless_named():
    trials = read({"subject": [1, 1, 2, 2], "block": [1, 2, 1, 2], "reset": 1})
    assert trials.episode.tolist() == [0, 0, 1, 1]


@pytest.mark.parametrize(
    ("values", "episodes"),
    [
        ([1, 1, 2, 2, 1, 1], [0, 0, 1, 1, 2, 2]),
        (list("aaabbb"), [0, 0, 0, 1, 1, 1]),
        ([0, 0, 0, 1, 1, 1], [0, 0, 0, 1, 1, 1]),
        ([True, True, False, False, True, True], [0, 0, 1, 1, 2, 2]),
        ([1] * 6, [0] * 6),
        ([1, 0, 0, 1, 0, 0], [0, 0, 0, 1, 1, 1]),
        ([False, False, True, False, False, False], [0, 0, 1, 1, 1, 1]),
        ([None, None, 1, None, None, None], [0, 0, 1, 1, 1, 1]),
    ],
)
def test_labels_and_flags_are_told_apart(values, episodes):
    assert read({"new": values}, reset="new").episode.tolist() == episodes


def test_an_unclear_reset_needs_its_kind():
    table = {"new": [1, 0, 0, 1, 1, 0]}
    with pytest.raises(InputError, match=r"index 4.*'label'.*'flag'"):
        read(table, reset="new")
    assert read(table, reset={"new": "flag"}).episode.tolist() == [0, 0, 0, 1, 2, 2]
    assert read(table, reset={"new": "label"}).episode.tolist() == [0, 1, 1, 2, 2, 3]


def test_several_reset_columns():
    trials = read({"day": [1, 1, 1, 2, 2], "new": [0, 1, 0, 0, 0]}, reset=["day", "new"])
    assert trials.episode.tolist() == [0, 1, 1, 2, 2]


@pytest.mark.parametrize("restarts", [False, True])
@pytest.mark.parametrize("seed", range(3))
def test_shuffled_rows_are_put_back(restarts, seed):
    n = np.arange(60)
    table = pd.DataFrame({"subject": n // 30, "block": n // 10 % 3 + 9, "choice": 1, "outcome": n})
    table["trial"] = n % (10 if restarts else 30)
    trials = read_trials(table.sample(frac=1, random_state=seed), reset="block")
    for i, label in enumerate(trials.subjects):
        assert (trials.outcomes[trials.subject == i, 0] == n[:30] + 30 * int(label)).all()
    assert (trials.episode == n // 10).all()


@pytest.mark.parametrize("reset", [list("bbbaaabbb"), [1, 0, 0] * 3])
def test_blocks_in_order_stay_as_given(reset):
    trials = read({"new": reset, "trial": [1, 2, 3] * 3}, reset="new")
    assert trials.table.index.tolist() == list(range(9))
    assert trials.episode.tolist() == [0, 0, 0, 1, 1, 1, 2, 2, 2]


def test_a_restart_without_a_reset():
    table = {"block": [2, 2, 1, 1], "trial": [1, 2, 1, 2]}
    with pytest.raises(InputError, match=r"index 2.*index 0: the counter restarts"):
        read(table)
    trials = read(table, trial=["block", "trial"])
    assert trials.table.index.tolist() == [2, 3, 0, 1]
    assert not trials.episode.any()
    assert read(table, trial=False).table.index.tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize(
    ("table", "reset", "message"),
    [
        ({"trial": [1, 2, 3, 2]}, None, "index 3: '2' is a duplicate .* index 1"),
        ({"trial": [1, 2, 1, 1], "b": [1, 1, 2, 2]}, "b", "index 3: '1' is a duplicate"),
        ({"trial": [1, 3, 2, 1, 2], "b": [1, 0, 0, 1, 0]}, "b", "index 2: '2' is out of order"),
        ({"trial": [1, None]}, None, "index 1: the empty cell"),
        ({"b": ["x", None]}, "b", "index 1: the empty cell names no block"),
        ({"b": [1, 2]}, {"b": "flag"}, "index 1: '2' is not a flag"),
        ({"b": [1, 2]}, {"b": "block"}, '"label" or "flag"'),
    ],
)
def test_refusals(table, reset, message):
    with pytest.raises(InputError, match=message):
        read(table, reset=reset)


def test_a_column_called_reset_is_not_used_silently(recwarn):
    table = pd.DataFrame({"choice": list("abab"), "outcome": 1, "Reset": [1, 0, 1, 0]})
    assert list(read_trials(table, reset="reset").episode) == [0, 0, 1, 1]
    read_trials(table, reset=False), read_trials(table.assign(Reset=[1, 0, 0, 0]))
    assert not recwarn
    with pytest.warns(DataWarning, match="reset='Reset'"):
        assert not read_trials(table).episode.any()
