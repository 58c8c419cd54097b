"""The quasi-Newton steps of a surrogate's training that one estimate of the curvature serves."""

import numpy as np

from hafvf_pymc.inference.guided.entry import entry_point
from hafvf_pymc.inference.guided.passes import Passes, assign, pull_back, values
from hafvf_pymc.simd.lanes import compiled

_STEPS = 14
_SHORTER, _TRIES = 0.3, 5  # of a step, each time that it fails


@entry_point
def descend(
    network: Passes,
    weights: np.ndarray,
    target: np.ndarray,
    most: np.ndarray,
    importance: np.ndarray,
    decay: float,
    root: np.ndarray,
) -> tuple[np.ndarray, float, int]:
    """The loss is that of errors capped at `most`. `root` is the curvature's upper Cholesky factor.

    Returns the new weights, the share of the loss that is left, and how often the first step had
    to be shortened.
    """
    slopes, taken = np.empty((_STEPS, len(weights))), np.empty((_STEPS, len(weights)))
    first, pulls = _loss(network, weights, target, most, importance, decay)
    loss, first_retries = first, 0
    for i in range(_STEPS):
        # Slopes and steps are kept in coordinates where the curvature is the identity.
        assign(slopes[i], _whitened(root, pull_back(network, weights, pulls) - decay * weights))
        assign(taken[i], _quasi_newton(taken[:i], slopes[: i + 1]))
        step = _coloured(root, taken[i])
        for retries in range(_TRIES):
            moved = weights + _SHORTER**retries * step
            new, pulls = _loss(network, moved, target, most, importance, decay)
            if new < loss:
                break
        if i == 0:
            first_retries = retries
        if not new < loss:  # also where a step overflows, or rounding spoiled the Cholesky factor
            break
        weights, loss = moved, new
        assign(taken[i], _SHORTER**retries * taken[i])
    return weights, loss / first, first_retries


@compiled
def _loss(
    network: Passes,
    weights: np.ndarray,
    target: np.ndarray,
    most: np.ndarray,
    importance: np.ndarray,
    decay: float,
) -> tuple[float, np.ndarray]:
    """Also each point's error times its importance."""
    errors, pulls = values(network, weights), np.empty_like(importance)
    for i in range(len(errors)):
        error = target[i] - errors[i]
        errors[i] = most[i] if error > most[i] else error
        pulls[i] = importance[i] * errors[i]
    return pulls @ errors + decay * (weights @ weights), pulls


@compiled
def _whitened(root: np.ndarray, slope: np.ndarray) -> np.ndarray:
    """Solve rootᵀ x = slope."""
    x = slope.astype(np.float32)
    for j in range(len(x)):
        x[j] = known = x[j] / root[j, j]
        rest, row = x[j + 1 :], root[j, j + 1 :]
        for k in range(len(rest)):
            rest[k] -= known * row[k]
    return x


@compiled
def _coloured(root: np.ndarray, step: np.ndarray) -> np.ndarray:
    """Solve root x = step."""
    x = step.astype(np.float32)
    for j in range(len(x) - 1, -1, -1):
        x[j] = (x[j] - root[j, j + 1 :] @ x[j + 1 :]) / root[j, j]
    return x


@compiled
def _quasi_newton(steps: np.ndarray, slopes: np.ndarray) -> np.ndarray:
    """The next step of L-BFGS, from the earlier ones and the downhill slopes on either side."""
    falls, result = slopes[:-1] - slopes[1:], slopes[-1].copy()
    shares, products = np.zeros(len(steps)), np.zeros(len(steps))
    for i in range(len(steps) - 1, -1, -1):
        products[i] = steps[i] @ falls[i]
        if products[i] > 0:
            shares[i] = steps[i] @ result / products[i]
            result -= shares[i] * falls[i]
    if len(steps) and products[-1] > 0:
        result *= products[-1] / (falls[-1] @ falls[-1])
    for i in range(len(steps)):
        if products[i] > 0:
            result += (shares[i] - falls[i] @ result / products[i]) * steps[i]
    return result
