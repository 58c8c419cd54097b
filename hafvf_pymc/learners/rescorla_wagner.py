"""The delta rule with constant learning rates (Rescorla & Wagner 1972)."""

from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np
import pytensor.tensor as pt

from hafvf_pymc._util.arguments import check_choice
from hafvf_pymc.core.parameters import Parameter
from hafvf_pymc.learners.base import Feedback, Learner, Tensor, Tensors, Transition, per_option
from hafvf_pymc.learners.prior_beliefs import MU0

LEARNING_RATE = Parameter(
    "learning_rate",
    0.35,
    between=1.0,
    bounds=(0.0, 1.0),
    precision=2.0,
    description="share of a prediction error that is learned",
)
GAIN_RATE = replace(LEARNING_RATE, name="gain_rate", description="learning rate for good surprises")
LOSS_RATE = replace(LEARNING_RATE, name="loss_rate", description="learning rate for bad surprises")
DECAY = Parameter(
    "decay",
    0.15,
    between=1.0,
    bounds=(0.0, 1.0),
    description="share of the way back to mu0 that an unseen option moves in a trial",
)


@dataclass(frozen=True, kw_only=True)
class RescorlaWagner(Learner):
    """The delta rule: μ ← μ + rate × (x − μ).

    Parameters
    ----------
    asymmetric : bool
        One rate for outcomes better than expected, and another for worse ones.
    decay : bool
        Options whose outcome was not seen drift back towards `mu0`.

    Examples
    --------
    >>> hv.Model(trials, hv.RescorlaWagner(asymmetric=True)).prior_table().index[:3].tolist()
    ['mu0', 'gain_rate', 'loss_rate']
    """

    citation = "the delta rule (Rescorla & Wagner 1972)"
    references = (
        "Rescorla & Wagner (1972). A theory of Pavlovian conditioning: Variations in the "
        "effectiveness of reinforcement and nonreinforcement. In Black & Prokasy (Eds.), "
        "Classical Conditioning II, 64–99.",
    )

    asymmetric: bool = False
    decay: bool = False

    def __post_init__(self) -> None:
        check_choice("setting of asymmetric", self.asymmetric, (True, False))
        check_choice("setting of decay", self.decay, (True, False))

    def parameters(self, reads: Collection[str]) -> list[Parameter]:
        rates = [GAIN_RATE, LOSS_RATE] if self.asymmetric else [LEARNING_RATE]
        return [MU0, *rates, *[DECAY] * self.decay]

    def initial_state(self, p: Tensors, n_options: int) -> Tensors:
        return {"mean": per_option(p["mu0"], n_options)}

    def step(self, state: Tensors, feedback: Feedback, p: Tensors) -> Tensors:
        mean = state["mean"]
        error = feedback.outcome - mean
        change = feedback.seen * self._rate(error, p) * error
        if self.decay:
            change += (1 - feedback.seen) * p["decay"] * (p["mu0"] - mean)
        return {"mean": mean + change}

    def beliefs(self, state: Tensors, p: Tensors) -> Tensors:
        return {"mean": state["mean"]}

    def describe(self, transition: Transition, p: Tensors) -> Tensors:
        rate = self._rate(transition.feedback.outcome - transition.before["mean"], p)
        return {"learning_rate": pt.where(transition.feedback.seen, rate, np.nan)}

    def _rate(self, error: Tensor, p: Tensors) -> Tensor:
        if self.asymmetric:
            return pt.where(error > 0, p["gain_rate"], p["loss_rate"])
        return p["learning_rate"]
