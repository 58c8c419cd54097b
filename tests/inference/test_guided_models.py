"""The default sampler serves every kind of model, and agrees with NUTS where that works."""

from itertools import chain, repeat

import numpy as np
import pytest

import hafvf_pymc as hv
from hafvf_pymc.inference.guided.driver import drive
from hafvf_pymc.inference.guided.verdict import Verdict
from hafvf_pymc.posterior.summary import convergence, reported_draws

pytestmark = [
    pytest.mark.xdist_group("delta"),
    pytest.mark.filterwarnings("ignore::hafvf_pymc.FitWarning"),
]


def assert_same_posterior(model):
    """Every reported value has the same quartiles, within Monte Carlo error."""
    ours, theirs = (
        reported_draws(model, model.fit(**settings, random_seed=1, progressbar=False).posterior)[1]
        for settings in ({}, {"sampler": "nutpie", "draws": 1000})
    )
    for share in (0.25, 0.5, 0.75):
        edge = np.quantile(theirs, share, axis=(1, 2), keepdims=True)
        below = [(draws < edge).astype(float) for draws in (ours, theirs)]
        errors = sum(share * (1 - share) / convergence(each)["ess_bulk"] for each in below) ** 0.5
        assert errors.max() < 0.04
        assert (abs(below[0].mean(axis=(1, 2)) - share) < 4 * errors).all()


def test_a_smooth_study_against_nuts(study_trials):
    assert_same_posterior(hv.Model(study_trials, hv.RescorlaWagner()))


def test_effects_poolings_and_distributions_against_nuts(study_trials):
    priors = {
        "stickiness": "independent",
        "learning_rate": hv.Prior(distribution={"name": "Beta", "alpha": 2, "beta": 3}),
        "lapse": 0.02,
    }
    effects = ["learning_rate ~ group", "inverse_temperature ~ half"]
    assert_same_posterior(
        hv.Model(study_trials, hv.RescorlaWagner(), priors=priors, effects=effects)
    )


def test_a_slow_study_keeps_several_rounds(study_trials, monkeypatch):
    def slow(history):
        count = history.common.shape[1]
        return Verdict(count, max(next(needs) / count, 1.0), 1.0, False)

    needs = chain([10_000] * 7, repeat(420))  # the first four rounds, then one and two candidates
    monkeypatch.setattr(Verdict, "of", slow)
    model = hv.Model(study_trials, hv.RescorlaWagner())
    fit = model.fit(random_seed=1, progressbar=False)
    assert fit.diagnose().ok and (fit.run["refinements"], fit.run["extra_tune"]) == (2, 0)
    assert "refitted 2 times" in fit.methods() and "nutpie" not in fit.methods()
    assert not fit.run["drafted"] and "by the exact likelihood" in fit.methods()


def test_draws_are_thinned_once_there_are_too_many(study_trials, monkeypatch):
    monkeypatch.setattr("hafvf_pymc.inference.guided.sampler.MOST_DRAWS", 600)

    def until_thinned(sampler, target, *rest):
        drive(sampler, target._replace(converged=lambda _: sampler.thin > 1), *rest)

    monkeypatch.setattr("hafvf_pymc.inference.guided.fitting.drive", until_thinned)
    fit = hv.Model(study_trials, hv.RescorlaWagner()).fit(random_seed=1, progressbar=False)
    assert fit.run["thin"] == 2 and 400 <= fit.run["draws"] <= 600


def test_one_subject_converges(study_trials):
    model = hv.Model(study_trials.select(study_trials.subjects[:1]), hv.RescorlaWagner())
    diagnosis = model.fit(random_seed=1, progressbar=False).diagnose()
    assert diagnosis.ok and "moves of single subjects" in str(diagnosis)
