"""The correlations between a subject's values, from common values that may be any numbers.

Each is the inverse tanh of a canonical partial correlation. Under an LKJ prior those are
independent and beta-distributed (Lewandowski, Kurowicka & Joe 2009). `pairs[j, k]`, for k < j, is
the index of that common value, or −1 for two columns that are independent.
"""

import numpy as np

from hafvf_pymc.simd.lanes import compiled


@compiled
def factors(pairs: np.ndarray, common: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The Cholesky factor of the correlation matrix, and the inverse of that factor."""
    root, inverse = np.zeros(pairs.shape), np.zeros(pairs.shape)
    for j in range(len(pairs)):
        left = 1.0
        for k in range(j):
            if pairs[j, k] >= 0:
                root[j, k] = left * np.tanh(common[pairs[j, k]])
                left /= np.cosh(common[pairs[j, k]])
        root[j, j], inverse[j, j] = left, 1 / left
        for k in range(j):
            for i in range(k + 1 if pairs[j, k] >= 0 else 0):
                inverse[j, i] -= root[j, k] * inverse[k, i] / left
    return root, inverse


@compiled
def scaled_precision(
    pairs: np.ndarray, common: np.ndarray, log_sd: np.ndarray
) -> tuple[np.ndarray, float]:
    """The inverse covariance matrix, and half the log-determinant of the covariance."""
    inverse, precision, volume = factors(pairs, common)[1], np.zeros(pairs.shape), 0.0
    for j in range(len(pairs)):
        volume += log_sd[j] - np.log(inverse[j, j])
        scale = np.exp(-log_sd[j])
        for i in range(j, len(pairs)):
            inverse[i, j] *= scale
            for k in range(j + 1):
                precision[j, k] += inverse[i, j] * inverse[i, k]
                precision[k, j] = precision[j, k]
    return precision, volume


@compiled
def pull_back(
    pairs: np.ndarray, common: np.ndarray, cotangent: np.ndarray, count: int, gradient: np.ndarray
) -> None:
    """Add the slopes of a log-density of `count` subjects to those of the common values.

    `cotangent` is (G + Gᵀ) R⁻¹, for G its gradient in the inverse correlation matrix R⁻¹.
    """
    (root, inverse), d = factors(pairs, common), len(pairs)
    # With R = L Lᵀ, the gradient in L is −R⁻¹ (G + Gᵀ) L⁻ᵀ, whose transpose is −L⁻¹ cotangent.
    for j in range(d):
        later, rest = 0.0, 0.0  # over the row's entries after k: L × its gradient, and L²
        for k in range(j, -1, -1):
            slope = 0.0
            for i in range(k + 1):
                slope -= inverse[k, i] * cotangent[i, j]
            rest += root[j, k] ** 2
            if k < j and pairs[j, k] >= 0:
                partial = np.tanh(common[pairs[j, k]])
                own = slope * np.sqrt(rest) * (1 - partial**2)
                gradient[pairs[j, k]] += own + partial * (count - later)
            later += slope * root[j, k]
