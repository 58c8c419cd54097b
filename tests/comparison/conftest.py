"""Models with one free parameter, whose posterior is known on a grid, so no sampler is needed."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from helpers import fit_from_draws
from scipy import special, stats

import hafvf_pymc as hv


def chances(table, rate, temperature, lapse=0.02):
    """P(choice 1) on each row under the delta rule: (value of the temperature, row)."""
    gaps = []
    for _, own in table.groupby("subject", sort=False):
        value = np.full(2, 0.5)
        for choice, outcome in zip(own["choice"], own["outcome"], strict=True):
            gaps.append(value[1] - value[0])
            value[choice] += rate * (outcome - value[choice])
    return (1 - lapse) * special.expit(np.outer(temperature, gaps)) + lapse / 2


class Grid:
    """The delta rule with a shared inverse temperature, written without the package."""

    values = np.exp(np.linspace(-4, 4, 2001))
    log_prior = stats.norm.logpdf(np.log(values))

    def __init__(self, table, rate=0.4):
        self.table, self.rate = table, rate
        self.log_likelihood = self.log_likelihood_at(self.values)
        temperature = hv.Prior("shared", median=1, width=1, bounds=(0, np.inf))
        self.priors = {"learning_rate": rate, "lapse": 0.02, "inverse_temperature": temperature}
        self.model = self.model_of(hv.read_trials(table))

    def model_of(self, trials, **options):
        response = hv.Softmax(stickiness=False)
        return hv.Model(trials, hv.RescorlaWagner(), response, priors=self.priors, **options)

    def log_likelihood_at(self, values):
        ones = chances(self.table, self.rate, values)
        return np.log(np.where(self.table["choice"] == 1, ones, 1 - ones))

    def posterior(self, rows):
        return special.softmax(self.log_prior + self.log_likelihood[:, rows].sum(axis=1))

    def predict(self, fitted, scored):
        return np.log(self.posterior(fitted) @ np.exp(self.log_likelihood[:, scored]))

    def fit(self, model=None, draws=1000):
        """Draws at even quantiles of the exact posterior, given the rows that the model scores."""
        model = model or self.model
        weights = self.posterior(model.trials.table.index[model.observations.row])
        levels = np.random.default_rng(0).permutation((np.arange(draws) + 0.5) / draws)
        values = np.interp(levels, np.cumsum(weights) - weights / 2, self.values)
        return fit_from_draws(model, xr.Dataset({"inverse_temperature": ("sample", values)}))


@pytest.fixture(scope="session")
def table():
    """Eight simulated subjects of unequal length who follow the delta rule."""
    rng, rows = np.random.default_rng(0), []
    for subject in range(8):
        value = np.zeros(2)
        for _ in range(20 + 2 * subject):
            choice = int(rng.random() < special.expit(2 * (value[1] - value[0])))
            outcome = int(rng.random() < (0.35, 0.65)[choice])
            value[choice] += 0.4 * (2 * outcome - 1 - value[choice])
            rows.append((f"s{subject}", choice, outcome))
    return pd.DataFrame(rows, columns=["subject", "choice", "outcome"])


@pytest.fixture(scope="session")
def make_grid():
    return Grid


@pytest.fixture(scope="session")
def grid(table):
    return Grid(table)
