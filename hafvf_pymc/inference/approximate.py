"""A first look: the posterior's mode by SciPy's L-BFGS, and the Laplace approximation there."""

import warnings

import numpy as np
import xarray as xr
from scipy import linalg, optimize

from hafvf_pymc.errors import FitWarning
from hafvf_pymc.inference.chains import LogDensity
from hafvf_pymc.inference.density import Density
from hafvf_pymc.inference.frame import Frame
from hafvf_pymc.inference.settings import Settings

_ROUNDS, _ROUGH_STEPS, _ROUGH_DRAWS = 3, 40, 80
_STEP = 1e-5
_FLATTEST = 0.25  # in a frame, curvatures are near 1; a far lower one would give absurd draws


def approximate(density: Density, settings: Settings) -> xr.Dataset:
    """One chain: the mode alone, or normal draws around it.

    A hierarchy's joint mode depends on its coordinates: centred ones pull each sd to zero, and
    non-centred ones inflate it. In a fitted frame it is near the mode of the marginal.
    """
    rng = np.random.default_rng(settings.random_seed)
    frame, mode, subject = (
        Frame.first_guess(density),
        np.zeros(density.size),
        density.compiled.subject,
    )
    for _ in range(_ROUNDS):
        mode = _climb(frame.around(density), mode, _ROUGH_STEPS)[0]
        rough = _normal_draws(frame.around(density), subject, mode, _ROUGH_DRAWS, rng)
        best, frame = frame.place(mode), frame.fitted(density, frame.place(rough))
        mode = frame.locate(best)
    mode, found = _climb(frame.around(density), mode, 1000)
    if not found:
        warnings.warn("The optimiser stopped short of a mode. Use NUTS.", FitWarning, stacklevel=5)
    points = mode[None]
    if settings.method == "laplace":
        points = _normal_draws(frame.around(density), subject, mode, settings.fixed_draws, rng)
    return density.posterior(frame.place(points)[None])


def _climb(density: LogDensity, start: np.ndarray, steps: int) -> tuple[np.ndarray, bool]:
    def cost(x: np.ndarray) -> tuple[float, np.ndarray]:
        logp, gradient = density(x)
        finite = np.isfinite(logp) and np.isfinite(gradient).all()
        return (-logp, -gradient) if finite else (1e30, np.zeros_like(x))

    options = {"maxcor": 30, "maxiter": steps, "ftol": 1e-8}
    result = optimize.minimize(cost, start, jac=True, method="L-BFGS-B", options=options)
    return result.x, bool(result.success)


def curvature(density: LogDensity, subject: np.ndarray, x: np.ndarray) -> np.ndarray:
    """Minus the Hessian. Subjects do not interact, so one difference serves them all."""
    gradient = density(x)[1]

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
    density: LogDensity, subject: np.ndarray, mode: np.ndarray, count: int, rng: np.random.Generator
) -> np.ndarray:
    strengths, directions = linalg.eigh(curvature(density, subject, mode))
    noise = rng.normal(size=(count, len(mode))) / np.sqrt(np.maximum(strengths, _FLATTEST))
    return mode + noise @ directions.T
