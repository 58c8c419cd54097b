"""Outcomes are standardised inside a model. This converts to and from the user's units."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

# How a quantity changes when outcomes x become a + b x.
type Unit = Literal["none", "outcome", "difference", "variance", "per_outcome"]
_POWERS: dict[str, int] = {
    "none": 0,
    "outcome": 1,
    "difference": 1,
    "variance": 2,
    "per_outcome": -1,
}


@dataclass(frozen=True)
class Units:
    """A standardised outcome is (outcome − centre)/scale. Both may be numbers or tensors."""

    centre: Any = 0.0
    scale: Any = 1.0
    binary: bool = False  # whether every standardised outcome is ±1

    @classmethod
    def of(cls, outcomes: np.ndarray, given: tuple[float, float] | None = None) -> "Units":
        """The `given` centre and scale, or those that suit the outcomes seen."""
        seen = outcomes[~np.isnan(outcomes)]
        centre, scale = given or _centre_and_scale(seen)
        return cls(centre, scale, bool(len(seen) and np.allclose(abs(seen - centre) / scale, 1)))

    def to_user(self, value: Any, unit: Unit) -> Any:
        if unit == "none":
            return value
        scaled = value * self.scale ** _POWERS[unit]
        return scaled + self.centre if unit == "outcome" else scaled

    def to_standard(self, value: Any, unit: Unit) -> Any:
        if unit == "none":
            return value
        shifted = value - self.centre if unit == "outcome" else value
        return shifted / self.scale ** _POWERS[unit]


def _centre_and_scale(seen: np.ndarray) -> tuple[float, float]:
    """The mean and sd; or, for two values, what maps them to ±1."""
    levels = np.unique(seen)
    if len(levels) == 2:
        return float(levels.mean()), float(np.ptp(levels)) / 2
    if len(levels) == 1:
        return float(levels[0]) / 2, abs(float(levels[0])) / 2 or 1.0
    return (float(seen.mean()), float(seen.std())) if len(seen) else (0.0, 1.0)
