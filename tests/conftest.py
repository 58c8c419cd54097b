"""Compiling a model takes most of a minute, so the tests that sample share two forms: the default
model and the delta rule, each for 8 subjects with 2 options and binary outcomes."""

import random
import warnings

import matplotlib
import numpy as np
import pytest
from helpers import fit_without_sampling

import hafvf_pymc as hv

matplotlib.use("Agg")


@pytest.fixture(scope="session")
def study():
    table = hv.simulate(
        hv.tasks.Reversal(blocks=(10,)),
        subjects=8,
        trials=40,
        parameters={"inverse_temperature": 8, "lapse": 0.02},
        covariates={"group": ["a", "b"] * 4, "age": [20, 31, 45, 28, 60, 52, 37, 24]},
        random_seed=1,
    )
    return table.assign(half=(table["trial"] > 20).astype(int))


@pytest.fixture(scope="session")
def study_trials(study):
    return hv.read_trials(study)


@pytest.fixture(scope="session")
def real_fit(study_trials):
    with warnings.catch_warnings(action="ignore", category=hv.FitWarning):
        return hv.Model(study_trials).fit(random_seed=1, progressbar=False)


@pytest.fixture(autouse=True)
def repeatable_entropy(monkeypatch):
    """Calls with no seed still differ from each other, but not from one test run to the next."""
    bits = random.Random(0).getrandbits
    monkeypatch.setattr(np.random.bit_generator, "randbits", bits)
    monkeypatch.setattr("secrets.randbits", bits)


@pytest.fixture
def no_sampling(monkeypatch):
    monkeypatch.setattr("hafvf_pymc.inference.run._draws", fit_without_sampling)
