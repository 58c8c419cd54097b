"""PyMC's and ArviZ's own functions on a fit, as docs/checks.md describes them."""

import arviz as az
import numpy as np
import pymc as pm
import pytest
from helpers import fit_from_draws
from numpy.testing import assert_allclose

import hafvf_pymc as hv
from hafvf_pymc._util.eager import EAGER
from hafvf_pymc.model.graph import draw_prior
from hafvf_pymc.model.replay import log_likelihood

QUICK = {"progressbar": False, "compile_kwargs": {"mode": EAGER}}


def fit_of(trials, *parts, **options):
    model = hv.Model(trials, *parts, **options)
    return fit_from_draws(model, draw_prior(model, 100, 0))


@pytest.fixture
def fit(study):
    trials = hv.read_trials(study[study["trial"] <= 6])
    return fit_of(trials, hv.RescorlaWagner(), effects="learning_rate ~ age")


@pytest.mark.filterwarnings("ignore::pymc.exceptions.ImplicitFreezeWarning")
def test_pymc_predicts_from_the_fits_draws(fit):
    drawn = pm.sample_posterior_predictive(fit.idata, fit.model.pymc, random_seed=0, **QUICK)
    same = (drawn["posterior_predictive"]["choice"] == fit.idata["observed_data"]["choice"]).data
    chance = np.exp(log_likelihood(fit.model, fit.samples())).reshape(same.shape)
    for part in (chance < 0.3, chance > 0.7):
        assert same[part].mean() == pytest.approx(chance[part].mean(), abs=0.03)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_loo_makes_pymcs_log_likelihood_fit_for_arviz(fit):
    pm.compute_log_likelihood(fit.idata, model=fit.model.pymc, **QUICK)
    theirs = fit.idata["log_likelihood"]["choice"].to_numpy().copy()
    assert fit.loo().elpd == pytest.approx(az.loo(fit.idata).elpd)
    assert_allclose(fit.idata["log_likelihood"]["choice"], theirs, atol=1e-8)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_loo_pit_takes_one_field_of_a_diffusion():
    parts = (hv.Kalman(), hv.Diffusion())
    table = hv.simulate("reversal", *parts, subjects=2, trials=8, random_seed=1)
    fit = fit_of(hv.read_trials(table), *parts)
    fit.posterior_predictive(draws=None, random_seed=0)
    fit.loo()
    times = fit.idata.sel(field="rt")
    weights = np.exp(az.loo(fit.idata, pointwise=True).log_weights)
    faster = times["posterior_predictive"]["choice_rt"] < times["observed_data"]["choice_rt"]
    expected = (weights * faster).sum(("chain", "draw"))
    assert_allclose(az.loo_pit(times)["choice_rt"], expected, atol=1e-6)
