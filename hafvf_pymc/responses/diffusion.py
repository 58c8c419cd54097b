"""Choice and response time, from summing imagined outcomes until one option leads."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from numbers import Real

import numpy as np
import pytensor.tensor as pt

from hafvf_pymc.core.parameters import POSITIVE, Parameter
from hafvf_pymc.core.places import place
from hafvf_pymc.core.strays import cells, strays
from hafvf_pymc.core.trials import Trials
from hafvf_pymc.errors import InputError
from hafvf_pymc.learners.base import Tensor, Tensors
from hafvf_pymc.responses.base import LAPSE, Response, Situation
from hafvf_pymc.responses.wiener import draw_first_passage, first_passage_density

RATE = Parameter(
    "rate",
    2.0,
    bounds=(0.0, math.inf),
    domain=POSITIVE,
    precision=10.0,
    description="imagined outcomes a second (ρ)",
)
BOUNDARY = Parameter(
    "boundary",
    3.0,
    width=0.7,
    between=0.5,
    bounds=(0.0, math.inf),
    domain=POSITIVE,
    unit="difference",
    precision=30.0,
    description="distance between the boundaries (a)",
)
NON_DECISION = Parameter(
    "non_decision",
    0.3,
    width=0.7,
    between=0.4,
    bounds=(0.0, math.inf),
    precision=200.0,
    description="seconds spent on perceiving and moving",
)


@dataclass(frozen=True, kw_only=True)
class Diffusion(Response):
    """A drift-diffusion process between the two options on offer, set by the beliefs.

    Args:
        max_rt: lapses are uniform from zero to this many seconds, such as the task's deadline. By
            default, the slowest response, rounded up.
    """

    citation = "a drift-diffusion process"

    max_rt: float | None = None

    variable = "choice_rt"
    signature = "(),(),(),(),(),(d)->(d)"
    dtype = "float64"
    fields = ("choice", "rt")

    def __post_init__(self) -> None:
        if self.max_rt is None:
            return
        number = isinstance(self.max_rt, Real) and not isinstance(self.max_rt, bool)
        if not (number and 0 < self.max_rt < math.inf):
            raise InputError(f"max_rt is {self.max_rt!r}. Give a positive number of seconds.")
        object.__setattr__(self, "max_rt", float(self.max_rt))

    @property
    def reads(self) -> tuple[str, ...]:
        return ("mean", "mean_variance", "noise_variance")

    @property
    def kind(self) -> str:
        return "choices with response times"

    def parameters(self) -> list[Parameter]:
        return [RATE, BOUNDARY, NON_DECISION, replace(LAPSE, domain=(1e-9, 1.0))]

    def bind(self, trials: Trials) -> "Diffusion":
        super().bind(trials)
        if trials.states:
            raise InputError("Diffusion does not model two-stage tasks. Use Softmax or Thompson.")
        counts = trials.offered.sum(axis=1)
        if (wrong := np.flatnonzero((counts != 2) & (trials.choice >= 0))).size:
            raise InputError(
                f"Diffusion needs exactly 2 options on offer, but {place(trials, wrong[0])} has "
                f"{counts[wrong[0]]}. Name the `offered` columns in read_trials, or use Softmax."
            )
        times = np.where(trials.choice >= 0, np.nan_to_num(trials.response_times()), 0.0)
        if self.max_rt is None:
            return replace(self, max_rt=max(math.ceil(times.max()), 1))
        if times.max() > self.max_rt:
            raise InputError(
                f"The response at {place(trials, times.argmax())} took {times.max():g} s, longer "
                f"than max_rt={self.max_rt:g}. Raise max_rt, or leave it out."
            )
        return self

    def doubts(self, trials: Trials) -> Iterator[str]:
        times = np.where(trials.choice >= 0, trials.response_times(), np.nan)
        slow = strays(times, reach=2)
        if self.max_rt is None and (slow := slow & (times > np.nanmedian(times))).any():
            yield (
                f"The response times have {cells(times[slow], trials.table.index.to_numpy()[slow])}"
                f", while all others are within {np.nanmax(times[~slow]):g} s. The slowest sets "
                "the range of every subject's lapses. Blank those cells, or give "
                "Diffusion(max_rt=...) to keep them."
            )

    def observed(self, trials: Trials, row: np.ndarray, choice: np.ndarray) -> np.ndarray:
        chosen = super().observed(trials, row, choice)
        return np.stack([chosen, trials.response_times()[row]], axis=-1)

    def law(self, situation: Situation, p: Tensors) -> tuple[Tensor, ...]:
        offered, beliefs = situation.offered, situation.beliefs
        index = np.arange(offered.type.shape[-1])
        first = pt.argmax(offered, axis=-1)
        second = (offered * index).sum(axis=-1) - first
        side = 2.0 * pt.eq(index, first[:, None]) - offered
        noise = (offered * beliefs["noise_variance"]).sum(axis=-1)
        speed = p["rate"] / noise
        drift = pt.sqrt(speed) * (side * beliefs["mean"]).sum(axis=-1)
        variance = speed * (offered * beliefs["mean_variance"]).sum(axis=-1)
        gap = p["boundary"] / (pt.sqrt(speed) * noise)
        pair = pt.stack([first.astype("float64"), second], axis=-1)
        return drift, variance, gap, p["non_decision"], p["lapse"], pair

    def logp(self, value: Tensor, *law: Tensor) -> Tensor:
        drift, variance, gap, non_decision, lapse, pair = law
        assert self.max_rt is not None
        choice, time = value[..., 0], value[..., 1]
        side = 1.0 * pt.eq(choice, pair[..., 0]) - pt.eq(choice, pair[..., 1])
        decided = first_passage_density(time - non_decision, side * drift, variance, gap)
        guessed = pt.and_(time >= 0, time <= self.max_rt) / np.float64(2 * self.max_rt)
        return pt.log(abs(side) * ((1 - lapse) * decided + lapse * guessed))

    def draw(self, rng: np.random.Generator, *law: np.ndarray) -> np.ndarray:
        drift, variance, gap, non_decision, lapse, pair = law
        assert self.max_rt is not None
        first, time = draw_first_passage(rng, drift, variance, gap)
        lapsed = rng.random(time.shape) < lapse
        first = np.where(lapsed, rng.random(time.shape) < 0.5, first)
        time = np.where(lapsed, rng.uniform(0, self.max_rt, time.shape), time + non_decision)
        return np.stack([np.where(first, pair[..., 0], pair[..., 1]), time], axis=-1)
