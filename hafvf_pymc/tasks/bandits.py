"""Tasks of choice."""

import math
from dataclasses import dataclass
from string import ascii_uppercase

import numpy as np

from hafvf_pymc._util.arguments import check_choice, check_count, check_number
from hafvf_pymc.tasks.base import Columns, Task, WithBest, pay_binary, reflect, settle_range


@dataclass(frozen=True, kw_only=True)
class Reversal(WithBest):
    """One option is the best, until another takes its place without notice.

    Parameters
    ----------
    options : int
        How many there are.
    high, low : float
        The chance of a win for the best option and for the others; with `sd`, their mean payoffs.
    sd : float, optional
        Makes payoffs normal, with this sd.
    outcomes : tuple of float
        The payoffs of a loss and a win, if there is no `sd`.
    blocks : tuple of int
        The numbers of trials between reversals, repeated as needed. The default is a stable phase
        and then a volatile one.
    feedback : str
        Whether the "chosen" option's payoff is shown, or "all".
    best : str
        The column that names the best option, for `draw_payoffs`.

    Examples
    --------
    >>> table = hv.simulate(hv.tasks.Reversal(options=3, blocks=(10,)), subjects=1, trials=30)
    >>> table.loc[table["change"] == 1, "trial"].tolist()
    [11, 21]
    """

    options: int = 2
    high: float = 0.8
    low: float = 0.2
    sd: float | None = None
    outcomes: tuple[float, float] = (0.0, 1.0)
    blocks: tuple[int, ...] = (40, 15, 15, 15, 15)
    feedback: str = "chosen"
    best: str = "best"

    def __post_init__(self) -> None:
        _check_bandit(self.options, self.feedback)
        self._check_levels()
        if self.sd is not None:
            check_number("sd", self.sd, 0)
        blocks = self.blocks if np.iterable(self.blocks) and len(self.blocks) else [self.blocks]
        lengths = tuple(check_count("A block's length", each) for each in blocks)
        object.__setattr__(self, "blocks", lengths)

    @property
    def labels(self) -> tuple[str, ...]:
        return tuple(ascii_uppercase[: self.options])

    @property
    def outcome_scale(self) -> tuple[float, float]:
        if self.sd is None:
            return _binary_scale(self.outcomes)
        return (self.high + self.low) / 2, math.hypot((self.high - self.low) / 2, self.sd)

    def hidden(
        self, subjects: int, trials: int, rng: np.random.Generator
    ) -> tuple[np.ndarray, Columns]:
        lengths = np.resize(self.blocks, trials)
        block = np.searchsorted(np.cumsum(lengths), np.arange(trials), side="right")
        moves = rng.integers(1, self.options, (subjects, block[-1] + 1))
        best = (rng.integers(self.options, size=(subjects, 1)) + moves.cumsum(1)) % self.options
        stable = lengths[block] >= (min(self.blocks) + max(self.blocks)) / 2
        columns = {
            "change": np.diff(block, prepend=0),
            "phase": np.where(stable, "stable", "volatile"),
        }
        return self._means(best[:, block]), {
            name: np.tile(values, (subjects, 1)) for name, values in columns.items()
        }

    def pay(self, means: np.ndarray, columns: Columns, rng: np.random.Generator) -> np.ndarray:
        if self.sd is None:
            return pay_binary(means, self.outcomes, rng)
        return rng.normal(means, self.sd)

    @property
    def _levels(self) -> tuple[float, float] | None:
        return self.outcomes if self.sd is None else None


@dataclass(frozen=True, kw_only=True)
class Restless(Task):
    """Each option's mean drifts on its own, and is pulled back towards a centre.

    Parameters
    ----------
    options : int
        How many there are.
    centre : float
        The mean payoff in the long run.
    drift : float
        The sd of a mean's step on each trial.
    persistence : float
        The share of its distance from the centre that a mean keeps on each trial.
    sd : float
        The sd of payoffs around their mean.
    feedback : str
        Whether the "chosen" option's payoff is shown, or "all".

    Examples
    --------
    >>> table = hv.simulate(hv.tasks.Restless(options=2), subjects=2, trials=20)
    >>> table.filter(like="mean_").columns.tolist()
    ['mean_A', 'mean_B']
    """

    options: int = 4
    centre: float = 50.0
    drift: float = 3.0
    persistence: float = 0.98
    sd: float = 4.0
    feedback: str = "chosen"

    def __post_init__(self) -> None:
        _check_bandit(self.options, self.feedback)
        check_number("centre", self.centre)
        check_number("drift", self.drift, 1e-12)
        check_number("persistence", self.persistence, 0, 0.99999)
        check_number("sd", self.sd, 0)

    @property
    def labels(self) -> tuple[str, ...]:
        return tuple(ascii_uppercase[: self.options])

    @property
    def outcome_scale(self) -> tuple[float, float]:
        return self.centre, math.hypot(self._spread, self.sd)

    def hidden(
        self, subjects: int, trials: int, rng: np.random.Generator
    ) -> tuple[np.ndarray, Columns]:
        walk = rng.normal(0, self.drift, (subjects, trials, self.options))
        walk[:, 0] *= self._spread / self.drift
        for trial in range(1, trials):
            walk[:, trial] += self.persistence * walk[:, trial - 1]
        return self.centre + walk, {}

    def pay(self, means: np.ndarray, columns: Columns, rng: np.random.Generator) -> np.ndarray:
        return rng.normal(means, self.sd)

    @property
    def _spread(self) -> float:
        return self.drift / math.sqrt(1 - self.persistence**2)


@dataclass(frozen=True, kw_only=True)
class TwoStep(Task):
    """A or B leads to the state X, with options C and D, or to Y, with E and F, which pay.

    Parameters
    ----------
    common : float
        The chance that A leads to X, and that B leads to Y.
    chances : tuple of float
        The limits between which each option's chance of a win drifts.
    drift : float
        The sd of that chance's step on each trial.
    outcomes : tuple of float
        The payoffs of a loss and a win.

    Examples
    --------
    >>> hv.tasks.TwoStep(common=0.75).transitions
    ((0.75, 0.25), (0.25, 0.75))
    """

    common: float = 0.7
    chances: tuple[float, float] = (0.25, 0.75)
    drift: float = 0.025
    outcomes: tuple[float, float] = (0.0, 1.0)

    def __post_init__(self) -> None:
        check_number("common", self.common, 0, 1)
        check_number("drift", self.drift, 0)
        for chance in settle_range(self, "chances"):
            check_number("A chance", chance, 0, 1)
        settle_range(self, "outcomes")

    @property
    def labels(self) -> tuple[str, ...]:
        return ("C", "D", "E", "F")

    @property
    def transitions(self) -> tuple[tuple[float, float], ...]:
        """For each first-stage option, the chance of each state."""
        return (self.common, 1 - self.common), (1 - self.common, self.common)

    @property
    def outcome_scale(self) -> tuple[float, float]:
        return _binary_scale(self.outcomes)

    def hidden(
        self, subjects: int, trials: int, rng: np.random.Generator
    ) -> tuple[np.ndarray, Columns]:
        steps = rng.normal(0, self.drift, (subjects, trials, 4))
        steps[:, 0] = rng.uniform(*self.chances, (subjects, 4))
        chance = reflect(steps.cumsum(axis=1), *self.chances)
        return self.outcomes[0] + chance * np.ptp(self.outcomes), {}

    def pay(self, means: np.ndarray, columns: Columns, rng: np.random.Generator) -> np.ndarray:
        return pay_binary(means, self.outcomes, rng)

    @property
    def _levels(self) -> tuple[float, float]:
        return self.outcomes


def _check_bandit(options: int, feedback: str) -> None:
    check_count("options", options, 2, len(ascii_uppercase))
    check_choice("feedback", feedback, ("chosen", "all"))


def _binary_scale(outcomes: tuple[float, float]) -> tuple[float, float]:
    return (outcomes[0] + outcomes[1]) / 2, (outcomes[1] - outcomes[0]) / 2
