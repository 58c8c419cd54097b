"""How first choices lead to states, where labels may be counterbalanced between subjects.

Tables of counts or probabilities are (..., first-stage option, state).
"""

import itertools

import numpy as np
from scipy import special, stats

from hafvf_pymc.core.trials import Trials

_EVIDENCE = 7.0  # nats by which relabelled tables must beat one table for all
_MOST_LABELS = 5  # beyond this there are too many orders to try
_FALSE_ALARMS = 0.001


def count(trials: Trials) -> np.ndarray:
    assert trials.option_state is not None and trials.state is not None
    counts = np.zeros((len(trials.subjects), (trials.option_state < 0).sum(), len(trials.states)))
    known = (trials.choice >= 0) & (trials.state >= 0)
    np.add.at(counts, (trials.subject[known], trials.choice[known], trials.state[known]), 1)
    return counts


def estimate(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The commonest table, and each subject's.

    A subject's own frequencies would be noisy. So all share one table, up to the order of the
    options or of the states, and are counted together once their labels are aligned.
    """
    common = _shares(counts.sum(axis=0))
    tables, best = np.broadcast_to(common, counts.shape), special.xlogy(counts, common).sum()
    cells = np.arange(common.size).reshape(common.shape)
    for axis, size in enumerate(common.shape):
        if len(counts) > 1 and size <= _MOST_LABELS:
            orders = [cells.take(order, axis) for order in itertools.permutations(range(size))]
            versions, own, evidence = _align(counts, np.array(orders))
            if evidence > best + _EVIDENCE:
                common, tables, best = versions[np.bincount(own).argmax()], versions[own], evidence
    return common, tables


def contradicted(counts: np.ndarray, tables: np.ndarray) -> np.ndarray:
    """Which subjects' transitions are too unlike their table to be chance, by a G-test."""
    surprise = special.xlogy(counts, _shares(counts)) - special.xlogy(counts, tables)
    freedom = max(counts.shape[1] * (counts.shape[2] - 1), 1)
    return stats.chi2.sf(2 * surprise.sum(axis=(1, 2)), freedom) < _FALSE_ALARMS / len(counts)


def _align(counts: np.ndarray, orders: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
    """The table in each order, each subject's order, and the log-likelihood of that mixture."""
    clearest = special.xlogy(counts, _shares(counts) * counts.shape[2]).sum(axis=(1, 2)).argmax()
    pooled = counts[clearest]
    weights: np.ndarray = np.ones(len(orders))
    for _ in range(20):
        smoothed = _shares(pooled + 0.5).ravel()[orders]
        fits = np.einsum("sij,oij->so", counts, np.log(smoothed)) + np.log(weights / weights.sum())
        own = fits.argmax(axis=1)
        pooled = np.bincount(orders[own].ravel(), counts.ravel()).reshape(pooled.shape)
        weights = np.bincount(own, minlength=len(orders)) + 0.5
    return _shares(pooled).ravel()[orders], own, special.logsumexp(fits, axis=1).sum()


def _shares(counts: np.ndarray) -> np.ndarray:
    """Equal for an option that was never taken."""
    counts = counts + (counts.sum(axis=-1, keepdims=True) == 0)
    return counts / counts.sum(axis=-1, keepdims=True)
