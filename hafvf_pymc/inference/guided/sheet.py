"""Coordinates in which a thin, bent sheet of values is flat.

Some subjects are best explained on the very edge of a cliff, where the filter half takes a surprise
for a change. A straight step from there leaves the edge, however short it is.
"""

import math
from dataclasses import dataclass
from itertools import combinations_with_replacement
from typing import Self

import numpy as np

_MOST_DEGREE, _POINTS_PER_TERM, _MOST_TERMS = 4, 3, 250
_REACH = 6.0  # sds, beyond which the sheet levels off
_FOLDS, _REWEIGHTINGS = 3, 12


@dataclass(frozen=True)
class Sheet:
    """The first coordinate is the thinnest direction, less a polynomial of the others.

    That keeps volumes, so a density is the same in these coordinates but for a constant.
    """

    middle: np.ndarray
    whitening: np.ndarray
    colouring: np.ndarray  # its inverse
    terms: np.ndarray  # (term, factor): each factor is a coordinate, or 0 for a one
    weights: np.ndarray

    @classmethod
    def through(cls, points: np.ndarray, rng: np.random.Generator) -> Self:
        """Of the degree that best predicts points which it was not fitted to."""
        points, size = rng.permutation(np.unique(points, axis=0)), points.shape[1]
        middle, sd = points.mean(axis=0), points.std(axis=0) + 1e-6
        scaled = (points - middle) / sd
        variances, axes = np.linalg.eigh(scaled.T @ scaled / len(points) + 1e-6 * np.eye(size))
        whitening = axes / np.sqrt(variances) / sd[:, None]
        standard, most = (points - middle) @ whitening, len(points) / _POINTS_PER_TERM
        terms, least = np.zeros((0, 1), int), np.median(abs(standard[:, 0]))
        for degree in range(2, _MOST_DEGREE + 1):
            if math.comb(size + degree - 1, degree) <= min(most, _MOST_TERMS):
                tried = np.array([*combinations_with_replacement(range(size), degree)])
                if (error := _held_out_error(_products(standard, tried), standard[:, 0])) < least:
                    terms, least = tried, error
        weights = _robust_fit(_products(standard, terms), standard[:, 0])
        return cls(middle, whitening, np.linalg.inv(whitening), terms, weights)

    def flattened(self, points: np.ndarray) -> np.ndarray:
        standard = (points - self.middle) @ self.whitening
        standard[:, 0] -= _products(standard, self.terms) @ self.weights
        return np.asarray(standard)

    def bent(self, flat: np.ndarray) -> np.ndarray:
        height = _products(flat, self.terms) @ self.weights
        return np.asarray(self.middle + flat @ self.colouring + np.outer(height, self.colouring[0]))


def _products(standard: np.ndarray, terms: np.ndarray) -> np.ndarray:
    factors = standard / np.sqrt(1 + (standard / _REACH) ** 2)
    factors[:, 0] = 1
    return np.asarray(factors[:, terms].prod(axis=-1))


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
