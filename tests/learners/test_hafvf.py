"""What `HAFVF.filter` computes."""

import json
from pathlib import Path

import numpy as np
import pytest
from kernel.plain_filter import PlainFilter, parameters_for, plain_filter, simulated_outcomes
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import hafvf_pymc as hv

CASES = json.loads((Path(__file__).parents[1] / "reference" / "filter.json").read_text())
SCHEMES = ["frozen", "delayed", "optimistic", "pessimistic", "mixed"]
NAN = np.nan


def assert_matches(found, expected, rtol=1e-8, atol=1e-10):
    for name, values in expected.items():
        assert_allclose(found[name], values, rtol=rtol, atol=atol, err_msg=name)


@pytest.mark.parametrize("case", CASES, ids=lambda c: "-".join(map(str, c["options"].values())))
def test_reference_values(case):
    found = hv.HAFVF(**case["options"]).filter(
        np.array(case["outcomes"], float), **case["parameters"]
    )
    assert_matches(found, case["after"], rtol=1e-7, atol=0)


@pytest.mark.parametrize("levels", [1, 2, 3])
@pytest.mark.parametrize("stability", ["shared", "per_option"])
@pytest.mark.parametrize("unobserved", SCHEMES)
def test_against_a_plain_loop_with_resets(unobserved, stability, levels):
    options = {"unobserved": unobserved, "stability": stability, "levels": levels}
    outcomes, p = simulated_outcomes(1, trials=20), parameters_for(levels)
    reset = np.isin(np.arange(20), [0, 13, 14])
    assert {0, 1, 2} <= set(np.isfinite(outcomes).sum(axis=1))
    found = hv.HAFVF(**options).filter(outcomes, reset=reset, **p)
    assert_matches(found, plain_filter(outcomes, p, reset=reset, **options))


@pytest.mark.parametrize("c", [0.0, 1.0])
@pytest.mark.parametrize("sweeps", [6, None])
def test_two_levels_at_the_ends_of_the_range_of_c(c, sweeps):
    learner, outcomes = hv.HAFVF(levels=2, sweeps=sweeps), simulated_outcomes(2)
    near = learner.filter(outcomes, **parameters_for(2, c=abs(c - 1e-11)))
    assert_matches(learner.filter(outcomes, **parameters_for(2, c=c)), near, rtol=1e-7)


@pytest.mark.parametrize("phi0", [(4.5, 1.5), (1e4, 1.0)])
def test_a_very_long_lag(phi0):
    outcomes = np.full((3006, 2), NAN)
    outcomes[:4, 0], outcomes[-3:-1, 1], outcomes[-2:, 0] = [1, 1.2, 0.9, 1.1], -0.5, -1
    p = parameters_for(3, phi0=phi0)
    plain = PlainFilter(2, "delayed", 3, p)
    for shown in outcomes[:-2]:
        plain.step(shown)
    found = hv.HAFVF().filter(outcomes, **p).isel(trial=-2)
    assert_allclose(found.value, [theta[0] for theta in plain.read()], rtol=1e-7)
    assert_allclose(found.elbo, plain.step(outcomes[-2]), rtol=1e-6)
    assert_allclose(
        [found.mu, found.kappa, found.alpha, found.beta], np.transpose(plain.theta), 1e-7
    )
    assert_allclose([found.phi1[0], found.phi2[0]], plain.phi, rtol=1e-7)


def test_an_ignored_belief_wanes_to_the_prior_only_when_delayed():
    outcomes, p = np.array([[1.0, NAN]] * 10 + [[NAN, -1.0]] * 400), parameters_for(3)
    read = {s: hv.HAFVF(unobserved=s).filter(outcomes, **p).sel(option=0) for s in SCHEMES}
    delayed, initial = read.pop("delayed"), np.sqrt(0.8 / (0.4 * 2))
    assert_allclose(delayed.value[10], delayed.mu[9], rtol=1e-14)
    assert_allclose([delayed.value[-1], delayed.uncertainty[-1]], [0.2, initial], atol=0.02)
    assert all(each.uncertainty[-1] < 0.8 * initial for each in read.values())


def test_the_fixed_point_is_found_where_plain_steps_cycle():
    outcomes = np.array([[1, NAN]] * 20 + [[NAN, -1]] * 50 + [[-1, NAN]])
    p = {"mu0": 0, "kappa0": 1, "alpha0": 8, "beta0": 0.05, "phi0": (2, 2), "psi0": (5, 1)}
    found = hv.HAFVF(sweeps=None).filter(outcomes, **p)
    settled = np.array([[found.phi1, found.phi2], [found.psi1, found.psi2]])[..., 0]
    plain = PlainFilter(2, "delayed", 3, p)
    for t, shown in enumerate(outcomes):
        plain.step(shown, settled=settled[..., t])
        assert np.abs(plain.residual).max() < 1e-8
    assert_allclose(found.mu[-1], [theta[0] for theta in plain.theta], rtol=1e-8)


@pytest.mark.parametrize("alpha0", [2, 8])
def test_longer_steps_end_on_the_same_peak_as_plain_ones(alpha0):
    """The last outcome grows from a fluke into a change, where the peak jumps."""
    p = {"mu0": 0, "kappa0": 0.05, "alpha0": alpha0, "beta0": 0.1, "phi0": (9, 1.2)}
    for surprise in np.linspace(0, 2, 25):
        outcomes = [0.05, -0.05] * 10 + [surprise]
        found, plain = (hv.HAFVF(sweeps=n).filter(outcomes, **p) for n in (None, 1000))
        assert_allclose([found.phi1, found.phi2], [plain.phi1, plain.phi2], rtol=1e-7)


@pytest.mark.parametrize("seed", range(3))
def test_no_forgetting_is_conjugate_updating(seed):
    rng = np.random.default_rng(seed)
    x, n = rng.normal(1, 2, 40), 40
    mu0, kappa0, alpha0, beta0 = rng.uniform(0.2, 3, 4)
    found = hv.HAFVF(levels=1).filter(x, mu0=mu0, kappa0=kappa0, alpha0=alpha0, beta0=beta0, w=1)
    kappa, alpha = kappa0 + n, alpha0 + n / 2
    beta = beta0 + n * x.var() / 2 + kappa0 * n * (x.mean() - mu0) ** 2 / (2 * kappa)
    expected = {
        "mu": (kappa0 * mu0 + x.sum()) / kappa,
        "kappa": kappa,
        "alpha": alpha,
        "beta": beta,
    }
    assert_matches(found.isel(trial=-1), expected, rtol=1e-12)
    assert_allclose(found.learning_rate[:, 0], 1 / (kappa0 + 1 + np.arange(n)), rtol=1e-12)
    joint = stats.multivariate_t(
        [mu0] * n, beta0 / alpha0 * (np.eye(n) + 1 / kappa0), df=2 * alpha0
    )
    assert_allclose(found.elbo.sum(), joint.logpdf(x), rtol=1e-10)


@pytest.mark.parametrize("levels", [1, 2, 3])
@pytest.mark.parametrize("unobserved", SCHEMES)
def test_the_delta_rule_identity(unobserved, levels):
    outcomes, reset = simulated_outcomes(3), np.arange(16) == 9
    learner = hv.HAFVF(unobserved=unobserved, levels=levels)
    found = learner.filter(outcomes, reset=reset, **parameters_for(levels))
    before = np.where(reset[:, None], 0.2, found.mu.shift(trial=1, fill_value=0.2))
    seen = np.isfinite(outcomes)
    updated = seen | (unobserved not in ("frozen", "delayed"))
    assert_array_equal(np.isfinite(found.learning_rate), updated)
    moved = before + found.learning_rate * (found.effective_outcome - before)
    assert_allclose(np.where(updated, moved, before), found.mu, rtol=1e-11)
    assert_allclose(found.prediction_error.data[seen], (outcomes - before)[seen], rtol=1e-11)
    assert_array_equal(found.memory, found.kappa)
    assert_allclose(
        found.expected_w, 0.85 if levels == 1 else found.phi1 / (found.phi1 + found.phi2)
    )
    if levels > 1:
        expected = 0.8 if levels == 2 else found.psi1 / (found.psi1 + found.psi2)
        assert_allclose(found.expected_b, expected)


@pytest.mark.parametrize(("shift", "scale"), [(50, 100), (-3, -0.5), (1e6, 1), (0, 1e-9), (0, 1e9)])
@pytest.mark.parametrize("unobserved", SCHEMES)
def test_shift_and_scale_equivariance(unobserved, shift, scale):
    learner, outcomes = hv.HAFVF(unobserved=unobserved), simulated_outcomes(4)
    base = learner.filter(outcomes, **parameters_for(3))
    p = parameters_for(3, mu0=shift + scale * 0.2, beta0=0.8 * scale**2)
    found = learner.filter(shift + scale * outcomes, **p)
    found["mu"], found["value"] = (found.mu - shift) / scale, (found.value - shift) / scale
    found["beta"] = found.beta / scale**2
    found["elbo"] = found.elbo + np.log(abs(scale)) * found.learning_rate.count("option")
    same = ["mu", "value", "kappa", "alpha", "beta", "phi1", "phi2", "psi1", "psi2", "elbo"]
    assert_matches(found, base[same], rtol=1e-7, atol=1e-8)


@pytest.mark.parametrize("stability", ["shared", "per_option"])
@pytest.mark.parametrize("unobserved", SCHEMES)
def test_the_order_of_options_changes_nothing(unobserved, stability):
    learner = hv.HAFVF(unobserved=unobserved, stability=stability)
    outcomes, order = simulated_outcomes(5), [2, 0, 1]
    expected = learner.filter(outcomes, **parameters_for(3)).isel(option=order)
    assert_matches(learner.filter(outcomes[:, order], **parameters_for(3)), expected)


def test_many_options():
    outcomes, p = simulated_outcomes(6, trials=6, options=13), parameters_for(3)
    assert_matches(
        hv.HAFVF().filter(outcomes, **p), plain_filter(outcomes, p, unobserved="delayed")
    )


STABLE = {"mu0": 0, "kappa0": 0.1, "alpha0": 3, "beta0": 0.3, "phi0": (100, 1)}


def test_an_outlier_moves_the_belief_less_after_longer_stable_training():
    shifts = []
    for length in (4, 16, 64):
        mu = hv.HAFVF().filter(np.append(np.resize([0.3, -0.3], length), 2), **STABLE)["mu"]
        shifts.append((mu[-1] - mu[-2]).item())
    assert shifts[0] > 1.3 * shifts[1] > 1.3**2 * shifts[2] > 0


def test_the_expected_weight_drops_at_a_change_and_recovers():
    outcomes = np.repeat([0, 3], 80) + np.resize([0.3, -0.3], 160)
    w = hv.HAFVF().filter(outcomes, **STABLE | {"phi0": (30, 2)})["expected_w"].data[:, 0]
    assert 80 <= w.argmin() < 85 and w[79] - w.min() > 10 * np.ptp(w[40:80])
    assert abs(w[-1] - w[79]) < (w[79] - w.min()) / 10
