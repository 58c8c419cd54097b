import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

import hafvf_pymc as hv
from hafvf_pymc.comparison import random_effects


def select(scores):
    return random_effects(pd.DataFrame(scores)).sort_index()


def test_decisive_subjects_give_the_dirichlet_multinomial():
    wins = np.array([9, 4, 1])
    found = select(-500 + 200 * np.repeat(np.eye(3), wins, axis=0))
    draws = np.random.default_rng(0).dirichlet(1 + wins, 400_000)
    exceedance = np.bincount(draws.argmax(axis=1)) / len(draws)
    equal = stats.multinomial.pmf(wins, 14, [1 / 3] * 3)
    risk = equal / (equal + stats.dirichlet_multinomial.pmf(wins, [1] * 3, 14))
    assert found["best_for"].tolist() == wins.tolist()
    assert_allclose(found["frequency"], (1 + wins) / 17)
    assert_allclose(found["exceedance"], exceedance, atol=0.002)
    assert_allclose(found["omnibus_risk"], risk)
    assert_allclose(found["protected_exceedance"], (1 - risk) * exceedance + risk / 3, atol=0.002)


def test_unsure_subjects_give_the_maximum_of_the_bound():
    scores = np.random.default_rng(1).normal([0.8, 0], 1.5, (15, 2))

    def counts(logits):
        return 1 + special.expit([logits, -logits]).sum(axis=1)

    def bound(logits):
        """Over each subject's assignment, with the frequencies integrated out."""
        share = special.expit([logits, -logits]).T
        return (share * scores + special.entr(share)).sum() + special.betaln(*counts(logits))

    best = optimize.minimize(lambda x: -bound(x), np.zeros(15), tol=1e-10).x
    equal = np.log(np.exp(scores).mean(axis=1)).sum()
    found = select(scores).loc[0]
    assert found["frequency"] == pytest.approx(counts(best)[0] / 17, abs=1e-4)
    assert found["exceedance"] == pytest.approx(stats.beta.sf(0.5, *counts(best)), abs=1e-4)
    assert found["omnibus_risk"] == pytest.approx(special.expit(equal - bound(best)), abs=1e-4)


def test_one_extreme_subject_does_not_decide_and_large_studies_work():
    scores = np.tile([5.0, 0.0], (2000, 1))
    scores[0] = [-1e6, 0]
    assert_allclose(select(scores)["protected_exceedance"], [1, 0], atol=1e-9)


def test_equal_models_are_equally_likely():
    found = select(np.zeros((10, 4)))
    assert_allclose(found["protected_exceedance"], 0.25)
    assert (found["omnibus_risk"] > 0.5).all()
    assert (found["best_for"] == 0).all()


@pytest.mark.parametrize("scores", [[[0, 1]], [[0], [1]], [[0, 1], [np.nan, 1]], [["a", 1]] * 2])
def test_unusable_scores_are_refused(scores):
    with pytest.raises(hv.InputError, match="2 or more subjects and models"):
        select(scores)
