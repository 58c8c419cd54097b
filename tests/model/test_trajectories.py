"""Trajectories as regressors: they line up with the user's table, and mean what they say."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from check_helpers import bandit, stand_in, stream
from helpers import fit_from_draws
from numpy.testing import assert_allclose
from scipy import stats

import hafvf_pymc as hv
from hafvf_pymc.model.graph import draw_prior
from hafvf_pymc.model.replay import draw_responses

CASES = Path(__file__).parents[1] / "cases"


def fit_of(trials, learner, draws=2):
    model = hv.Model(trials, learner)
    return fit_from_draws(model, draw_prior(model, draws, 0))


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("restarts", [False, True])
def test_results_merge_on_the_users_own_trial_numbers(restarts):
    table = pd.read_csv(CASES / "interaction.csv").head(400)
    if restarts:
        table["trial"] = table.groupby(["subject", "block"]).cumcount()
    fit = fit_of(hv.read_trials(table, reset="block"), hv.RescorlaWagner(), 30)
    keys = ["subject", "trial", *["block"] * restarts]
    merged = table.merge(fit.trajectories(), on=keys, validate="one_to_one")
    assert len(merged) == len(table) and (merged["outcome_x"] == merged["outcome_y"]).all()
    assert list(fit.idata["constant_data"]["obs_trial"]) == list(table["trial"])
    assert list(fit.loo().elpd_i["trial"]) == list(table["trial"])
    assert len(hv.compare({"a": fit, "b": fit})) == 2
    assert hv.plots.trajectories(fit).table["trial"].min() == 1


def test_the_prediction_error_is_the_outcome_less_the_value():
    found = fit_of(hv.read_trials(CASES / "prediction_error.csv"), hv.HAFVF()).trajectories()
    assert_allclose(found["prediction_error"], found["outcome"] - found["value"], atol=1e-12)
    assert_allclose(found["update_error"], found["outcome"] - found["stored_value"], atol=1e-12)
    assert not np.allclose(found["value"], found["stored_value"])
    last = found.groupby(["subject", "option"]).shift()
    again = last["trial"] == found["trial"] - 1
    assert_allclose(found["stored_value"][again], last["value_after"][again])


def test_kept_columns_follow_their_rows_and_never_replace_the_models():
    table = pd.read_csv(CASES / "interaction.csv").head(200).assign(value=np.arange(200.0))
    table = table.sort_values("trial", kind="stable").reset_index(drop=True)
    fit = fit_of(hv.read_trials(table), hv.RescorlaWagner())
    found = fit.trajectories(keep=["block", "value", "subject"])
    assert list(found["block"]) == list(table["block"])
    assert list(found["value_input"]) == list(table["value"])
    assert list(found["value"]) == list(fit.trajectories()["value"])
    with pytest.raises(hv.InputError, match="Did you mean 'block'"):
        fit.trajectories(keep="blok")


def test_choice_probability_and_surprise_follow_from_the_values():
    trials = bandit()
    trials.table["counts"] = np.arange(len(trials)) % 2
    priors = {"inverse_temperature": 3, "stickiness": 0, "lapse": 0, "mu0": 0.5}
    fit = stand_in(hv.Model(trials, hv.RescorlaWagner(), priors=priors, scored="counts"), 2)
    every, found = fit.trajectories("all", draws=1), fit.trajectories(draws=1)
    weights = np.exp(3 * every["value"])
    chances = (weights / weights.groupby("row").sum())[every["chosen"].to_numpy()]
    assert_allclose(found["choice_probability"], chances)
    assert every["choice_probability"].notna().equals(every["chosen"])
    chance = np.clip(found["value"], 0.01, 0.99)
    assert_allclose(found["surprise"], -stats.bernoulli.logpmf(found["outcome"], chance))


def test_the_surprise_of_a_continuous_outcome_is_normal():
    found = stand_in(hv.Model(stream(), hv.RescorlaWagner(), hv.Report())).trajectories(draws=1)
    sd = (found["prediction_error"] ** 2).groupby(found["subject"]).transform("mean") ** 0.5
    assert_allclose(found["surprise"], -stats.norm.logpdf(found["outcome"], found["value"], sd))
    assert "choice_probability" not in found

    priors = {"mu0": 0.4, "kappa0": 2, "alpha0": 3, "beta0": 0.02}
    fit = stand_in(hv.Model(stream(), hv.HAFVF(), hv.Report(), priors=priors))
    first = fit.trajectories(draws=1).iloc[0]
    sd = np.sqrt(0.02 / (3 - 1) * (1 + 1 / 2))
    assert first["surprise"] == pytest.approx(-stats.norm.logpdf(first["outcome"], 0.4, sd))


@pytest.mark.parametrize(
    ("learner", "deadline", "no_response"),
    [(hv.BayesianQ(), None, None), (hv.RescorlaWagner(), 2, None), (hv.RescorlaWagner(), 2, 1)],
)
def test_a_diffusions_choice_probability_is_the_share_of_simulated_choices(
    learner, deadline, no_response
):
    trials = replace(bandit(["s1"]), no_response=no_response)
    priors = {"lapse": 0.1, "non_decision": 0.3} | ({"boundary": 3} if deadline else {})
    model = hv.Model(trials, learner, hv.Diffusion(deadline=deadline), priors=priors)
    one = draw_prior(model, 1, 3)
    drawn = draw_responses(model, one.isel(sample=[0] * 1500), np.random.default_rng(0))
    share = (drawn[..., 0] == model.trials.choice).mean(axis=0)
    assert np.ptp(share) > 0.2
    found = fit_from_draws(model, one, 1).trajectories()
    assert_allclose(found["choice_probability"], share, atol=0.045)
