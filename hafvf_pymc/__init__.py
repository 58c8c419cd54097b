"""Hierarchical Bayesian fits of the adaptive forgetting filter (HAFVF) to behaviour."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from hafvf_pymc._version import __version__

if TYPE_CHECKING:  # for editors and type checkers
    from hafvf_pymc import comparison as comparison
    from hafvf_pymc import datasets as datasets
    from hafvf_pymc import plots as plots
    from hafvf_pymc import tasks as tasks
    from hafvf_pymc.api.analysis import Analysis as Analysis
    from hafvf_pymc.api.fit import Fit as Fit
    from hafvf_pymc.api.fit import load as load
    from hafvf_pymc.comparison.table import compare as compare
    from hafvf_pymc.core.parameters import Parameter as Parameter
    from hafvf_pymc.core.trials import Trials as Trials
    from hafvf_pymc.errors import DataWarning as DataWarning
    from hafvf_pymc.errors import FitWarning as FitWarning
    from hafvf_pymc.errors import InputError as InputError
    from hafvf_pymc.learners.base import Learner as Learner
    from hafvf_pymc.learners.bayesian_q import BayesianQ as BayesianQ
    from hafvf_pymc.learners.hafvf.learner import HAFVF as HAFVF
    from hafvf_pymc.learners.hgf import HGF as HGF
    from hafvf_pymc.learners.kalman import Kalman as Kalman
    from hafvf_pymc.learners.pearce_hall import PearceHall as PearceHall
    from hafvf_pymc.learners.rescorla_wagner import RescorlaWagner as RescorlaWagner
    from hafvf_pymc.learners.two_stage import TwoStage as TwoStage
    from hafvf_pymc.learners.volatile_kalman import VolatileKalman as VolatileKalman
    from hafvf_pymc.model.priors import Prior as Prior
    from hafvf_pymc.model.spec import Model as Model
    from hafvf_pymc.recovery.calibration import calibrate as calibrate
    from hafvf_pymc.recovery.models import recover_models as recover_models
    from hafvf_pymc.recovery.parameters import recover as recover
    from hafvf_pymc.responses.base import Response as Response
    from hafvf_pymc.responses.diffusion import Diffusion as Diffusion
    from hafvf_pymc.responses.report import Report as Report
    from hafvf_pymc.responses.softmax import Softmax as Softmax
    from hafvf_pymc.responses.thompson import Thompson as Thompson
    from hafvf_pymc.simulation.simulate import simulate as simulate
    from hafvf_pymc.tables.read import read_trials as read_trials

# Names load on first use, so that `hafvf --help` does not wait for PyMC.
_HOMES = {
    "Analysis": "api.analysis",
    "BayesianQ": "learners.bayesian_q",
    "DataWarning": "errors",
    "Diffusion": "responses.diffusion",
    "Fit": "api.fit",
    "FitWarning": "errors",
    "HAFVF": "learners.hafvf.learner",
    "HGF": "learners.hgf",
    "InputError": "errors",
    "Kalman": "learners.kalman",
    "Learner": "learners.base",
    "Model": "model.spec",
    "Parameter": "core.parameters",
    "PearceHall": "learners.pearce_hall",
    "Prior": "model.priors",
    "Report": "responses.report",
    "RescorlaWagner": "learners.rescorla_wagner",
    "Response": "responses.base",
    "Softmax": "responses.softmax",
    "Thompson": "responses.thompson",
    "Trials": "core.trials",
    "TwoStage": "learners.two_stage",
    "VolatileKalman": "learners.volatile_kalman",
    "calibrate": "recovery.calibration",
    "compare": "comparison.table",
    "load": "api.fit",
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
