"""Learning which response goes with each of several cues."""

from dataclasses import dataclass
from string import ascii_uppercase

import numpy as np

from hafvf_pymc._util.arguments import check_choice, check_count
from hafvf_pymc.tasks.base import Columns, WithBest, pay_binary


@dataclass(frozen=True, kw_only=True)
class Cued(WithBest):
    """Each cue has one best option. Cues are interleaved, and each block has new ones.

    The table has the columns `cue`, `block`, `set_size` and `reset`.

    Parameters
    ----------
    set_sizes : tuple of int
        The numbers of cues in successive blocks, repeated as needed.
    repeats : int
        How often each cue is shown.
    options : int
        How many there are.
    high, low : float
        The chance of a win for a cue's best option, and for the others.
    outcomes : tuple of float
        The payoffs of a loss and a win.
    go_no_go : bool
        Call the 2 options "go" and "nogo". The second is chosen by not responding.
    best : str
        The column that names the best option, for `draw_payoffs`.

    Examples
    --------
    >>> table = hv.simulate(hv.tasks.Cued(set_sizes=(3, 6)), subjects=2, trials=108)
    >>> hv.read_trials(table, cue="cue", reset="block").cues
    ('1', '2', '3', '4', '5', '6')
    """

    set_sizes: tuple[int, ...] = (3, 6)
    repeats: int = 12
    options: int = 2
    high: float = 0.8
    low: float = 0.2
    outcomes: tuple[float, float] = (0.0, 1.0)
    go_no_go: bool = False
    best: str = "best"

    cue = "cue"

    def __post_init__(self) -> None:
        sizes = self.set_sizes
        sizes = sizes if np.iterable(sizes) and len(sizes) else (sizes,)  # type: ignore[assignment]
        object.__setattr__(self, "set_sizes", tuple(check_count("A set size", n) for n in sizes))
        check_count("repeats", self.repeats, 2)
        check_choice("setting of go_no_go", self.go_no_go, (True, False))
        check_count("options", self.options, 2, 2 if self.go_no_go else len(ascii_uppercase))
        self._check_levels()

    @property
    def labels(self) -> tuple[str, ...]:
        return ("go", "nogo") if self.go_no_go else tuple(ascii_uppercase[: self.options])

    @property
    def no_response(self) -> str | None:
        return "nogo" if self.go_no_go else None

    @property
    def outcome_scale(self) -> tuple[float, float]:
        return sum(self.outcomes) / 2, (self.outcomes[1] - self.outcomes[0]) / 2

    def hidden(
        self, subjects: int, trials: int, rng: np.random.Generator
    ) -> tuple[np.ndarray, Columns]:
        sizes = np.resize(self.set_sizes, trials)
        sizes = sizes[: np.searchsorted(np.cumsum(sizes * self.repeats), trials) + 1]
        cues, best = [], []
        for size in sizes:
            # Each round shows every cue once, and the options are best about equally often.
            rounds = rng.permuted(np.tile(np.arange(size), (subjects, self.repeats, 1)), axis=-1)
            answers = (
                np.arange(size) + rng.integers(self.options, size=(subjects, 1))
            ) % self.options
            cues.append(rounds.reshape(subjects, -1))
            best.append(np.take_along_axis(rng.permuted(answers, axis=1), cues[-1], axis=1))
        block = np.repeat(np.arange(len(sizes)), sizes * self.repeats)[:trials]
        design = {"block": block + 1, "set_size": sizes[block], "reset": np.diff(block, prepend=-1)}
        columns = {name: np.tile(values, (subjects, 1)) for name, values in design.items()}
        return self._means(np.hstack(best)[:, :trials]), {
            "cue": np.hstack(cues)[:, :trials] + 1,
            **columns,
        }

    def pay(self, means: np.ndarray, columns: Columns, rng: np.random.Generator) -> np.ndarray:
        return pay_binary(means, self.outcomes, rng)

    @property
    def _levels(self) -> tuple[float, float]:
        return self.outcomes
