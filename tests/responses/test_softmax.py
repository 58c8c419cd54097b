import numpy as np
import pandas as pd
import pytest
from kernel.plain_filter import parameters_for, plain_filter
from numpy.testing import assert_allclose
from responses.harness import Case, assert_frequencies, scores
from scipy.special import softmax

import hafvf_pymc as hv

RULE = {"inverse_temperature": 1.5, "stickiness": 0.7, "bonus": -0.6, "lapse": 0.1}


@pytest.fixture(scope="module")
def case():
    beliefs = {"mean": [0.3, 9.0, -0.4, 0.8], "mean_variance": [0.25, 1.0, 0.04, 4.0]}
    return Case(hv.Softmax(bonus=True), offered=[1, 0, 1, 1], last=2, **beliefs, **RULE)


def test_chances_and_draws(case):
    logits = 1.5 * np.array([0.3, -0.4, 0.8]) + [0, 0.7, 0] - 0.6 * np.array([0.5, 0.2, 2.0])
    chances = case.density(range(4))
    assert_allclose(chances, np.insert(0.9 * softmax(logits) + 0.1 / 3, 1, 0))
    assert_frequencies(np.bincount(case.draw(100_000), minlength=4), chances)


def test_gradient(case):
    case.check_gradient([0, 2, 3])


@pytest.mark.parametrize(
    "extreme",
    [
        {"inverse_temperature": 1e8},
        {"inverse_temperature": 0},
        {"mean_variance": [1e-200, 1, 1, 1e9]},
    ],
)
def test_extremes(case, extreme):
    case.check_finite([0, 2, 3], **extreme)


def test_in_a_model_with_missed_trials_a_reset_and_the_users_units():
    choice = np.array([0, 0, 1, -1, 2, 2, 0, 1, 1, -1, 0, 2])
    outcome = np.where(choice < 0, np.nan, np.random.default_rng(0).normal(size=12))
    table = pd.DataFrame({"choice": np.array([*"abc", None])[choice], "outcome": outcome})
    trials = hv.read_trials(table.assign(block=[1] * 7 + [2] * 5), reset="block")
    seen, p = np.where(choice[:, None] == np.arange(3), outcome[:, None], np.nan), parameters_for(3)
    read = plain_filter(seen, p, unobserved="delayed", reset=np.arange(12) == 7)
    last = np.array([-1, 0, 0, 1, 1, 2, 2, -1, 1, 1, 1, 0])[:, None] == np.arange(3)
    chances = 0.9 * softmax(1.5 * read["value"] + 0.7 * last - 0.6 * read["uncertainty"], axis=1)
    expected = np.log(chances[np.arange(12), choice] + 0.1 / 3)[choice >= 0]
    assert_allclose(scores(trials, hv.Softmax(bonus=True), p | RULE), expected, rtol=1e-8)
