"""The volatile Kalman filter (Piray & Daw 2020)."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

from hafvf_pymc.core.parameters import POSITIVE, Parameter
from hafvf_pymc.core.units import Unit
from hafvf_pymc.learners import kalman
from hafvf_pymc.learners.base import Feedback, Learner, Tensors, Transition, per_option
from hafvf_pymc.learners.prior_beliefs import KAPPA0, MU0

FIXED_KAPPA0 = replace(KAPPA0, pooling="fixed", fixed_at=1.0)
DRIFT_RATIO0 = replace(
    kalman.DRIFT_RATIO,
    name="drift_ratio0",
    domain=POSITIVE,
    description="initial volatility, over the outcome variance",
)
VOLATILITY_RATE = Parameter(
    "volatility_rate", 0.2, bounds=(0.0, 1.0), description="learning rate of the volatility"
)


@dataclass(frozen=True, kw_only=True)
class VolatileKalman(Learner):
    """A Kalman filter that learns each option's volatility v by a delta rule.

    With gain k, error δ and previous variance w, the paper's update of v reduces to
    v ← v + volatility_rate × k (k δ² + w − v), which keeps v positive.

    Examples
    --------
    >>> "volatility_rate" in hv.Model(trials, hv.VolatileKalman()).prior_table().index
    True
    """

    citation = "the volatile Kalman filter (Piray & Daw 2020)"
    references = (
        "Piray & Daw (2020). A simple model for learning in volatile environments. "
        "PLoS Computational Biology 16(7), e1007963.",
    )

    def parameters(self, reads: Collection[str]) -> list[Parameter]:
        return [MU0, FIXED_KAPPA0, DRIFT_RATIO0, kalman.OUTCOME_VARIANCE, VOLATILITY_RATE]

    def initial_state(self, p: Tensors, n_options: int) -> Tensors:
        drift = per_option(p["drift_ratio0"], n_options)
        return kalman.first_belief(p, n_options) | {"drift": drift}

    def step(self, state: Tensors, feedback: Feedback, p: Tensors) -> Tensors:
        variance, drift = state["variance"], state["drift"]
        rate = feedback.seen * kalman.gain(variance + drift)
        error = feedback.outcome - state["mean"]
        excess = rate * error**2 / p["outcome_variance"] + variance - drift
        return {
            "mean": state["mean"] + rate * error,
            "variance": (1 - rate) * (variance + drift),
            "drift": drift + p["volatility_rate"] * rate * excess,
        }

    def beliefs(self, state: Tensors, p: Tensors) -> Tensors:
        return kalman.predictions(state, state["drift"], p)

    def describe(self, transition: Transition, p: Tensors) -> Tensors:
        return {
            "learning_rate": kalman.learning_rate(transition, transition.before["drift"]),
            "volatility": transition.after["drift"] * p["outcome_variance"],
        }

    def units(self) -> Mapping[str, Unit]:
        return {"volatility": "variance"}
