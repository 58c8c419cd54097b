"""Fitting a surrogate to the log-likelihoods that the chains have met."""

import numpy as np
from scipy import linalg

from hafvf_pymc.inference.guided.descent import descend
from hafvf_pymc.inference.guided.passes import Passes, by_weights, values
from hafvf_pymc.inference.guided.surrogate import Shape

_DEPTH = 4.0  # nats below the chains' usual log-likelihood at which a point's weight has halved
_FLOOR = 25.0  # nats below it, from where on a point need only be predicted to be as low
_ORDINARY_ERROR = 0.5  # larger ones count linearly, or a few cliffs would bend all the rest
_DECAY = 0.5  # the penalty on the weights, in mean squared errors
_LEAST_GAIN = 0.02  # of the loss, for a curvature's steps to count as progress
_FIRST_DAMPING = 3e-4
_DAMPING_FACTORS = (1 / 3, 2, 8, 32, 128)  # by how often a first step had to be shortened
_ROUNDING = 1e-5  # of the curvature's diagonal, added so that singles can factor it
_POINTS_PER_WEIGHT, _FEWEST_POINTS = 4, 1500  # of those from which a curvature is estimated


def train(
    shape: Shape,
    start: np.ndarray | None,
    points: np.ndarray,
    found: np.ndarray,
    usual: float,
    *,
    goal: float,
    steps: int,
    rng: np.random.Generator,
) -> np.ndarray:
    """Fit the log-likelihoods `found` by Levenberg–Marquardt, until the error's sd is `goal`.

    `usual` is a log-likelihood that the posterior seldom falls below. Lower points count for less,
    unless the surrogate takes them for higher. At most `steps` curvatures are estimated.
    """
    target = np.maximum(found - usual, -_FLOOR).astype(np.float32)
    importance = relevance(target)
    middle = np.average(points, axis=0, weights=importance)
    covariance = np.atleast_2d(np.cov(points.T, aweights=importance, ddof=0))
    root = np.linalg.cholesky(covariance + np.diag(1e-3 * covariance.diagonal() + 1e-10))
    standard = linalg.solve_triangular(root, (points - middle).T, lower=True)
    inputs = np.vstack([standard, np.ones(len(points))], dtype=np.float32)
    to_points = np.block([[root, middle[:, None]], [np.zeros(len(root)), 1]])

    if start is None:
        weights = _first_weights(shape, rng)
    else:
        weights = start.copy()
        shape.layers(weights)[0][:] = shape.layers(start)[0] @ to_points
        weights[-1] -= usual
    weights = _fit(shape, weights, inputs, target, goal, steps, rng)
    shape.layers(weights)[0][:] = shape.layers(weights)[0] @ np.linalg.inv(to_points)
    weights[-1] += usual
    return weights


def relevance(height: np.ndarray) -> np.ndarray:
    """The weight of a point whose log-likelihood is so far above the usual one."""
    return 1 / (1 + (np.minimum(height, 0) / _DEPTH) ** 2) ** 2


def _first_weights(shape: Shape, rng: np.random.Generator) -> np.ndarray:
    weights = np.empty(shape.size)
    for layer in shape.layers(weights):
        layer[:] = rng.normal(0, 0.7 / np.sqrt(layer.shape[-1]), layer.shape)
    shape.layers(weights)[0][: shape.inputs] *= 0.5
    return weights


def _fit(
    shape: Shape,
    weights: np.ndarray,
    inputs: np.ndarray,
    target: np.ndarray,
    goal: float,
    steps: int,
    rng: np.random.Generator,
) -> np.ndarray:
    """A curvature costs far more than a slope, so each serves for several quasi-Newton steps."""
    network = Passes.of(shape, inputs)
    most = np.where(target > -_FLOOR, np.float32(np.inf), 0)  # on the floor, lower is no error
    total = relevance(target).sum()
    damping, stalled = _FIRST_DAMPING * total, 0
    for _ in range(steps):
        now = values(network, weights)
        error = np.minimum(target - now, most)
        robust = (error != 0) / np.hypot(1, error / _ORDINARY_ERROR)
        importance = relevance(np.maximum(target, now)) * robust
        squares = float(importance @ error**2)
        if squares < goal**2 * total or stalled == 2:
            break
        decay = _DECAY * min(squares / float(total), 1.0)
        curvature = _curvature(shape, weights, inputs, importance, rng)
        curvature.flat[:: shape.size + 1] += decay + damping + _ROUNDING * curvature.diagonal()
        root = linalg.lapack.spotrf(curvature.T, lower=True, overwrite_a=True, clean=False)[0]
        weights, left, retries = descend(network, weights, target, most, importance, decay, root.T)
        damping *= _DAMPING_FACTORS[retries]
        stalled = 0 if left < 1 - _LEAST_GAIN else stalled + 1
    return weights


def _curvature(
    shape: Shape,
    weights: np.ndarray,
    inputs: np.ndarray,
    importance: np.ndarray,
    rng: np.random.Generator,
) -> np.ndarray:
    """Gauss–Newton's, from a sample of the points. Those far out have most leverage."""
    leverage = importance * np.einsum("ip,ip->p", inputs, inputs)
    count = max(_POINTS_PER_WEIGHT * shape.size, _FEWEST_POINTS)
    chance = np.minimum(count * leverage / leverage.sum(), 1)
    kept = np.flatnonzero(rng.random(len(chance)) < chance)
    scale = np.sqrt(importance[kept] / chance[kept])
    jacobian = by_weights(Passes.of(shape, inputs.take(kept, axis=1)), weights, scale)
    return jacobian @ jacobian.T
