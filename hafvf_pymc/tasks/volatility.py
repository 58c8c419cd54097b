"""Stable against volatile blocks, with the amounts at stake shown before each choice."""

from dataclasses import dataclass

import numpy as np

from hafvf_pymc._util.arguments import check_choice, check_count, check_number
from hafvf_pymc.errors import InputError
from hafvf_pymc.tasks.base import Columns, Task


@dataclass(frozen=True, kw_only=True)
class Volatility(Task):
    """Exactly one of A and B wins. Which is likelier stays put in one block, and swaps in the next.

    The outcome is 1 or 0, and is known for both options. The amount that each option would win is
    the feature `magnitude`. The table also has the columns `block`, `order` and `change`.

    Parameters
    ----------
    high : float
        The chance that the likelier option wins.
    block : int
        The number of trials in a block. Stable and volatile blocks take turns.
    run : int
        The number of trials between swaps in a volatile block, which starts with one.
    magnitudes : tuple of float
        The amounts, of which two different ones are drawn for each trial.
    first : {"either", "stable", "volatile"}
        The first block. With "either", every second subject starts with the volatile one.

    Examples
    --------
    >>> response = hv.Softmax(utility="value:magnitude")
    >>> table = hv.simulate(hv.tasks.Volatility(), response=response, subjects=2, trials=160)
    >>> hv.read_trials(table, features="magnitude").features["magnitude"].shape
    (320, 2)
    """

    high: float = 0.8
    block: int = 80
    run: int = 20
    magnitudes: tuple[float, ...] = (10, 20, 40, 60, 80)
    first: str = "either"

    feedback = "all"
    features = ("magnitude",)

    def __post_init__(self) -> None:
        check_number("high", self.high, 0.5, 1)
        check_count("run", self.run, 1, check_count("block", self.block))
        check_choice("first block", self.first, ("either", "stable", "volatile"))
        if not np.iterable(self.magnitudes) or len(self.magnitudes) < 2:
            raise InputError(f"magnitudes is {self.magnitudes!r}. Give two or more amounts.")
        for amount in self.magnitudes:
            check_number("A magnitude", amount)
        object.__setattr__(self, "magnitudes", tuple(self.magnitudes))

    @property
    def labels(self) -> tuple[str, ...]:
        return ("A", "B")

    @property
    def outcome_scale(self) -> tuple[float, float]:
        return 0.5, 0.5

    def hidden(
        self, subjects: int, trials: int, rng: np.random.Generator
    ) -> tuple[np.ndarray, Columns]:
        block, position = np.divmod(np.arange(trials), self.block)
        either = np.arange(subjects) % 2
        opening = either if self.first == "either" else np.full(subjects, self.first == "volatile")
        volatile = (block + opening[:, None]) % 2 == 1
        change = volatile & (position % self.run == 0) & (np.arange(trials) > 0)
        best = (rng.integers(2, size=(subjects, 1)) + change.cumsum(axis=1)) % 2
        amounts = rng.permuted(np.tile(self.magnitudes, (subjects, trials, 1)), axis=-1)
        return np.where(best[..., None] == np.arange(2), self.high, 1 - self.high), {
            "block": np.where(volatile, "volatile", "stable"),
            "order": np.where(volatile[:, :1].repeat(trials, 1), "volatile first", "stable first"),
            "change": change.astype(int),
            "magnitude_A": amounts[..., 0],
            "magnitude_B": amounts[..., 1],
        }

    def pay(self, means: np.ndarray, columns: Columns, rng: np.random.Generator) -> np.ndarray:
        first_wins = rng.random(len(means)) < means[:, 0]
        return np.column_stack([first_wins, ~first_wins]).astype(float)

    @property
    def _levels(self) -> tuple[float, float]:
        return 0.0, 1.0
