"""Small studies and stand-in posteriors for the tests of checks, plots and the report."""

import numpy as np
import pandas as pd
import xarray as xr
from helpers import fit_from_draws

import hafvf_pymc as hv
from hafvf_pymc.model.graph import draw_prior


def stand_in(model, draws=40, chains=2):
    return fit_from_draws(model, draw_prior(model, draws, 0), chains)


def with_predictions(model, predicted, history=None):
    """A fit whose check holds these responses, (replicate, observation[, field])."""
    fit, predicted = stand_in(model, 2), np.array(predicted)
    dims = ("chain", "draw", "obs", "field")[: predicted.ndim + 1]
    attrs = {"kind": "one_step" if history is None else "generative"}
    fit.idata["posterior_predictive"] = xr.Dataset(
        {model.response.variable: (dims, predicted[None])}, attrs=attrs
    )
    if history is not None:
        fit.idata["posterior_predictive_history"] = xr.Dataset(
            {name: (("chain", "draw", "row"), np.array([each])) for name, each in history.items()}
        )
    return fit


def bandit(subjects=("s1", "s2", "s3"), length=30, options=("A", "B"), payoffs=True):
    """Random choices in a bandit that reverses halfway."""
    rng, n = np.random.default_rng(0), len(subjects) * length
    best = np.tile(np.arange(length) >= length / 2, len(subjects)).astype(int)
    paid = (rng.random((n, 2)) < np.where(best[:, None] == [0, 1], 0.8, 0.2)).astype(float)
    choice, labels = rng.integers(2, size=n), np.array(options)
    table = pd.DataFrame({"subject": np.repeat(subjects, length), "best": labels[best]})
    table = table.assign(choice=labels[choice], outcome=paid[np.arange(n), choice])
    table["rt"] = rng.uniform(0.4, 2, n)
    if payoffs:
        table[[f"payoff_{option}" for option in options]] = paid
    return hv.read_trials(table, options=list(options))


def stream():
    rng, mean = np.random.default_rng(0), np.tile(np.repeat([0.3, 0.7], 15), 2)
    table = pd.DataFrame({"subject": np.repeat(["s1", "s2"], 30), "mean": mean})
    return hv.read_trials(
        table.assign(outcome=rng.normal(mean, 0.1), report=rng.normal(mean, 0.05))
    )


def two_step():
    rng, names = np.random.default_rng(0), ("choice", "second_choice", "outcome")
    table = pd.DataFrame({name: rng.integers(2, size=60) for name in names})
    table["state"] = table["choice"] ^ (rng.random(60) < 0.3)
    return hv.read_trials(table.assign(subject=np.repeat(["s1", "s2"], 30)))
