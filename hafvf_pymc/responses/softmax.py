"""Choices in proportion to the exponential of each option's value."""

from dataclasses import dataclass

import numpy as np
import pytensor.tensor as pt

from hafvf_pymc._util.arguments import check_choice
from hafvf_pymc.core.parameters import Parameter
from hafvf_pymc.learners.base import Tensor, Tensors
from hafvf_pymc.responses.base import LAPSE, Response, Situation, pick

INVERSE_TEMPERATURE = Parameter(
    "inverse_temperature",
    4.0,
    bounds=(0.0, np.inf),
    unit="per_outcome",
    precision=5.0,
    description="how strongly values decide choices",
)
STICKINESS = Parameter(
    "stickiness", 0.0, between=1.5, precision=8.0, description="logit added to the last choice"
)
BONUS = Parameter(
    "bonus", 0.0, width=2.0, between=1.0, unit="per_outcome", description="logit per unit of s"
)


@dataclass(frozen=True, kw_only=True)
class Softmax(Response):
    """Logits are inverse temperature × μ, plus stickiness and a bonus × s if asked for.

    Args:
        stickiness: add a logit to the option that was chosen last.
        bonus: add a logit in proportion to s, the sd of the belief about an option's mean.
    """

    citation = "a softmax rule"

    stickiness: bool = True
    bonus: bool = False

    signature = "(k)->()"

    def __post_init__(self) -> None:
        check_choice("setting of stickiness", self.stickiness, (True, False))
        check_choice("setting of bonus", self.bonus, (True, False))

    @property
    def reads(self) -> tuple[str, ...]:
        return ("mean", "mean_variance") if self.bonus else ("mean",)

    def parameters(self) -> list[Parameter]:
        return [INVERSE_TEMPERATURE, *[STICKINESS] * self.stickiness, *[BONUS] * self.bonus, LAPSE]

    def law(self, situation: Situation, p: Tensors) -> tuple[Tensor, ...]:
        logits = p["inverse_temperature"][:, None] * situation.beliefs["mean"]
        if self.stickiness:
            logits += p["stickiness"][:, None] * situation.previous_choice
        if self.bonus:
            logits += p["bonus"][:, None] * pt.sqrt(situation.beliefs["mean_variance"])
        offered, lapse = situation.offered, p["lapse"][:, None]
        chances = pt.special.softmax(pt.where(offered, logits, -np.inf), axis=-1)
        return ((1 - lapse) * chances + lapse * offered / offered.sum(axis=-1, keepdims=True),)

    def logp(self, value: Tensor, *law: Tensor) -> Tensor:
        (chances,) = law
        return pt.log(
            (chances * pt.eq(value[..., None], pt.arange(chances.shape[-1]))).sum(axis=-1)
        )

    def draw(self, rng: np.random.Generator, *law: np.ndarray) -> np.ndarray:
        return pick(rng, law[0])
