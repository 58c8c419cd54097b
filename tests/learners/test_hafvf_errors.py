"""What `filter` and `scan` refuse, and warn of."""

import warnings

import numpy as np
import pandas as pd
import pytensor.tensor as pt
import pytest
import xarray as xr
from kernel.plain_filter import parameters_for

import hafvf_pymc as hv

P = parameters_for(3)
OUTCOMES = [[1.0, np.nan], [np.nan, 0.0], [0.5, np.nan]]


@pytest.mark.parametrize(
    "options",
    [{"unobserved": "delay"}, {"stability": "own"}, {"levels": 4}, {"sweeps": 0}, {"sweeps": 2.5}],
)
def test_bad_options(options):
    with pytest.raises(hv.InputError, match=str(*options.values())):
        hv.HAFVF(**options)


@pytest.mark.parametrize("method", ["filter", "scan"])
@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"outcomes": []}, "no outcomes"),
        ({"outcomes": 1.0}, r"Give \(trials,\)"),
        ({"outcomes": ["win", "loss"]}, "must be numbers"),
        ({"outcomes": [[1.0, 2.0], [1.0]]}, "must be numbers"),
        ({"outcomes": [1.0, np.inf]}, r"index \[1\] is infinite"),
        ({"reset": [0, 1]}, "reset must be"),
        ({"reset": [1, 1, 2]}, "reset must be"),
        ({"reset": [0, np.nan, 1]}, "reset must be"),
        ({"kappa0": 0}, "kappa0 is 0"),
        ({"beta0": np.inf}, "beta0 is inf"),
        ({"mu0": np.nan}, "mu0 is nan"),
        ({"alpha0": "three"}, "Give a number"),
        ({"alpha0": [2, 3]}, "one (number|value) for each"),
        ({"phi0": 3}, "Give a pair"),
        ({"phi0": "51"}, "Give a pair"),
        ({"phi0": {5, 1}}, "Give a pair"),
        ({"psi0": (1, -1)}, "psi0 is -1"),
        ({"kapa0": 1}, "kappa0"),
        ({"w": 0.5}, "levels=3"),
    ],
)
def test_bad_arguments(method, changes, message):
    with pytest.raises(hv.InputError, match=message):
        getattr(hv.HAFVF(), method)(**{"outcomes": OUTCOMES, **P, **changes})


@pytest.mark.parametrize(("levels", "name", "value"), [(1, "w", 0), (1, "w", 1.1), (2, "c", -0.1)])
def test_constant_weights_are_shares(levels, name, value):
    with pytest.raises(hv.InputError, match=f"{name} is {value}"):
        hv.HAFVF(levels=levels).filter(OUTCOMES, **parameters_for(levels, **{name: value}))


def test_missing_parameters_are_named():
    with pytest.raises(hv.InputError, match="alpha0, beta0, phi0"):
        hv.HAFVF().filter(OUTCOMES, mu0=0, kappa0=1)


def test_shapes_that_only_one_method_takes():
    with pytest.raises(hv.InputError, match="many subjects"):
        hv.HAFVF().filter([OUTCOMES], **P)
    with pytest.raises(hv.InputError, match="number of options"):
        hv.HAFVF().scan(pt.dmatrix(), **P)


def test_usual_spellings_of_unseen():
    expected = hv.HAFVF().filter([1.0, np.nan, 0.0], **P)
    for outcomes in (
        [1, None, 0],
        np.ma.masked_equal([1, 99, 0], 99),
        pd.Series([1, None, 0], dtype="Int64"),
        pd.DataFrame({"a": [True, None, False]}, dtype="boolean"),
    ):
        xr.testing.assert_identical(hv.HAFVF().filter(outcomes, **P), expected)


@pytest.mark.parametrize("unobserved", ["optimistic", "pessimistic", "mixed"])
def test_schemes_that_read_a_variance_need_alpha0_above_one(unobserved):
    with pytest.raises(hv.InputError, match="alpha0 above 1"):
        hv.HAFVF(unobserved=unobserved).filter(OUTCOMES, **P | {"alpha0": 1})


@pytest.mark.parametrize("unobserved", ["frozen", "delayed"])
def test_other_schemes_take_any_alpha0_and_give_infinite_variances(unobserved):
    found = hv.HAFVF(unobserved=unobserved).filter(OUTCOMES, **P | {"alpha0": 0.2})
    assert np.isfinite(found.mu + found.value + found.elbo).all()
    assert np.isposinf(found.uncertainty[0]).all()
    assert np.isposinf(found.predictive_variance[0]).all()


@pytest.mark.parametrize("method", ["filter", "scan"])
@pytest.mark.parametrize("unobserved", ["optimistic", "mixed"])
def test_a_small_alpha0_warns_at_the_callers_line(unobserved, method):
    run = getattr(hv.HAFVF(unobserved=unobserved), method)
    with pytest.warns(hv.FitWarning, match="without bound") as caught:
        run(OUTCOMES, **P | {"alpha0": 1.3})
    assert caught[0].filename == __file__
    with warnings.catch_warnings(action="error", category=hv.FitWarning):
        run(OUTCOMES, **P | {"alpha0": 1.6})


def test_overflow_is_an_error():
    with pytest.raises(hv.InputError, match="overflowed at trial 2"):
        hv.HAFVF().filter([1.0, 0.0, 1e200], **P)


def test_the_cap_on_sweeps_is_an_error():
    # At this size, rounding alone keeps the steps above the tolerance.
    p = P | {"alpha0": 1e12, "beta0": 1e-3}
    with pytest.raises(hv.InputError, match="no fixed point") as caught:
        hv.HAFVF(sweeps=None).filter([1.0, -1.0, 30.0, 0.0], **p)
    assert "Apply node" not in str(caught.value)


def test_the_fixed_point_has_no_gradient():
    kappa0, learner = pt.dscalar(), hv.HAFVF(sweeps=None)
    with pytest.raises(hv.InputError, match="default method and sampler"):
        pt.grad(learner.scan(OUTCOMES, **P | {"kappa0": kappa0})["mu"].sum(), kappa0)
    trials = hv.read_trials(pd.DataFrame({"choice": list("abab"), "outcome": [1, 0, 1, 1]}))
    with pytest.raises(hv.InputError, match="default method and sampler"):
        hv.Model(trials, learner).fit(sampler="nutpie", progressbar=False)


def test_the_bound_has_no_gradient():
    kappa0 = pt.dscalar()
    with pytest.raises(hv.InputError, match="no gradient"):
        pt.grad(hv.HAFVF().scan(OUTCOMES, **P | {"kappa0": kappa0})["elbo"].sum(), kappa0)
