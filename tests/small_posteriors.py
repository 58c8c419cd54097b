"""Hierarchies with a NumPy function for a likelihood, whose posterior can be had otherwise."""

import numpy as np
import pytest

from hafvf_pymc.inference.guided.driver import drive
from hafvf_pymc.inference.guided.group import Group
from hafvf_pymc.inference.guided.sampler import Sampler, Target
from hafvf_pymc.posterior.summary import convergence


def hierarchy(subjects, own=1, tied=0, correlated=False):
    """The common values are the means, the ln sds, the tied values, and the correlations."""
    pairs, below = np.full((own, own), -1), np.tril_indices(own if correlated else 0, -1)
    size = 2 * own + tied + len(below[0])
    pairs[below] = np.arange(2 * own + tied, size)
    design = np.eye(size)[[*range(own), *range(2 * own, 2 * own + tied)]]
    width = np.ones(size)
    width[own : 2 * own], width[pairs[below]] = 0.64, (2 + own - below[1]) ** -0.5  # LKJ(2)
    return Group(
        np.repeat(design[None], subjects, axis=0),
        np.zeros(own + tied),
        np.eye(size)[own : 2 * own],
        np.zeros(own),
        pairs,
        np.zeros(size),
        width,
    )


def alone(columns, sd):
    """One subject with a normal prior, and no group."""
    nothing, pairs = np.zeros(0), np.full((columns, columns), -1)
    design, spread = np.zeros((1, columns, 0)), np.zeros((columns, 0))
    log_sd = np.full(columns, np.log(sd))
    return Group(design, np.zeros(columns), spread, log_sd, pairs, nothing, nothing)


def target(group, likelihood):
    def of_all(values, only=()):
        return likelihood(values).reshape(len(values), -1)

    def of_subject(subject, candidates, needed=None):
        everyone = np.repeat(candidates[:, None], group.n_subjects, axis=1)
        return np.array([of_all(values)[subject].sum() for values in everyone])

    of_all.of_subject, of_all.draft = of_subject, of_all
    return Target(group, of_all, lambda _: True)


def sample(group, likelihood, seed=1, draws=None, chains=4, tune=200):
    sampler = Sampler.start(seed, chains, tune, draws, 0.85)
    drive(sampler, target(group, likelihood), 1, lambda: None)
    return sampler


def cliff_and_modes(x, centre):
    """A narrow and a wide mode, and a drop of 4 nats across the wide one."""
    narrow, wide = normal(x, centre - 1.5, 0.06), normal(x, centre + 1, 0.5)
    return np.logaddexp(narrow, wide + 0.5) - 4.0 * (x > centre + 1.2)


def normal(x, mean, sd):
    """The log-density, up to a constant. SciPy's would take longer than the sampler."""
    return -0.5 * ((x - mean) / sd) ** 2 - np.log(sd)


def assert_mean(draws, expected):
    """Within four Monte Carlo errors, which must themselves be small."""
    # A rare event may not occur at all, so its spread cannot come from the draws.
    spread = np.sqrt(expected * (1 - expected)) if draws.dtype == bool else draws.std()
    draws = draws.astype(float)
    effective = convergence(draws[None])["ess_bulk"].item()
    assert effective > 200
    assert draws.mean() == pytest.approx(expected, abs=4 * spread / np.sqrt(effective))
