"""Trajectories as regressors: they line up with the user's table, and mean what they say."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import fit_from_draws
from numpy.testing import assert_allclose

import hafvf_pymc as hv
from hafvf_pymc.model.graph import draw_prior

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
