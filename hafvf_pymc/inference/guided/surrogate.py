"""A smooth stand-in for one subject's log-likelihood: a quadratic plus a small neural network.

It costs hundreds of times less than the likelihood, and has a gradient where that has none. It
only ever proposes, so a poor one costs time and never biases the draws.
"""

from typing import NamedTuple

import numpy as np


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


def predict(shape: Shape, weights: np.ndarray, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The values at points (point, column), and the gradients."""
    (n, _, split), (w1, w2, w3) = shape, shape.layers(weights)
    squared, first = np.split(w1[:, :-1] @ points.T + w1[:, -1:], [n])
    first, first_slopes = _activate(first)
    second, second_slopes = _activate(w2[:, :-1] @ first + w2[:, -1:])
    values = w3[:split] @ second + w3[split:-1] @ first + w3[-1] - 0.5 * (squared**2).sum(axis=0)
    first_slopes *= w3[split:-1, None] + w2[:, :-1].T @ (w3[:split, None] * second_slopes)
    return values, np.vstack([-squared, first_slopes]).T @ w1[:, :-1]


def _activate(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """x/√(1 + x²), which needs no exponential, and its slope."""
    shrink = 1 / np.sqrt(1 + x * x)
    return x * shrink, shrink * shrink * shrink
