"""A normal approximation of each subject's likelihood, from its gradients."""

from collections.abc import Callable

import numpy as np

_ROUNDING = 1e-9


def fit_normal(points: np.ndarray, slopes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Regress slopes (subject, draw, own column) on points (subject, draw, column).

    Returns the curvature (subject, own column, column) and the pull, with which the slopes are
    pull − curvature @ point. The own columns come first, and their curvature is symmetric with no
    negative eigenvalue. For a normal likelihood this is exact, however badly the draws have mixed.
    """
    values, tied = np.split(points, [slopes.shape[-1]], axis=-1)
    others = np.concatenate([np.ones((*tied.shape[:2], 1)), tied], axis=-1)
    project = np.linalg.pinv(others, rcond=1e-10)
    x, y = (each - others @ (project @ each) for each in (values, slopes))

    spread = x.std(axis=1, keepdims=True)
    moved = spread > _ROUNDING  # or else its noise would pass for a vast curvature
    scale = np.where(moved, spread, 1.0)
    x, y = moved * x / scale, y * scale
    # Least squares over symmetric matrices is a Lyapunov equation.
    variances, axes = np.linalg.eigh(x.mT @ x)
    cross = axes.mT @ (x.mT @ y + y.mT @ x) @ axes
    fitted = -axes @ (cross / (variances[:, None] + variances[..., None] + 1e-9)) @ axes.mT
    precision = of_eigenvalues(fitted, lambda each: np.maximum(each, 0)) / (scale.mT * scale)

    rest = (project @ (slopes + values @ precision)).mT
    return np.concatenate([precision, -rest[..., 1:]], axis=-1), rest[..., 0]


def of_eigenvalues(
    matrices: np.ndarray, function: Callable[[np.ndarray], np.ndarray]
) -> np.ndarray:
    values, axes = np.linalg.eigh(matrices)
    return (axes * function(values)[..., None, :]) @ axes.mT
