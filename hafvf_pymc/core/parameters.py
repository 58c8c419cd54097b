"""A parameter of a learner or a response: its range, its link and its default prior."""

import math
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from hafvf_pymc.core.units import Unit

type Pooling = Literal["hierarchical", "shared", "independent", "fixed", "unused"]

POSITIVE = (1e-12, math.inf)


@dataclass(frozen=True)
class Parameter:
    """A parameter of your own learner or response, with its default prior.

    All numbers are for standardised outcomes. Priors are normal on the link scale. With no bounds
    the link is the identity; with a lower bound it is ln(value − lower); with both it is the logit
    of the position between them.

    Parameters
    ----------
    name : str
        What priors, formulas and summaries call it.
    median : float
        The prior median of the group's value, or the value itself if fixed.
    width : float
        The prior sd of the group's mean, on the link scale.
    between : float
        The scale of the prior on the sd between subjects, on the link scale.
    bounds : (float, float)
        The range in which the parameter is sampled.
    log : bool
        Between two positive bounds, use as the link a logarithm that stretches out near both.
    domain : (float, float), optional
        The values it may be fixed at, if wider than `bounds`.
    unit : str
        How it changes with the outcomes' units, such as "outcome" for a value, or "none".
    pooling : {"hierarchical", "shared", "independent", "fixed", "unused"}
        The default. "unused" holds a parameter that cannot reach the likelihood at its median,
        and refuses to sample it.
    fixed_at : float, optional
        Its value while fixed by default, if that is not the median.
    precision : float
        Roughly 1/variance with which one subject's data measure it, on the link scale. It only
        sets the coordinates that sampling starts in, never the posterior.
    if_binary : tuple of (str, object)
        Pairs of an attribute and a value, which replace these when the outcomes take two values.
    description : str
        Its meaning in a few words, for the table of priors.
    if_reported : tuple of (str, object)
        Like `if_binary`, for a learner's parameter when the responses are reported estimates.

    Examples
    --------
    >>> floor = hv.Parameter("floor", 0.2, bounds=(0.0, 1.0))
    >>> floor.link_name, float(floor.from_link(0.0))
    ('logit', 0.5)
    """

    name: str
    median: float
    width: float = 1.0
    between: float = 0.7
    bounds: tuple[float, float] = (-math.inf, math.inf)
    log: bool = False
    domain: tuple[float, float] | None = None
    unit: Unit = "none"
    pooling: Pooling = "hierarchical"
    fixed_at: float | None = None
    precision: float = 0.0
    if_binary: tuple[tuple[str, Any], ...] = ()
    description: str = ""
    if_reported: tuple[tuple[str, Any], ...] = ()

    @property
    def link_name(self) -> str:
        lower, upper = self.bounds
        if self.log and lower > 0 and math.isfinite(upper):
            return "bounded log"
        if math.isfinite(upper):
            return "logit" if math.isfinite(lower) else "negative log"
        return "log" if math.isfinite(lower) else "identity"

    def _log_range(self) -> tuple[float, float]:
        low, high = map(math.log, self.bounds)
        return (low + high) / 2, (high - low) / 2

    def from_link(self, x: Any, xp: Any = np) -> Any:
        """The value at `x` on the link scale. `xp` is `numpy` or `pytensor.tensor`."""
        lower, upper = self.bounds
        match self.link_name:
            case "bounded log":
                middle, half = self._log_range()
                return xp.exp(middle + half * xp.tanh((x - middle) / half))
            case "logit":
                return lower + (upper - lower) * (0.5 + 0.5 * xp.tanh(0.5 * x))
            case "log":
                return lower + xp.exp(x)
            case "negative log":
                return upper - xp.exp(-x)
        return x

    def to_link(self, value: Any, xp: Any = np) -> Any:
        lower, upper = self.bounds

        def arctanh(position: Any) -> Any:
            return xp.arctanh(xp.clip(position, -1 + 1e-15, 1 - 1e-15))

        match self.link_name:
            case "bounded log":
                middle, half = self._log_range()
                return middle + half * arctanh((xp.log(value) - middle) / half)
            case "logit":
                return 2 * arctanh(2 * (value - lower) / (upper - lower) - 1)
            case "log":
                return xp.log(value - lower)
            case "negative log":
                return -xp.log(upper - value)
        return value
