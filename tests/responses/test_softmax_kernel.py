"""The default sampler scores a softmax by a kernel, which must agree with the response itself."""

import numpy as np
import pytensor.tensor as pt
import pytest
from numpy.testing import assert_allclose, assert_equal
from scipy import special

import hafvf_pymc as hv
from hafvf_pymc._util.eager import Eager
from hafvf_pymc.core.units import Units
from hafvf_pymc.responses.base import Situation
from hafvf_pymc.responses.softmax import logp_without_gradient


def score(response, logits, offered, choice, lapse):
    count, n = np.shape(logits)

    def graph(x):
        mean, offered = (pt.specify_shape(x[name], (None, n)) for name in ("mean", "offered"))
        situation = Situation(
            beliefs={"mean": mean},
            offered=offered,
            previous_choice=0 * offered,
            previous_report=x["ones"],
            has_reported=x["ones"],
            units=Units(),
        )
        p = {"inverse_temperature": x["ones"], "stickiness": x["ones"], "lapse": x["lapse"]}
        return {"logp": logp_without_gradient(response, x["choice"], situation, p)}

    given = {"mean": logits, "offered": offered, "lapse": lapse, "ones": np.ones(count)}
    arrays = {name: np.array(each, float) for name, each in given.items()}
    with np.errstate(all="ignore"):
        return Eager(graph)(arrays | {"choice": np.array(choice)})["logp"]


@pytest.mark.parametrize(("count", "n"), [(1, 2), (37, 3), (200, 11)])
def test_against_scipy(count, n):
    rng, rows = np.random.default_rng(n), np.arange(count)
    logits = rng.normal(0, 10 ** rng.uniform(-1, 2, (count, 1)), (count, n))
    choice, offered = rng.integers(n, size=count), rng.random((count, n)) < 0.7
    offered[rows, choice] = True
    lapse = rng.uniform(0, 0.5, count) * (rows % 2)
    chances = special.softmax(np.where(offered, logits, -np.inf), axis=1)[rows, choice]
    expected = np.log((1 - lapse) * chances + lapse / offered.sum(axis=1))
    found = score(hv.Softmax(), logits, offered, choice, lapse)
    assert_allclose(found, expected, rtol=1e-12, atol=1e-13)


def test_impossible_choices_and_broken_beliefs():
    cases = [
        ([0, 1e4], [1, 1], 0.0, -np.inf),
        ([0, 0], [0, 1], 0.2, -np.inf),
        ([0, np.nan], [1, 0], 0.0, 0.0),  # what is not on offer does not count
        ([0, np.nan], [1, 1], 0.2, np.nan),
        ([np.nan, 0], [1, 1], 0.2, np.nan),
        ([np.inf, 0], [1, 1], 0.2, np.nan),
    ]
    logits, offered, lapse, expected = zip(*cases, strict=True)
    assert_equal(score(hv.Softmax(), logits, offered, [0] * len(cases), lapse), expected)


class Reversed(hv.Softmax):
    def law(self, situation, p):
        return (super().law(situation, p)[0][:, ::-1],)


class Doubled(hv.Softmax):
    def logp(self, value, *law):
        return 2 * super().logp(value, *law)


@pytest.mark.parametrize(("response", "chance"), [(Reversed(), 0.75), (Doubled(), 0.25**2)])
def test_a_subclass_keeps_its_own_equations(response, chance):
    assert_allclose(score(response, [[0, np.log(3)]], [[1, 1]], [0], [0]), np.log(chance))
