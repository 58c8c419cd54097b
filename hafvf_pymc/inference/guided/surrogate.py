"""A smooth stand-in for one subject's log-likelihood: a quadratic plus a small neural network.

It costs hundreds of times less than the likelihood, and has a gradient where that has none. It
only ever proposes, so a poor one costs time and never biases the draws.
"""

from typing import NamedTuple

import numpy as np
from scipy import linalg

_DEPTH = 4.0  # nats below the chains' usual log-likelihood at which a point's weight has halved
_FLOOR = 25.0  # nats below it, from where on a point need only be predicted to be as low
_ORDINARY_ERROR = 0.5  # larger ones count linearly, or a few cliffs would bend all the rest
_DECAY = 0.5  # the penalty on the weights, in mean squared errors
_LEAST_GAIN = 0.004  # of the loss, for a step to count as progress


class Shape(NamedTuple):
    """The weights are three matrices, row by row, each row ending in a bias.

    The first feeds `inputs` squared units, then the `first` hidden layer. The second feeds the
    `second` hidden layer from that, and the last row feeds the output from both.
    """

    inputs: int
    first: int
    second: int

    @classmethod
    def for_columns(cls, count: int) -> "Shape":
        return cls(count, min(max(2 * count, 6), 18), min(max(count, 4), 8))

    @property
    def size(self) -> int:
        n, first, second = self
        return (n + first) * (n + 1) + second * (first + 1) + first + second + 1

    def layers(self, weights: np.ndarray) -> list[np.ndarray]:
        n, first, second = self
        a, b = (n + first) * (n + 1), second * (first + 1)
        return [
            weights[:a].reshape(-1, n + 1),
            weights[a : a + b].reshape(second, -1),
            weights[a + b :],
        ]


class _Pass:
    """The network on inputs (column and a row of ones, point)."""

    def __init__(self, shape: Shape, weights: np.ndarray, inputs: np.ndarray) -> None:
        self._shape, self._inputs = shape, inputs
        self._layers = w1, w2, w3 = shape.layers(weights.astype(inputs.dtype))
        self._squared, first = np.split(w1 @ inputs, [shape.inputs])
        first, self._first_slope = _activation(first)
        self._first = np.vstack([first, inputs[-1]])
        second, self._second_slope = _activation(w2 @ self._first)
        self._hidden = np.vstack([second, self._first])
        self.value = w3 @ self._hidden - 0.5 * (self._squared**2).sum(axis=0)

    def _cotangents(self) -> tuple[np.ndarray, np.ndarray]:
        (_, w2, w3), split = self._layers, self._shape.second
        second = w3[:split, None] * self._second_slope
        first = (w3[split:-1, None] + w2[:, :-1].T @ second) * self._first_slope
        return np.vstack([-self._squared, first]), second

    def by_inputs(self) -> np.ndarray:
        return self._layers[0][:, :-1].T @ self._cotangents()[0]

    def by_weights(self, scale: np.ndarray) -> np.ndarray:
        """(weight, point), with each point's column times its scale."""
        result, start = np.empty((self._shape.size, len(scale)), scale.dtype), 0
        factors = zip(
            (*self._cotangents(), 1), (self._inputs, self._first, self._hidden), strict=True
        )
        for cotangent, inputs in factors:
            for row in np.atleast_2d(cotangent * scale):
                np.multiply(row, inputs, out=result[start : start + len(inputs)])
                start += len(inputs)
        return result


def _activation(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """x/√(1 + x²), which needs no exponential, and its slope."""
    inverse = 1 / np.sqrt(1 + x * x)
    return x * inverse, inverse * inverse * inverse


def _with_ones(points: np.ndarray) -> np.ndarray:
    return np.vstack([points.T, np.ones(len(points), points.dtype)])


def predict(shape: Shape, weights: np.ndarray, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The values at points (point, column), and the gradients."""
    result = _Pass(shape, weights, _with_ones(points))
    return result.value, result.by_inputs().T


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
    unless the surrogate takes them for higher.
    """
    target = np.maximum(found - usual, -_FLOOR).astype(np.float32)
    importance = relevance(target)
    middle = np.average(points, axis=0, weights=importance)
    covariance = np.atleast_2d(np.cov(points.T, aweights=importance, ddof=0))
    root = np.linalg.cholesky(covariance + np.diag(1e-3 * covariance.diagonal() + 1e-10))
    standard = linalg.solve_triangular(root, (points - middle).T, lower=True).T
    inputs = _with_ones(standard.astype(np.float32))
    to_points = np.block([[root, middle[:, None]], [np.zeros(len(root)), 1]])

    if start is None:
        weights = _first_weights(shape, rng)
    else:
        weights = start.copy()
        shape.layers(weights)[0][:] = shape.layers(start)[0] @ to_points
        weights[-1] -= usual
    weights = _descend(shape, weights, inputs, target, goal, steps)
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


def _descend(
    shape: Shape,
    weights: np.ndarray,
    inputs: np.ndarray,
    target: np.ndarray,
    goal: float,
    steps: int,
) -> np.ndarray:
    def errors(value: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        error = np.where((target <= -_FLOOR) & (value < target), 0, target - value)
        robust = (error != 0) / np.hypot(1, error / _ORDINARY_ERROR)
        return error, relevance(np.maximum(target, value)) * robust

    total = relevance(target).sum()
    now, damping, stalled = _Pass(shape, weights, inputs), 1e-3 * total, 0
    for _ in range(steps):
        error, importance = errors(now.value)
        squares = float(importance @ error**2)
        if squares < goal**2 * total or stalled == 2:
            break
        decay, scale = _DECAY * min(squares / total, 1.0), np.sqrt(importance)
        jacobian, loss = now.by_weights(scale), squares + decay * weights @ weights
        curvature = (jacobian @ jacobian.T).astype(float)
        slope = jacobian @ (scale * error) - decay * weights
        for _ in range(8):
            damped = curvature + np.diag(decay + damping + 1e-6 * curvature.diagonal())
            _, step, failed = linalg.lapack.dposv(damped.T, slope, lower=True, overwrite_a=True)
            tried = _Pass(shape, weights + step, inputs)
            error = errors(tried.value)[0]
            new = importance @ error**2 + decay * (weights + step) @ (weights + step)
            if new < loss and not failed:
                weights, now, damping = weights + step, tried, damping / 3
                break
            damping *= 4
        stalled = 0 if new < (1 - _LEAST_GAIN) * loss else stalled + 1
    return weights
