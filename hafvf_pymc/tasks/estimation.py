"""Tasks with one stream of outcomes, whose mean is to be estimated."""

import math
from dataclasses import dataclass

import numpy as np

from hafvf_pymc._util.arguments import check_number
from hafvf_pymc.tasks.base import Columns, Task, reflect, settle_range


@dataclass(frozen=True, kw_only=True)
class _Stream(Task):
    rate: float = 0.1
    sd: float = 5.0
    limits: tuple[float, float] = (0.0, 100.0)

    def __post_init__(self) -> None:
        check_number("rate", self.rate, 0, 1)
        check_number("sd", self.sd, 0)
        settle_range(self, "limits")

    @property
    def labels(self) -> tuple[str, ...]:
        return ("outcome",)

    @property
    def outcome_scale(self) -> tuple[float, float]:
        low, high = self.limits
        return (low + high) / 2, math.hypot((high - low) / math.sqrt(12), self.sd)

    @property
    def report_limits(self) -> tuple[float, float]:
        return self.limits


@dataclass(frozen=True, kw_only=True)
class ChangePoint(_Stream):
    """The mean holds still, and now and then jumps to a new place.

    Parameters
    ----------
    rate : float
        The chance of a jump on each trial.
    sd : float
        The sd of outcomes around the mean.
    limits : tuple of float
        The range in which a new mean is uniform.

    Examples
    --------
    >>> table = hv.simulate(hv.tasks.ChangePoint(rate=0.2), subjects=2, trials=20)
    >>> table[["mean", "outcome", "report"]].shape
    (40, 3)
    """

    def hidden(
        self, subjects: int, trials: int, rng: np.random.Generator
    ) -> tuple[np.ndarray, Columns]:
        change = (rng.random((subjects, trials)) < self.rate) & (np.arange(trials) > 0)
        means = np.take_along_axis(rng.uniform(*self.limits, change.shape), change.cumsum(1), 1)
        return means[..., None], {"change": change.astype(int)}

    def pay(self, means: np.ndarray, columns: Columns, rng: np.random.Generator) -> np.ndarray:
        return rng.normal(means, self.sd)


@dataclass(frozen=True, kw_only=True)
class Oddball(_Stream):
    """The mean drifts, and now and then an outcome has nothing to do with it.

    Parameters
    ----------
    rate : float
        The chance of such an oddball on each trial. With 0, the stream only drifts.
    sd : float
        The sd of other outcomes around the mean.
    limits : tuple of float
        The range in which oddballs are uniform and the mean stays.
    drift : float
        The sd of the mean's step on each trial.

    Examples
    --------
    >>> table = hv.simulate(hv.tasks.Oddball(rate=0), subjects=2, trials=20)
    >>> bool(table["oddball"].any())
    False
    """

    drift: float = 2.0

    def __post_init__(self) -> None:
        super().__post_init__()
        check_number("drift", self.drift, 0)

    def hidden(
        self, subjects: int, trials: int, rng: np.random.Generator
    ) -> tuple[np.ndarray, Columns]:
        steps = rng.normal(0, self.drift, (subjects, trials))
        steps[:, 0] = rng.uniform(*self.limits, subjects)
        odd = rng.random(steps.shape) < self.rate
        return reflect(steps.cumsum(axis=1), *self.limits)[..., None], {"oddball": odd.astype(int)}

    def pay(self, means: np.ndarray, columns: Columns, rng: np.random.Generator) -> np.ndarray:
        odd = columns["oddball"] if "oddball" in columns else rng.random(len(means)) < self.rate
        strays = rng.uniform(*self.limits, means.shape)
        return np.where(odd[:, None], strays, rng.normal(means, self.sd))
