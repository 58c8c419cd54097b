"""`HAFVF.scan`: batches and gradients."""

import warnings

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from kernel.plain_filter import parameters_for, simulated_outcomes
from numpy.testing import assert_allclose
from pytensor.scan.op import Scan

import hafvf_pymc as hv
from hafvf_pymc._util.eager import EAGER

SCHEMES = ["frozen", "delayed", "optimistic", "pessimistic", "mixed"]
SUBJECTS = 11  # more than one vector of lanes, and not a multiple of it
SMOOTH = ["value", "uncertainty", "predictive_variance", "mu", "expected_w", "expected_b"]


def evaluated(tensors):
    values = pytensor.function([], list(tensors.values()), mode=EAGER)()
    return dict(zip(tensors, values, strict=True))


def parameter_rows(levels, subjects, seed=0):
    """Each number of the parameters in a row, with a column for each subject."""
    typical = np.hstack(list(parameters_for(levels).values()))[:, None]
    return typical * np.random.default_rng(seed).uniform(0.7, 1.15, (len(typical), subjects))


def by_name(levels, rows):
    each = (rows[i] for i in range(8))
    return {
        name: (next(each), next(each)) if np.ndim(value) else next(each)
        for name, value in parameters_for(levels).items()
    }


@pytest.mark.parametrize("levels", [1, 2, 3])
@pytest.mark.parametrize("stability", ["shared", "per_option"])
@pytest.mark.parametrize("unobserved", SCHEMES)
def test_gradient_in_parameters_and_outcomes(unobserved, stability, levels):
    rng = np.random.default_rng(0)
    outcomes = simulated_outcomes(7, trials=10, subjects=(SUBJECTS,))
    rows, x = pt.dmatrix(), pt.tensor(shape=(None, None, 3))
    learner = hv.HAFVF(unobserved=unobserved, stability=stability, levels=levels)
    found = learner.scan(x, reset=rng.random((SUBJECTS, 10)) < 0.1, **by_name(levels, rows))
    weighted = sum(found[k] * rng.normal(size=outcomes.shape) for k in SMOOTH if k in found)
    costs = weighted.sum(axis=(1, 2))
    cost = pytensor.function([rows, x], costs, mode=EAGER)
    point = parameter_rows(levels, SUBJECTS)
    by_rows, by_x = pytensor.function([rows, x], pt.grad(costs.sum(), [rows, x]), mode=EAGER)(
        point, outcomes
    )

    def slope(move_rows, move_x, h=1e-6):
        up, down = (cost(point + s * move_rows, outcomes + s * move_x) for s in (h, -h))
        return (up - down) / (2 * h)

    expected = [slope(move[:, None], 0) for move in np.eye(len(point))]
    assert_allclose(by_rows, expected, rtol=1e-5, atol=1e-6)
    direction = rng.normal(size=outcomes.shape)
    assert_allclose((by_x * direction).sum(axis=(1, 2)), slope(0, direction), rtol=1e-5, atol=1e-6)
    assert (by_x[np.isnan(outcomes)] == 0).all()


@pytest.mark.parametrize("sweeps", [6, None])
@pytest.mark.parametrize("stability", ["shared", "per_option"])
@pytest.mark.parametrize("unobserved", ["frozen", "delayed", "mixed"])
def test_neighbours_order_and_padding_change_nothing(unobserved, stability, sweeps):
    rng = np.random.default_rng(1)
    learner = hv.HAFVF(unobserved=unobserved, stability=stability, sweeps=sweeps)
    outcomes, rows = simulated_outcomes(8, subjects=(SUBJECTS,)), parameter_rows(3, SUBJECTS)
    lengths, reset = rng.integers(1, 17, SUBJECTS), rng.random((SUBJECTS, 16)) < 0.1
    outcomes[np.arange(16) >= lengths[:, None]] = np.nan
    order = rng.permutation(SUBJECTS)
    batch = evaluated(
        learner.scan(outcomes[order], reset=reset[order], **by_name(3, rows[:, order]))
    )
    for place, subject in enumerate(order):
        n = lengths[subject]
        p = by_name(3, rows[:, subject])
        alone = learner.filter(outcomes[subject, :n], reset=reset[subject, :n], **p)
        for name, values in alone.items():
            assert_allclose(batch[name][place, :n], values, rtol=1e-8, atol=1e-10, err_msg=name)


@pytest.mark.parametrize("shape", [(1,), (5,), (5, 1), (5, 2), (1, 2), (1, 5, 2), (3, 1, 1)])
def test_results_are_shaped_like_the_outcomes_and_have_a_gradient(shape):
    kappa0, outcomes = pt.dscalar(), np.random.default_rng(0).normal(size=shape)
    found = hv.HAFVF().scan(outcomes, **parameters_for(3, kappa0=kappa0))
    outputs = [found["mu"], found["elbo"], pt.grad(found["mu"].sum(), kappa0)]
    run = pytensor.function([kappa0], outputs, mode=EAGER)
    mu, elbo, gradient = run(0.4)
    assert (mu.shape, elbo.shape) == (shape, shape[:-1] or shape)
    assert_allclose(gradient, (run(0.4 + 1e-6)[0] - run(0.4 - 1e-6)[0]).sum() / 2e-6, rtol=1e-5)


@pytest.mark.parametrize("unobserved", ["delayed", "mixed"])
def test_a_reversal_after_5000_stable_outcomes_stays_finite(unobserved):
    outcomes = np.full((3, 5030, 2), np.nan)
    outcomes[:, :5000, 0], outcomes[:, 5000:-5, 0], outcomes[:, -5:, 1] = 1.0, 0.0, 1.0
    point = np.array(
        [
            [0.5, 0.1, 3.0, 0.5, 4.5, 1.5, 5.0, 1.0],
            [0.5, 0.01, 10.0, 0.002, 201.0, 1.0, 100.0, 0.25],
            [0.5, 100.0, 1.6, 200.0, 1.0, 1.5, 1.25, 20.0],
        ]
    ).T
    rows = pt.dmatrix()
    found = hv.HAFVF(unobserved=unobserved).scan(outcomes, **by_name(3, rows))
    gradient = pt.grad((found["value"] + found["uncertainty"]).sum(), rows)
    outputs = [found["mu"], found["elbo"], found["predictive_variance"], gradient]
    results = pytensor.function([rows], outputs, mode=EAGER)(point)
    assert all(np.isfinite(each).all() for each in results)
    assert results[0][0, 4999, 0] > 0.9
    assert results[0][0, 5024, 0] < 0.5


def test_in_a_pymc_model():
    outcomes = simulated_outcomes(9, options=2, subjects=(2,))
    choices = np.random.default_rng(0).integers(2, size=(2, 16))
    with pm.Model(coords={"subject": ["a", "b"]}) as model:
        kappa0 = pm.LogNormal("kappa0", dims="subject")
        value = hv.HAFVF().scan(outcomes, **parameters_for(3, kappa0=kappa0))["value"]
        pm.Bernoulli("choice", logit_p=value[..., 1] - value[..., 0], observed=choices)
    logp, gradient = model.compile_logp(mode=EAGER), model.compile_dlogp(mode=EAGER)
    moves = 1e-6 * np.eye(2)
    expected = [(logp({"kappa0_log__": h}) - logp({"kappa0_log__": -h})) / 2e-6 for h in moves]
    assert_allclose(gradient({"kappa0_log__": np.zeros(2)}), expected, rtol=1e-5)


def test_the_compiled_scan_needs_no_object_mode():
    rows = pt.dmatrix()
    found = hv.HAFVF().scan(simulated_outcomes(7, subjects=(SUBJECTS,)), **by_name(3, rows))
    cost = (found["value"] ** 2).sum()
    outputs, point = [cost, pt.grad(cost, rows)], parameter_rows(3, SUBJECTS)
    with warnings.catch_warnings():
        warnings.filterwarnings("error", message=".*object mode")
        compiled = pytensor.function([rows], outputs, mode="NUMBA")
        results = compiled(point)
    assert any(isinstance(node.op, Scan) for node in compiled.maker.fgraph.apply_nodes)
    eager = pytensor.function([rows], outputs, mode=EAGER)(point)
    for result, expected in zip(results, eager, strict=True):
        assert_allclose(result, expected, rtol=1e-10)
