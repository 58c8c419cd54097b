"""Random-effects model selection, in which each subject may follow a different model.

The variational scheme is that of Stephan et al. (2009), and the protection against chance
differences that of Rigoux et al. (2014). The prior on the models' frequencies is uniform.
"""

import numpy as np
import pandas as pd
from scipy import integrate, special, stats

from hafvf_pymc.comparison.table import Candidates, subject_scores
from hafvf_pymc.errors import InputError

_TOLERANCE = 1e-10


def random_effects(fits: Candidates | pd.DataFrame) -> pd.DataFrame:
    """Estimate how common each model is, if each subject may follow a different one.

    Parameters
    ----------
    fits : dict or DataFrame
        What `compare` takes, or log scores with a row for each subject and a column for each model.

    Returns
    -------
    DataFrame
        A row for each model, commonest first. `best_for` counts the subjects whom it alone predicts
        best, and `frequency` is its expected share of the population. `exceedance` is the
        probability that it is the commonest. Report `protected_exceedance`, which also allows for
        the probability that all models are equally common, the `omnibus_risk`.

    Examples
    --------
    Three subjects are far better predicted by A, and one by B:

    >>> scores = pd.DataFrame({"A": [-50, -50, -50, -70], "B": [-70, -70, -70, -50]})
    >>> hv.comparison.random_effects(scores)[["best_for", "frequency"]].round(2)
           best_for  frequency
    model
    A             3       0.67
    B             1       0.33
    """
    table = fits if isinstance(fits, pd.DataFrame) else subject_scores(fits)
    scores = table.apply(pd.to_numeric, errors="coerce").to_numpy(float)
    if min(scores.shape) < 2 or not np.isfinite(scores).all():
        raise InputError(
            "Random-effects selection needs 2 or more subjects and models, with a finite score "
            "for each pair. For one subject, use hv.compare."
        )
    scores = scores - scores.max(axis=1, keepdims=True)
    counts = _dirichlet_counts(scores)
    exceedance, chance = _exceedance(counts), _omnibus_risk(scores, counts)
    best = scores == 0
    result = {
        "best_for": best[best.sum(axis=1) == 1].sum(axis=0),
        "frequency": counts / counts.sum(),
        "exceedance": exceedance,
        "protected_exceedance": (1 - chance) * exceedance + chance / len(counts),
        "omnibus_risk": chance,
    }
    ranked = pd.DataFrame(result, pd.Index(table.columns, name="model"))
    return ranked.sort_values("frequency", ascending=False, kind="stable")


def _dirichlet_counts(scores: np.ndarray) -> np.ndarray:
    """The fixed point of α = 1 + Σ softmax(score + ψ(α)). Every step raises the bound."""
    counts = np.ones(scores.shape[1])
    while True:
        updated = 1 + special.softmax(scores + special.digamma(counts), axis=1).sum(axis=0)
        if abs(updated - counts).max() < _TOLERANCE * len(scores):
            return updated
        counts = updated


def _exceedance(counts: np.ndarray) -> np.ndarray:
    """A Dirichlet is a set of normalised gammas, so this is the chance that each is largest."""

    def density(x: float) -> np.ndarray:
        below = np.where(np.eye(len(counts), dtype=bool), 1.0, special.gammainc(counts, x))
        return stats.gamma.pdf(x, counts) * below.prod(axis=1)

    low, high = stats.gamma.ppf([1e-14, 1 - 1e-14], counts.max())
    chances = integrate.quad_vec(density, low, high)[0]
    return chances / chances.sum()


def _omnibus_risk(scores: np.ndarray, counts: np.ndarray) -> float:
    """The posterior probability that all models are equally common, from even prior odds."""
    n_models = len(counts)
    equal = (special.logsumexp(scores, axis=1) - np.log(n_models)).sum()
    log_frequency = special.digamma(counts) - special.digamma(counts.sum())
    divergence = -stats.dirichlet.entropy(counts) - special.gammaln(n_models)
    unequal = special.logsumexp(scores + log_frequency, axis=1).sum() - divergence
    return float(special.expit(equal - unequal))
