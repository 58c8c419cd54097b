"""Hierarchical Bayesian fits of the adaptive forgetting filter (HAFVF) to behaviour."""

from importlib import import_module
from typing import Any

from hafvf_pymc._version import __version__

# Names load on first use, so that `hafvf --help` does not wait for PyMC.
_HOMES = {
    "DataWarning": "errors",
    "Diffusion": "responses.diffusion",
    "Fit": "fit",
    "FitWarning": "errors",
    "HAFVF": "learners.hafvf",
    "InputError": "errors",
    "Learner": "learners.base",
    "Model": "model",
    "Parameter": "parameters",
    "Prior": "priors",
    "Report": "responses.report",
    "Response": "responses.base",
    "Softmax": "responses.softmax",
    "Thompson": "responses.thompson",
    "Trials": "trials",
    "TwoStage": "learners.two_stage",
    "load": "fit",
    "read_trials": "tables.read",
}
_MODULES = ("datasets",)

__all__ = ["__version__", *_HOMES, *_MODULES]


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    if name in _MODULES:
        return import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
