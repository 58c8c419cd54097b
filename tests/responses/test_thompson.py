import numpy as np
import pandas as pd
import pytest
from kernel.plain_filter import parameters_for, plain_filter
from numpy.testing import assert_allclose
from responses.harness import Case, assert_frequencies, scores
from scipy import integrate
from scipy.special import ndtr

import hafvf_pymc as hv

RULE = {"noise": 0.2, "stickiness": 0.3, "lapse": 0.05}
OFFERS = [[1, 1], [0, 1], [1, 1, 1], [1, 0, 1], [0, 1, 0], [1, 1, 0, 1, 1]]


def largest_draw(mean, sd, k):
    others = np.arange(len(mean)) != k

    def integrand(z):
        below = ndtr((mean[k] + sd[k] * z - mean[others]) / sd[others])
        return np.exp(-z * z / 2) / np.sqrt(2 * np.pi) * below.prod()

    turns = ((mean - mean[k])[:, None] + sd[:, None] * [-6, -2, 0, 2, 6]).ravel() / sd[k]
    return integrate.quad(integrand, -9, 9, points=turns[abs(turns) < 9], limit=500, epsabs=1e-11)[
        0
    ]


def offering(offered):
    n = len(offered)
    beliefs = {"mean": [0.3, -0.2, 0.5, 0.0, 0.1][:n], "mean_variance": [0.3, 2, 0.01, 9, 0.1][:n]}
    return Case(hv.Thompson(), offered=offered, last=1, **beliefs, **RULE)


@pytest.mark.parametrize("offered", OFFERS)
def test_chances_sum_to_one_and_match_draws(offered):
    case, n = offering(offered), len(offered)
    chances, counts = case.density(range(n)), np.bincount(case.draw(100_000), minlength=n)
    assert ((chances > 0) == offered).all()
    if sum(offered) > 1:
        assert_frequencies(counts, chances)
    else:
        assert_allclose([chances, counts / counts.sum()], [offered, offered], atol=1e-6)


@pytest.mark.parametrize("n", [2, 3, 4, 8, 16])
@pytest.mark.parametrize("decades", [0, 0.3, 1, 3])
def test_against_adaptive_quadrature(n, decades):
    rng = np.random.default_rng(n)
    case = Case(hv.Thompson(stickiness=False), mean=np.zeros(n), noise=0, lapse=0)
    for spread in (0, 0.1, 1, 3):
        mean, sd = rng.normal(0, spread, n), 10 ** rng.uniform(-decades, decades, n)
        found = case.density(range(n), mean=mean, mean_variance=sd**2)
        assert_allclose(found, [largest_draw(mean, sd, k) for k in range(n)], rtol=0, atol=1e-5)


@pytest.mark.parametrize("offered", OFFERS)
def test_gradient(offered):
    offering(offered).check_gradient(np.flatnonzero(offered), tolerance=5e-5)


@pytest.mark.parametrize("offered", OFFERS)
def test_extremes(offered):
    case, n, choices = offering(offered), len(offered), np.flatnonzero(offered)
    case.check_finite(choices, mean=1e6 * np.arange(n), lapse=1e-4)
    case.check_finite(choices, mean_variance=np.geomspace(1e-16, 1e12, n), noise=0)
    case.check_finite(choices, mean_variance=np.full(n, 1e-16), noise=0)


def test_in_a_model_with_the_users_units():
    choice, outcome = np.array([0, 0, 1, 2, 2, 0]), np.random.default_rng(0).normal(size=6)
    trials = hv.read_trials(
        pd.DataFrame({"choice": np.array([*"abc"])[choice], "outcome": outcome})
    )
    picked, p = choice[:, None] == np.arange(3), parameters_for(3)
    read = plain_filter(np.where(picked, outcome[:, None], np.nan), p, unobserved="delayed")
    read["value"][1:] += 0.3 * picked[:-1]
    chances = map(largest_draw, read["value"], np.hypot(read["uncertainty"], 0.2), choice)
    expected = 0.95 * np.array(list(chances)) + 0.05 / 3
    assert_allclose(np.exp(scores(trials, hv.Thompson(), p | RULE)), expected, atol=1e-5)
