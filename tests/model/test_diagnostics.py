import json

import numpy as np
import pytest
from helpers import fit_from_draws

import hafvf_pymc as hv
from hafvf_pymc.model.graph import draw_prior
from hafvf_pymc.posterior.diagnostics import what_ran

pytestmark = pytest.mark.xdist_group("diagnostics")


@pytest.fixture(scope="module")
def independent_draws(study_trials):
    return draw_prior(hv.Model(study_trials), 2000, 0)


@pytest.fixture
def fit(study_trials, independent_draws):
    """As from a perfect sampler. Each test may spoil its own copy."""
    return fit_from_draws(hv.Model(study_trials), independent_draws.copy(deep=True), chains=4)


def finding(fit, words):
    (found,) = (each for each in fit.diagnose().findings if words in each.headline)
    return found


def test_good_draws_pass_and_the_prior_is_called_uninformed(fit):
    diagnosis = fit.diagnose()
    assert diagnosis.ok and "kappa0" in finding(fit, "say little").headline
    assert diagnosis.information["ratio"].between(0.9, 1.1).all()
    assert 0 < diagnosis.figures["sweeps_value_gap_max"] < 0.1


def test_a_stray_chain_is_traced_to_its_subject_and_parameter(fit):
    fit.idata["posterior"]["stickiness"].data[0, :, 2] += 30
    assert finding(fit, "disagree on subject").subjects == ("s3",)
    assert "s3 (stickiness: 75% near" in finding(fit, "two modes").headline
    assert not fit.diagnose().ok and "Not to be trusted" in repr(fit)


def test_a_mode_at_a_bound_is_no_limit_if_there_is_another(fit):
    draws = fit.idata["posterior"]["phi0_mode"].data
    draws[..., :2] = np.random.default_rng(0).lognormal(np.log(0.004), 0.05, (4, 500, 2))
    draws[:, :100, 1] = 0.9
    assert finding(fit, "phi0_mode is close to its bound").subjects == ("s1",)
    modes = "s2 (phi0_mode: 80% near 0.004 and 20% near 0.9)"
    assert modes in finding(fit, "two modes").headline


def test_two_modes_of_the_group_are_named_once_and_are_no_repeat_of_the_prior(fit):
    for name in ("stickiness", "stickiness_group", "stickiness_loc"):
        fit.idata["posterior"][name].data[:, :100] += 30
    assert "the whole group (stickiness: 80% near" in finding(fit, "two modes").headline
    assert "stickiness" not in finding(fit, "say little").headline


def test_a_parameter_that_follows_the_groups_modes_is_named_with_them(fit):
    posterior = fit.idata["posterior"]
    posterior["stickiness_group"].data[:, :100] += 30
    posterior["kappa0_group"].data[:, :100] *= np.exp(-2.8)  # too near for a valley of its own
    for text in (finding(fit, "two modes").headline, fit.methods()):
        assert "; kappa0: 80% near" in text and "beta0: 80%" not in text
    assert "kappa0" not in finding(fit, "say little").headline


def test_a_group_that_has_not_converged_is_named(fit):
    fit.idata["posterior"]["kappa0_group"].data[0] *= 3
    assert finding(fit, "disagree on kappa0_group").serious


@pytest.mark.parametrize(
    ("run", "advice"),
    [
        ({}, "Leave out `draws`"),
        ({"interrupted": True}, "run to its end"),
        ({"until_converged": True}, "Share or fix"),
    ],
)
def test_the_advice_on_chains_that_disagree_suits_how_they_ran(fit, run, advice):
    fit.idata["posterior"]["kappa0_group"].data[0] *= 3
    default = {"sampler": "auto", "thin": 1, "rough_subjects": []}
    fit.idata.attrs["hafvf_run"] = json.dumps(fit.run | default | run)
    assert advice in finding(fit, "disagree on kappa0_group").advice


@pytest.mark.parametrize("peaks", [1, 3])
def test_leaps_of_the_group_are_named_only_if_they_ran(fit, peaks):
    run = {"sampler": "auto", "thin": 1, "rough_subjects": [], "group_peaks": peaks}
    fit.idata.attrs["hafvf_run"] = json.dumps(fit.run | run)
    assert (f"between {peaks} peaks" in what_ran(fit)) == (peaks > 1)
    assert (f"found {peaks} separate peaks" in fit.methods()) == (peaks > 1)


@pytest.mark.parametrize(("count", "serious"), [(2, False), (3, True)])
def test_more_than_a_thousandth_of_divergences_is_serious(fit, count, serious):
    fit.idata["sample_stats"]["diverging"].data[0, :count] = True
    assert finding(fit, "diverged").serious == serious
    assert ("target_accept=0.99" in finding(fit, "diverged").advice) == serious


def test_smaller_steps_are_not_advised_to_a_fit_that_took_them(fit):
    fit.idata["sample_stats"]["diverging"].data[0, :9] = True
    fit.idata.attrs["hafvf_run"] = json.dumps(fit.run | {"final_target_accept": 0.99})
    assert "target_accept" not in finding(fit, "diverged").advice


def test_restarted_chains_are_said_to_be_able_to_hide_a_mode(fit):
    assert "restarted" not in repr(fit.diagnose())
    fit.idata.attrs["hafvf_run"] = json.dumps(fit.run | {"restarts": 2})
    assert "hide a second mode" in finding(fit, "2 lagging chains restarted").advice


@pytest.mark.parametrize(("name", "bound", "side"), [("alpha0", 10, -1), ("beta0", 0.0005, 1)])
def test_a_value_at_its_bound_is_named(fit, name, bound, side):
    values = fit.idata["posterior"][name].data
    values[:, :, 4] = bound + side * 1e-3 * values[:, :, 4]
    assert finding(fit, f"{name} sits at its bound of {bound}").subjects == ("s5",)


def test_a_value_near_a_natural_end_is_not_called_a_limit(fit):
    fit.idata["posterior"]["inverse_temperature"].data[:, :, 4] *= 1e-3
    found = finding(fit, "inverse_temperature is close to its bound of 0")
    assert found.subjects == ("s5",) and "limit" not in found.advice


def test_a_distant_upper_bound_does_not_put_ordinary_values_at_the_lower_one(study_trials):
    model = hv.Model(study_trials, priors={"alpha0": hv.Prior(bounds=(1.6, 1000))})
    fit = fit_from_draws(model, draw_prior(model, 400, 0), chains=4)
    fit.idata["posterior"]["alpha0"].data[:] = [1.65, 2.5, 3, 4, 6, 10, 20, 40]
    assert finding(fit, "alpha0 sits at its bound of 1.6").subjects == ("s1",)


def test_values_that_press_on_an_imposed_bound_are_named(fit):
    fit.idata["posterior"]["alpha0"].data[:] = np.linspace(9.72, 9.78, 8)
    fit.idata["posterior"]["phi0_mode"].data[:] = 0.965  # as near, but to a natural end
    assert len(finding(fit, "alpha0 sits at its bound of 10").subjects) == 8
    assert "its bound of 1 " not in repr(fit.diagnose())
