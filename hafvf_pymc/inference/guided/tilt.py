"""A correction of the surrogates' sum, as a function of the common values.

All surrogates tend to err alike, and over hundreds of subjects that adds up. NUTS would propose
from a posterior that is shifted and too narrow, and chains would stick in the true one's tails.
"""

import numpy as np

from hafvf_pymc.simd.lanes import compiled

_REACH = 3.0  # sds of a common value, beyond which the correction levels off
_LARGEST_ERROR = 1.5  # nats; a larger one is a single subject's own affair
_USUAL_WEIGHT = 0.2  # nats for one sd, as a prior on the regression's weights
_WIDENING = 0.12  # added to the squares' weights: a proposal had better be too wide than too narrow

type Tilt = np.ndarray  # a row for each common value, or none: its middle, sd and two weights


def no_tilt() -> Tilt:
    return np.zeros((0, 4))


def fit_tilt(common: np.ndarray, shortfall: np.ndarray) -> Tilt:
    """From draws of the common values (draw, common) and the shortfalls (subject, draw)."""
    errors = shortfall - np.median(shortfall, axis=1, keepdims=True)
    # The ratio of a subject's true marginal likelihood to its surrogate's is 1 / E[exp(−error)].
    total = -np.expm1(-errors.clip(-_LARGEST_ERROR, _LARGEST_ERROR)).sum(axis=0)
    middle, sd = common.mean(axis=0), common.std(axis=0) + 1e-6
    bent = _bend((common - middle) / sd)[0]
    terms = np.hstack([bent, bent**2 / 2])
    terms -= terms.mean(axis=0)
    penalty = (total.var() / _USUAL_WEIGHT**2 + 1e-9) * np.eye(terms.shape[1])
    weights = np.linalg.solve(terms.T @ terms + penalty, terms.T @ total)
    linear, square = np.split(weights, 2)
    return np.column_stack([middle, sd, linear, square + _WIDENING])


@compiled
def _bend(z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    shrink = 1 / np.sqrt(1 + (z / _REACH) ** 2)
    return z * shrink, shrink**3


@compiled
def add_tilt(tilt: Tilt, common: np.ndarray, gradient: np.ndarray) -> float:
    """Add its slopes to the gradient, and return its value."""
    total = 0.0
    for c in range(len(tilt)):
        bent, slope = _bend((common[c] - tilt[c, 0]) / tilt[c, 1])
        total += bent * (tilt[c, 2] + 0.5 * tilt[c, 3] * bent)
        gradient[c] += (tilt[c, 2] + tilt[c, 3] * bent) * slope / tilt[c, 1]
    return total
