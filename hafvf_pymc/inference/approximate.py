"""A first look: the posterior's mode by SciPy's L-BFGS, and the Laplace approximation there."""

import warnings
from typing import TYPE_CHECKING

import numpy as np
import xarray as xr
from scipy import linalg, optimize

from hafvf_pymc.errors import FitWarning
from hafvf_pymc.inference import frames
from hafvf_pymc.inference.density import Density

if TYPE_CHECKING:
    from hafvf_pymc.inference.run import Settings

_ROUNDS = 2
_STEP = 1e-5
_FLATTEST = 0.05  # a curvature that is lower is no mode's, and would give absurd draws


def approximate(density: Density, settings: "Settings") -> xr.Dataset:
    """One chain: the mode alone, or normal draws around it.

    A hierarchy's joint mode depends on its coordinates: centred ones pull each sd to zero, and
    non-centred ones inflate it. In fitted coordinates it is near the mode of the marginal.
    """
    rng = np.random.default_rng(settings.random_seed)
    mode = _climb(density, density.compiled.centre)[0]
    for _ in range(_ROUNDS):
        rough = _normal_draws(density, mode, 400, rng)
        mode, found = _climb(density, frames.adapt(density, rough, mode[None])[0])
    if not found:
        warnings.warn("The optimiser stopped short of a mode. Use NUTS.", FitWarning, stacklevel=4)
    if settings.method == "map":
        return frames.posterior(density, mode[None, None])
    return frames.posterior(density, _normal_draws(density, mode, settings.draws, rng)[None])


def _climb(density: Density, start: np.ndarray) -> tuple[np.ndarray, bool]:
    def cost(x: np.ndarray) -> tuple[float, np.ndarray]:
        logp, gradient = density(x)
        finite = np.isfinite(logp) and np.isfinite(gradient).all()
        return (-logp, -gradient) if finite else (1e30, np.zeros_like(x))

    options = {"maxcor": 30, "maxiter": 1000, "ftol": 1e-8}
    result = optimize.minimize(cost, start, jac=True, method="L-BFGS-B", options=options)
    return result.x, bool(result.success)


def curvature(density: Density, x: np.ndarray) -> np.ndarray:
    """Minus the Hessian. Subjects do not interact, so one difference serves them all."""
    subject, gradient = density.compiled.subject, density(x)[1]

    def response(moved: np.ndarray | np.integer) -> np.ndarray:
        shifted = x.copy()
        shifted[moved] += _STEP
        return (gradient - density(shifted)[1]) / _STEP

    matrix = np.zeros((len(x), len(x)))
    blocks = np.array([np.flatnonzero(subject == each) for each in range(subject.max() + 1)], int)
    for column in blocks.T:
        matrix[blocks, column[:, None]] = response(column)[blocks]
    for index in np.flatnonzero(subject < 0):
        matrix[index] = matrix[:, index] = response(index)
    return (matrix + matrix.T) / 2


def _normal_draws(
    density: Density, mode: np.ndarray, count: int, rng: np.random.Generator
) -> np.ndarray:
    strengths, directions = linalg.eigh(curvature(density, mode))
    noise = rng.normal(size=(count, len(mode))) / np.sqrt(np.maximum(strengths, _FLATTEST))
    return mode + noise @ directions.T
