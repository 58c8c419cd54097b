"""Hierarchical Bayesian fits of the adaptive forgetting filter (HAFVF) to behaviour."""

from importlib import import_module
from typing import Any

from hafvf_pymc._version import __version__

# Names load on first use, so that `hafvf --help` does not wait for PyMC.
_HOMES = {
    "Analysis": "analysis",
    "BayesianQ": "learners.bayesian_q",
    "DataWarning": "errors",
    "Diffusion": "responses.diffusion",
    "Fit": "fit",
    "FitWarning": "errors",
    "HAFVF": "learners.hafvf",
    "HGF": "learners.hgf",
    "InputError": "errors",
    "Kalman": "learners.kalman",
    "Learner": "learners.base",
    "Model": "model",
    "Parameter": "parameters",
    "PearceHall": "learners.pearce_hall",
    "Prior": "priors",
    "Report": "responses.report",
    "RescorlaWagner": "learners.rescorla_wagner",
    "Response": "responses.base",
    "Softmax": "responses.softmax",
    "Thompson": "responses.thompson",
    "Trials": "trials",
    "TwoStage": "learners.two_stage",
    "VolatileKalman": "learners.volatile_kalman",
    "calibrate": "recovery.calibration",
    "compare": "comparison.table",
    "load": "fit",
    "read_trials": "tables.read",
    "recover": "recovery.parameters",
    "recover_models": "recovery.models",
    "simulate": "simulation.simulate",
}
_MODULES = ("comparison", "datasets", "plots", "tasks")

__all__ = ["__version__", *_HOMES, *_MODULES]


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    if name in _MODULES:
        return import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
