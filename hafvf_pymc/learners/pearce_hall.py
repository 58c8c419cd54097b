"""A delta rule whose rate follows recent surprise (Pearce & Hall 1980), in its hybrid form."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import pytensor.tensor as pt

from hafvf_pymc.core.parameters import POSITIVE, Parameter
from hafvf_pymc.learners.base import Feedback, Learner, Tensor, Tensors, Transition, per_option
from hafvf_pymc.learners.prior_beliefs import MU0

SALIENCE = Parameter(
    "salience",
    0.8,
    bounds=(0.01, 20.0),
    log=True,
    domain=POSITIVE,
    precision=2.0,
    # The rate then never meets its cap, whose kink stalls the sampler.
    if_binary=(("bounds", (0.0, 1.0)), ("log", False)),
    description="learning rate per unit of associability",
)
ASSOCIABILITY_RATE = Parameter(
    "associability_rate",
    0.3,
    bounds=(0.0, 1.0),
    description="how fast associability follows the size of prediction errors",
)
ASSOCIABILITY0 = Parameter(
    "associability0", 0.5, bounds=(0.0, 1.0), description="associability before the first outcome"
)


@dataclass(frozen=True, kw_only=True)
class PearceHall(Learner):
    """A delta rule whose rate follows the size of recent prediction errors δ.

    μ ← μ + min(1, salience × a) δ, and then a ← a + associability_rate × (`|δ|/2` − a).
    Binary outcomes are ±1 inside a model, so `|δ|/2` is the error for outcomes coded 0 and 1.

    Examples
    --------
    >>> hv.Model(trials, hv.PearceHall()).prior_table().index[:3].tolist()
    ['mu0', 'salience', 'associability_rate']
    """

    citation = "a delta rule whose rate follows surprise (Pearce & Hall 1980)"
    references = (
        "Pearce & Hall (1980). A model for Pavlovian learning: Variations in the effectiveness of "
        "conditioned but not of unconditioned stimuli. Psychological Review 87(6), 532–552.",
    )

    def parameters(self, reads: Collection[str]) -> list[Parameter]:
        return [MU0, SALIENCE, ASSOCIABILITY_RATE, ASSOCIABILITY0]

    def initial_state(self, p: Tensors, n_options: int) -> Tensors:
        return {
            "mean": per_option(p["mu0"], n_options),
            "associability": per_option(p["associability0"], n_options),
        }

    def step(self, state: Tensors, feedback: Feedback, p: Tensors) -> Tensors:
        error, associability = feedback.outcome - state["mean"], state["associability"]
        shift = p["associability_rate"] * (0.5 * abs(error) - associability)
        return {
            "mean": state["mean"] + feedback.seen * _rate(state, p) * error,
            "associability": associability + feedback.seen * shift,
        }

    def beliefs(self, state: Tensors, p: Tensors) -> Tensors:
        return {"mean": state["mean"]}

    def describe(self, transition: Transition, p: Tensors) -> Tensors:
        rate = _rate(transition.before, p)
        return {
            "learning_rate": pt.where(transition.feedback.seen, rate, np.nan),
            "associability": transition.after["associability"],
        }


def _rate(state: Tensors, p: Tensors) -> Tensor:
    return pt.minimum(p["salience"] * state["associability"], 1.0)
