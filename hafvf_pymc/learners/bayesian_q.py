"""Bayesian Q-learning (Dearden, Friedman & Russell 1998): conjugate updates, no forgetting."""

import math
from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np
import pytensor.tensor as pt

from hafvf_pymc.core.parameters import Parameter
from hafvf_pymc.learners.base import Feedback, Learner, Tensors, Transition, per_option
from hafvf_pymc.learners.prior_beliefs import ALPHA0, BETA0, KAPPA0, MU0


@dataclass(frozen=True, kw_only=True)
class BayesianQ(Learner):
    """A normal-inverse-gamma belief about each option's outcomes: the HAFVF with w = 1.

    Examples
    --------
    >>> hv.Model(trials, hv.BayesianQ()).prior_table().index[:4].tolist()
    ['mu0', 'kappa0', 'alpha0', 'beta0']
    """

    citation = "Bayesian Q-learning (Dearden, Friedman & Russell 1998)"
    references = (
        "Dearden, Friedman & Russell (1998). Bayesian Q-learning. Proceedings of AAAI-98, 761–768.",
    )

    def parameters(self, reads: Collection[str]) -> list[Parameter]:
        shape, scale = replace(ALPHA0, domain=(1 + 1e-9, math.inf)), BETA0
        if set(reads) == {"mean"}:
            shape, scale = (replace(each, pooling="unused") for each in (shape, scale))
        return [MU0, KAPPA0, shape, scale]

    def initial_state(self, p: Tensors, n_options: int) -> Tensors:
        mean = per_option(p["mu0"], n_options)
        return {
            "mean": mean,
            "count": pt.zeros_like(mean),
            "beta": per_option(p["beta0"], n_options),
        }

    def step(self, state: Tensors, feedback: Feedback, p: Tensors) -> Tensors:
        error = feedback.seen * (feedback.outcome - state["mean"])
        rate = 1 / (p["kappa0"] + state["count"] + 1)
        return {
            "mean": state["mean"] + rate * error,
            "count": state["count"] + feedback.seen,
            "beta": state["beta"] + 0.5 * ((1 - rate) * error**2 + feedback.variance),
        }

    def beliefs(self, state: Tensors, p: Tensors) -> Tensors:
        noise = state["beta"] / (p["alpha0"] + 0.5 * state["count"] - 1)
        return {
            "mean": state["mean"],
            "mean_variance": noise / (p["kappa0"] + state["count"]),
            "noise_variance": noise,
        }

    def describe(self, transition: Transition, p: Tensors) -> Tensors:
        memory = p["kappa0"] + transition.after["count"]
        rate = pt.where(transition.feedback.seen, 1 / memory, np.nan)
        return {"learning_rate": rate, "memory": memory}
