"""Hierarchical Bayesian fits of the adaptive forgetting filter (HAFVF) to behaviour."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from hafvf_pymc._version import __version__

if TYPE_CHECKING:
    pass

# Names load on first use, so that `hafvf --help` does not wait for PyMC.
_HOMES = {
    "DataWarning": "errors",
    "FitWarning": "errors",
    "InputError": "errors",
    "Trials": "trials",
    "read_trials": "tables.read",
}


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
