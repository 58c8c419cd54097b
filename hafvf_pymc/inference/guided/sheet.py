"""Coordinates in which a thin, bent sheet of values is flat.

Some subjects are best explained on the very edge of a cliff, where the filter half takes a surprise
for a change. A straight step from there leaves the edge, however short it is.
"""

import math
from dataclasses import dataclass
from functools import cache
from itertools import combinations_with_replacement
from typing import Self

import numpy as np

_MOST_DEGREE, _POINTS_PER_TERM, _MOST_TERMS = 4, 3, 250
_REACH = 6.0  # sds, beyond which the sheet levels off
_FOLDS, _REWEIGHTINGS = 3, 6


@dataclass(frozen=True)
class Sheet:
    """The first coordinate is the thinnest direction, less a polynomial of the others.

    That keeps volumes, so a density is the same in these coordinates but for a constant. With a
    further first axis on every field, it is several sheets at once.
    """

    middle: np.ndarray  # (1, column)
    whitening: np.ndarray
    colouring: np.ndarray  # its inverse
    weights: np.ndarray  # (term, 1)
    thickness: np.ndarray  # (1,): the usual distance from the sheet, and that coordinate's unit

    @classmethod
    def through(cls, points: np.ndarray, rng: np.random.Generator) -> Self:
        """Which direction is thinnest depends on the columns' units, so two choices compete."""
        points = rng.permutation(np.unique(points, axis=0))
        units = points.std(axis=0) + 1e-6, np.ones(points.shape[1])
        sheets = [cls._fitted(points, each) for each in units]
        return min(sheets, key=lambda each: float(each.log_volume))

    @classmethod
    def _fitted(cls, points: np.ndarray, sd: np.ndarray) -> Self:
        """Of the degree that best predicts points which it was not fitted to."""
        middle, size = points.mean(axis=0, keepdims=True), points.shape[1]
        scaled = (points - middle) / sd
        variances, axes = np.linalg.eigh(scaled.T @ scaled / len(points) + 1e-8 * np.eye(size))
        whitening = axes / np.sqrt(variances) / sd[:, None]
        standard, degrees = (points - middle) @ whitening, (_terms(size) > 0).sum(axis=1)
        products, heights = _products(standard), standard[:, 0]
        used, least = degrees < 0, float(np.median(abs(heights)))
        for degree in range(1, degrees.max() + 1):
            if (tried := degrees <= degree).sum() > len(points) / _POINTS_PER_TERM:
                break
            if (error := _held_out_error(products[:, tried], heights)) < least:
                used, least = tried, error
        weights = np.zeros((len(used), 1))
        weights[used, 0] = _robust_fit(products[:, used], heights)
        return cls(middle, whitening, np.linalg.inv(whitening), weights, np.array([least + 1e-6]))

    @classmethod
    def stacked(cls, sheets: list[Self]) -> Self:
        return cls(*map(np.array, zip(*(vars(each).values() for each in sheets), strict=True)))

    def take(self, which: np.ndarray) -> Self:
        return type(self)(*(each[which] for each in vars(self).values()))

    @property
    def log_volume(self) -> np.ndarray:
        """Of the values in a unit cube of these coordinates."""
        return np.asarray(np.linalg.slogdet(self.colouring)[1] + np.log(self.thickness[..., 0]))

    def flattened(self, points: np.ndarray) -> np.ndarray:
        standard = (points - self.middle) @ self.whitening
        standard[..., 0] -= (_products(standard) @ self.weights)[..., 0]
        standard[..., 0] /= self.thickness
        return np.asarray(standard)

    def bent(self, flat: np.ndarray) -> np.ndarray:
        standard = flat.copy()
        standard[..., 0] = flat[..., 0] * self.thickness + (_products(flat) @ self.weights)[..., 0]
        return np.asarray(self.middle + standard @ self.colouring)


@cache
def _terms(size: int) -> np.ndarray:
    """(term, factor): each factor is a coordinate, or 0 for a one."""
    degrees = range(1, _MOST_DEGREE + 1)
    degree = max(n for n in degrees if n == 1 or math.comb(size + n - 1, n) <= _MOST_TERMS)
    return np.array([*combinations_with_replacement(range(size), degree)])


def _products(standard: np.ndarray) -> np.ndarray:
    factors = standard / np.sqrt(1 + (standard / _REACH) ** 2)
    factors[..., 0] = 1
    return np.asarray(factors.take(_terms(factors.shape[-1]).T, axis=-1).prod(axis=-2))


def _robust_fit(products: np.ndarray, heights: np.ndarray) -> np.ndarray:
    """Points far from the sheet, as on another peak, count for little."""
    shares, penalty = np.ones(len(heights)), 1e-4 * np.eye(products.shape[1])
    for _ in range(_REWEIGHTINGS):
        weighted = products.T * shares
        weights = np.linalg.solve(weighted @ products + penalty, weighted @ heights)
        errors = heights - products @ weights
        shares = 1 / (1 + (errors / (3 * np.median(abs(errors)) + 1e-9)) ** 2)
    return weights


def _held_out_error(products: np.ndarray, heights: np.ndarray) -> float:
    folds = np.arange(len(heights)) % _FOLDS == np.arange(_FOLDS)[:, None]
    errors = [heights[it] - products[it] @ _robust_fit(products[~it], heights[~it]) for it in folds]
    return float(np.median(abs(np.concatenate(errors))))
