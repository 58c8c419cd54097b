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
_LEAST_GAIN = 0.02  # of the loss, for a curvature's steps to count as progress
_FIRST_DAMPING = 3e-4
_DAMPING_FACTORS = (1 / 3, 2, 8, 32, 128)  # by how often a first step had to be shortened
_STEPS_PER_CURVATURE = 6
_POINTS_PER_WEIGHT, _FEWEST_POINTS = 4, 1500  # of those from which a curvature is estimated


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
        self._shape, self._inputs, (n, first, second) = shape, inputs, shape
        self._layers = w1, w2, w3 = shape.layers(weights.astype(inputs.dtype))
        self._squared = w1[:n] @ inputs
        self._hidden = hidden = np.empty((second + first + 1, inputs.shape[1]), inputs.dtype)
        hidden[-1] = 1
        self._first_shrink = _activate(np.matmul(w1[n:], inputs, out=hidden[second:-1]))
        self._second_shrink = _activate(np.matmul(w2, hidden[second:], out=hidden[:second]))
        self.value = w3 @ hidden - 0.5 * np.einsum("ip,ip->p", self._squared, self._squared)

    def _factors(self, scale: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
        """For each matrix of weights, the cotangents of its outputs, and its inputs."""
        (_, w2, w3), split = self._layers, self._shape.second
        second = w3[:split, None] * scale
        second *= self._second_shrink * self._second_shrink * self._second_shrink
        first = np.vstack([w2[:, :-1], w3[split:-1]]).T @ np.vstack([second, scale])
        first *= self._first_shrink * self._first_shrink * self._first_shrink
        return [
            (self._squared * -scale, self._inputs),
            (first, self._inputs),
            (second, self._hidden[split:]),
            (scale[None], self._hidden),
        ]

    def by_inputs(self) -> np.ndarray:
        (squared, _), (first, _), *_ = self._factors(np.ones_like(self.value))
        return self._layers[0][:, :-1].T @ np.vstack([squared, first])

    def by_weights(self, scale: np.ndarray) -> np.ndarray:
        """(weight, point), with each point's column times its scale."""
        result, start = np.empty((self._shape.size, len(scale)), scale.dtype), 0
        for cotangent, inputs in self._factors(scale):
            rows = result[start : (start := start + len(cotangent) * len(inputs))]
            np.multiply(cotangent[:, None], inputs, out=rows.reshape(len(cotangent), *inputs.shape))
        return result

    def pull_back(self, scale: np.ndarray) -> np.ndarray:
        """The sum of those columns, without forming them."""
        return np.concatenate([(each @ inputs.T).ravel() for each, inputs in self._factors(scale)])


def _activate(x: np.ndarray) -> np.ndarray:
    """x/√(1 + x²) in place, which needs no exponential. Its slope is the result cubed."""
    shrink = x * x
    shrink += 1
    np.divide(1, np.sqrt(shrink, out=shrink), out=shrink)
    x *= shrink
    return shrink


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
    weights = _descend(shape, weights, inputs, target, goal, steps, rng)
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
    rng: np.random.Generator,
) -> np.ndarray:
    """A curvature costs far more than a slope, so each serves for several quasi-Newton steps."""

    def errors(value: np.ndarray) -> np.ndarray:
        return np.where((target <= -_FLOOR) & (value < target), 0, target - value)

    def shorten(
        step: np.ndarray, importance: np.ndarray, decay: float, loss: float
    ) -> tuple[np.ndarray, float, _Pass, float]:
        """Until the loss falls. Also the damping's factor, and the network and the loss there."""
        for factor in _DAMPING_FACTORS:
            moved = weights + step
            with np.errstate(over="ignore", invalid="ignore"):  # so wild a step is just refused
                tried = _Pass(shape, moved, inputs)
                new = importance @ errors(tried.value) ** 2 + decay * moved @ moved
            if new < loss:
                return step, factor, tried, new
            step = 0.3 * step
        return step, _DAMPING_FACTORS[-1], tried, new

    total = relevance(target).sum()
    now, damping, stalled = _Pass(shape, weights, inputs), _FIRST_DAMPING * total, 0
    for _ in range(steps):
        error = errors(now.value)
        robust = (error != 0) / np.hypot(1, error / _ORDINARY_ERROR)
        importance = relevance(np.maximum(target, now.value)) * robust
        squares = float(importance @ error**2)
        if squares < goal**2 * total or stalled == 2:
            break
        decay = _DECAY * min(squares / total, 1.0)
        curvature = _curvature(shape, weights, inputs, importance, rng)
        curvature.flat[:: shape.size + 1] += decay + damping + 1e-6 * curvature.diagonal()
        root = linalg.lapack.dpotrf(curvature.T, lower=True, overwrite_a=True, clean=False)[0]
        first = loss = squares + decay * weights @ weights
        slopes: list[np.ndarray] = []
        taken: list[np.ndarray] = []
        for _ in range(_STEPS_PER_CURVATURE):
            slopes.append(now.pull_back(importance * error) - decay * weights)
            step = _quasi_newton(root, taken, slopes)
            step, factor, tried, new = shorten(step, importance, decay, loss)
            if not taken:
                damping *= factor
            if not new < loss:  # also where rounding spoiled the Cholesky factor
                break
            weights, now, loss, error = weights + step, tried, new, errors(tried.value)
            taken.append(step)
        stalled = 0 if loss < (1 - _LEAST_GAIN) * first else stalled + 1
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
    jacobian = _Pass(shape, weights, inputs.take(kept, axis=1)).by_weights(scale)
    return np.asarray(jacobian @ jacobian.T, float)


def _quasi_newton(
    root: np.ndarray, steps: list[np.ndarray], slopes: list[np.ndarray]
) -> np.ndarray:
    """The next step of L-BFGS, from a curvature's Cholesky factor and the downhill slopes."""
    changes = zip(steps, -np.diff(slopes, axis=0), strict=True)
    pairs = [(step, fall, step @ fall) for step, fall in changes if step @ fall > 0]
    result, shares = slopes[-1], []
    for step, fall, product in reversed(pairs):
        shares.append(step @ result / product)
        result = result - shares[-1] * fall
    result = linalg.lapack.dpotrs(root, result, lower=True)[0]
    for (step, fall, product), share in zip(pairs, reversed(shares), strict=True):
        result += (share - fall @ result / product) * step
    return result
