"""What a user adds to `model.pymc` is part of the fit, or is refused."""

import numpy as np
import pymc as pm
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import hafvf_pymc as hv
from hafvf_pymc.model.graph import draw_prior
from hafvf_pymc.model.replay import log_likelihood

pytestmark = pytest.mark.filterwarnings("ignore::hafvf_pymc.errors.FitWarning")
QUIET = {"random_seed": 1, "progressbar": False, "cores": 1}


@pytest.fixture
def model(study):
    trials = hv.read_trials(study.head(6), options=["A", "B"])
    priors = {"learning_rate": 0.4, "inverse_temperature": 3, "lapse": 0.02}
    return hv.Model(trials, hv.RescorlaWagner(), priors=priors)


def pull_stickiness_to(model, value):
    with model.pymc as built:
        pm.Potential("pull", pm.logp(pm.Normal.dist(value, 0.5), built["stickiness"]).sum())


def test_a_potential_moves_the_posterior_as_importance_sampling_says(model):
    prior = draw_prior(model, 4000, 0)
    values, likelihood = prior["stickiness"].data[:, 0], log_likelihood(model, prior).sum(axis=1)
    without = special.softmax(likelihood) @ values
    expected = special.softmax(likelihood + stats.norm.logpdf(values, -1.5, 0.5)) @ values
    pull_stickiness_to(model, -1.5)
    fit = model.fit(draws=500, chains=2, **QUIET)
    found = fit.summary().loc["stickiness"]
    assert abs(found["mean"] - expected) < 0.25 * found["sd"] < abs(without - expected) / 8
    assert "additions to model.pymc into account (pull)" in repr(fit.diagnose())


def test_a_deterministic_is_computed_from_the_draws(model, no_sampling):
    with model.pymc as built:
        pm.Deterministic("odds", pm.math.exp(built["stickiness"]), dims="subject")
    posterior = model.fit(**QUIET).idata["posterior"]
    assert_allclose(posterior["odds"], np.exp(posterior["stickiness"]))


@pytest.mark.parametrize("settings", [{"method": "laplace"}, {"checkpoint": "state.npz"}])
def test_a_method_that_would_ignore_a_potential_is_refused(model, settings, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pull_stickiness_to(model, 0)
    with pytest.raises(hv.InputError, match=r"additions \(pull\)"):
        model.fit(**settings, **QUIET)


def test_changed_data_are_refused(model):
    pm.set_data({"observed": 1 - model.pymc["observed"].get_value()}, model=model.pymc)
    with pytest.raises(hv.InputError, match=r"'observed' of model\.pymc were changed"):
        model.fit(**QUIET)
