"""The continuous hierarchical Gaussian filter (Mathys et al. 2011), with one volatility parent."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

import pytensor.tensor as pt

from hafvf_pymc.core.parameters import POSITIVE, Parameter
from hafvf_pymc.core.units import Unit
from hafvf_pymc.learners import kalman
from hafvf_pymc.learners.base import Feedback, Learner, Tensors, Transition, per_option
from hafvf_pymc.learners.prior_beliefs import MU0
from hafvf_pymc.learners.volatile_kalman import DRIFT_RATIO0, FIXED_KAPPA0

META_VOLATILITY = Parameter(
    "meta_volatility",
    0.03,
    bounds=(1e-4, 2.0),
    log=True,
    domain=POSITIVE,
    description="variance of the log-volatility's step per trial",
)
PARENT_VARIANCE0 = Parameter(
    "parent_variance0",
    0.5,
    bounds=(0.01, 5.0),
    log=True,
    domain=POSITIVE,
    pooling="fixed",
    description="initial variance of the belief about the log-volatility",
)
# A huge surprise can throw the parent so far that exp overflows. Here the gain is already 0.9999.
LOG_DRIFT_LIMIT = 10.0


@dataclass(frozen=True, kw_only=True)
class HGF(Learner):
    """A Kalman filter for each option, whose log-volatility is itself a Gaussian random walk.

    The parent's mean is updated before its precision, which an outcome never lowers, so it stays
    positive. This is pyhgf's "eHGF" with mean-field updates and a coupling of 1.

    Examples
    --------
    >>> "meta_volatility" in hv.Model(trials, hv.HGF()).prior_table().index
    True
    """

    citation = "the hierarchical Gaussian filter (Mathys et al. 2011)"
    references = (
        "Mathys, Daunizeau, Friston & Stephan (2011). A Bayesian foundation for individual "
        "learning under uncertainty. Frontiers in Human Neuroscience 5, 39.",
    )

    def parameters(self, reads: Collection[str]) -> list[Parameter]:
        child = [MU0, FIXED_KAPPA0, DRIFT_RATIO0, kalman.OUTCOME_VARIANCE]
        return [*child, META_VOLATILITY, PARENT_VARIANCE0]

    def initial_state(self, p: Tensors, n_options: int) -> Tensors:
        return kalman.first_belief(p, n_options) | {
            "log_drift": per_option(pt.log(p["drift_ratio0"]), n_options),
            "parent_variance": per_option(p["parent_variance0"], n_options),
        }

    def step(self, state: Tensors, feedback: Feedback, p: Tensors) -> Tensors:
        previous, drift = state["variance"], pt.exp(state["log_drift"])
        predicted = previous + drift
        rate = feedback.seen * kalman.gain(predicted)
        change = rate * (feedback.outcome - state["mean"])
        variance = (1 - rate) * predicted
        spread = variance + change**2 / p["outcome_variance"]

        parent = state["parent_variance"] + p["meta_volatility"]
        push = drift / predicted * (spread / predicted - 1)  # zero if nothing was seen
        log_drift = pt.minimum(state["log_drift"] + 0.5 * parent * push, LOG_DRIFT_LIMIT)
        total = previous + pt.exp(log_drift)
        share = pt.exp(log_drift) / total
        curvature = 0.5 * share * (share + (2 * share - 1) * (spread / total - 1))
        return {
            "mean": state["mean"] + change,
            "variance": variance,
            "log_drift": log_drift,
            "parent_variance": parent / (1 + feedback.seen * parent * pt.maximum(curvature, 0.0)),
        }

    def beliefs(self, state: Tensors, p: Tensors) -> Tensors:
        return kalman.predictions(state, pt.exp(state["log_drift"]), p)

    def describe(self, transition: Transition, p: Tensors) -> Tensors:
        before, after = transition.before, transition.after
        return {
            "learning_rate": kalman.learning_rate(transition, pt.exp(before["log_drift"])),
            "volatility": pt.exp(after["log_drift"]) * p["outcome_variance"],
            "parent_variance": after["parent_variance"],
        }

    def units(self) -> Mapping[str, Unit]:
        return {"volatility": "variance"}
