"""A task written out trial by trial in a table."""

import hashlib
import os
import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from hafvf_pymc._util.arguments import check_choice, check_number
from hafvf_pymc._util.labels import as_flags, listed, natural_key
from hafvf_pymc.core.trials import Trials
from hafvf_pymc.core.units import Units
from hafvf_pymc.errors import InputError
from hafvf_pymc.tables.cells.table import Table
from hafvf_pymc.tables.files.grid import FileFormat
from hafvf_pymc.tables.files.sources import load_table
from hafvf_pymc.tasks.base import Columns, Task, numbers, pay_binary, settle_range

_KINDS = ("payoff", "probability", "mean")
_PLAYED = ("subject", "choice", "outcome", "rt", "report", "state", "second_choice")


class Schedule(Task):
    """Your own task, with one row per trial. Every subject gets the same.

    The table has, for each option, `payoff_<option>` (paid as it stands), `probability_<option>`
    (the chance of a win) or `mean_<option>` (with `sd`). For estimates, it has one column `payoff`,
    `probability` or `mean`. Optional 0/1 columns: `offered_<option>`, and `reset` on trials that
    start anew. Rows are played in the order of `trial`, or as they stand if there is no such column
    or its count restarts. Other columns are copied into the simulated table.

    Parameters
    ----------
    table : DataFrame or path
        A table as `read_trials` takes it.
    sd : float, optional
        The sd of payoffs around their means.
    outcomes : tuple of float
        The payoffs of a loss and a win, for probabilities.
    feedback : {"chosen", "all"}
        Whether only the chosen option's payoff is shown, or those of all on offer.
    cue : str, optional
        The column of cues.
    features : str or list of str, optional
        Their names. Each is a column `<name>_<option>` for every option, or one column `<name>`.

    Examples
    --------
    >>> plan = pd.DataFrame({"payoff_A": [1, 0, 1], "payoff_B": [0, 1, 1], "shape": list("xyx")})
    >>> len(hv.simulate(hv.tasks.Schedule(plan, cue="shape"), subjects=2))
    6
    """

    def __init__(
        self,
        table: pd.DataFrame | str | os.PathLike[str],
        *,
        sd: float | None = None,
        outcomes: tuple[float, float] = (0.0, 1.0),
        feedback: str = "chosen",
        cue: str | None = None,
        features: str | Sequence[str] = (),
    ) -> None:
        check_choice("feedback", feedback, ("chosen", "all"))
        self.sd, self.outcomes, self.feedback = sd, outcomes, feedback
        low, high = settle_range(self, "outcomes")
        source = load_table(table, FileFormat({"trial", "reset", *_KINDS}))
        frame = _in_order(source)
        self._kind, named = _value_columns(frame)
        self._labels = tuple(named)
        if (self._kind == "mean") != (sd is not None):
            raise InputError("A schedule of means needs `sd`, and no other schedule takes it.")
        if sd is not None:
            check_number("sd", sd, 0)
        if played := [name for name in frame if name.lower() in _PLAYED]:
            raise InputError(
                f"The schedule has the column {listed(played)}, which the simulation writes. "
                "Give one sequence of trials, without it."
            )
        offered = _offered(frame, self._labels)
        values = np.where(offered, numbers(frame, list(named.values()), offered), np.nan)
        if self._kind == "probability":
            for chance in (np.nanmin(values), np.nanmax(values)):
                check_number("A probability", float(chance), 0, 1)
            values = low + values * (high - low)
        self._means = values
        dropped = {"trial", *named.values()}
        self._columns = {name: frame[name].to_numpy() for name in frame if name not in dropped}
        self.cue = None if cue is None else source.require(cue, "cue")
        self.features = (features,) if isinstance(features, str) else tuple(features)
        self._digest = hashlib.sha256(frame.to_csv(index=False).encode()).hexdigest()[:12]

    def __repr__(self) -> str:
        shown = {"cue": self.cue, "features": self.features}
        more = "".join(f", {name}={value!r}" for name, value in shown.items() if value)
        return (
            f"Schedule(<{self.length} trials, {self._digest}>, sd={self.sd}, "
            f"outcomes={self.outcomes}, feedback={self.feedback!r}{more})"
        )

    @property
    def labels(self) -> tuple[str, ...]:
        return self._labels

    @property
    def length(self) -> int:
        return len(self._means)

    @property
    def outcome_scale(self) -> tuple[float, float]:
        if self.sd:
            spread = np.hypot(np.nanstd(self._means), self.sd)
            return float(np.nanmean(self._means)), float(spread)
        units = Units.of(self._means if self._levels is None else np.array(self._levels))
        return units.centre, units.scale

    def hidden(
        self, subjects: int, trials: int, rng: np.random.Generator
    ) -> tuple[np.ndarray, Columns]:
        if trials > self.length:
            raise InputError(f"The schedule has {self.length} trials, too few for {trials}.")
        columns = {k: np.tile(v[:trials], (subjects, 1)) for k, v in self._columns.items()}
        return np.tile(self._means[:trials], (subjects, 1, 1)), columns

    def pay(self, means: np.ndarray, columns: Columns, rng: np.random.Generator) -> np.ndarray:
        if self._levels is not None:
            return np.where(np.isnan(means), np.nan, pay_binary(means, self._levels, rng))
        return means + (self.sd or 0.0) * rng.standard_normal(means.shape)

    @property
    def _levels(self) -> tuple[float, float] | None:
        return self.outcomes if self._kind == "probability" else None

    def at_rows(
        self, trials: Trials, labels: list[str], rng: np.random.Generator
    ) -> tuple[np.ndarray, Columns]:
        if len(labels) > 1 and set(labels) != set(self.labels):
            raise InputError(
                f"The schedule has the options {listed(self.labels)}, but the trials have "
                f"{listed(labels)}. Name its columns after the latter."
            )
        order = [self.labels.index(label) for label in labels] if len(labels) > 1 else [0]
        return self.hidden(1, trials.trial.max(), rng)[0][0, trials.trial - 1][:, order], {}


def _in_order(source: Table) -> pd.DataFrame:
    """The rows in the order of play, with the columns that have a meaning in lower case."""
    frame = pd.DataFrame({name: source.covariate(name) for name in source.headers})
    frame = frame.rename(columns=_plain_name)
    if (twice := frame.columns.duplicated()).any():
        raise InputError(f"The schedule has two columns {frame.columns[twice][0]!r}. Keep one.")
    if "trial" not in frame:
        return frame
    column = source.require("trial", "trial")
    counter = source.numbers(column)
    source.refuse(column, np.isnan(counter), "gives no trial number. Fill it in")
    if len(np.unique(counter)) == len(counter):
        return frame.iloc[np.argsort(counter)]
    astray = (np.diff(counter, prepend=-np.inf) <= 0) & (counter > counter.min())
    source.refuse(column, astray, "is out of order, or a duplicate. Sort or renumber the trials")
    return frame


def _plain_name(header: str) -> str:
    if header.lower() in ("trial", "reset"):
        return header.lower()
    return re.sub(r"(?i)^offered[_ ]", "offered_", header)


def _value_columns(frame: pd.DataFrame) -> tuple[str, dict[str, str]]:
    """The kind of schedule, and the column of each option."""
    found = {}
    for kind in _KINDS:
        matches = (re.fullmatch(rf"{kind}(?:[_ ](.+))?", name, re.IGNORECASE) for name in frame)
        if named := {match[1] or "outcome": match[0] for match in matches if match}:
            found[kind] = named
    if len(found) != 1:
        raise InputError(
            "A schedule needs columns of exactly one kind: payoff_<option>, probability_<option> "
            f"or mean_<option>. This one has {listed(frame.columns, 30)}."
        )
    kind, named = found.popitem()
    return kind, {label: named[label] for label in sorted(named, key=natural_key)}


def _offered(frame: pd.DataFrame, labels: tuple[str, ...]) -> np.ndarray:
    """Check the 0/1 columns, and give every option a column of offers if any has one."""
    offers = [f"offered_{label}" for label in labels]
    given = [name for name in frame if name.lower().startswith(("offered_", "reset"))]
    for name in given:
        if name not in (*offers, "reset"):
            raise InputError(f"Rename the column {name!r} to one of {listed([*offers, 'reset'])}.")
        flags = as_flags(frame[name])
        if len(bad := frame.index[np.isnan(flags)]):
            raise InputError(f"Column {name!r} must be 0 or 1 in data row {bad[0] + 1}.")
        frame[name] = flags.astype(int)
    if not set(offers) & set(given):
        return np.ones((len(frame), len(labels)), bool)
    for name in offers:
        frame[name] = frame.get(name, 1)
    offered = frame[offers].to_numpy(bool)
    if not (some := offered.any(axis=1)).all():
        row = frame.index[some.argmin()] + 1
        raise InputError(f"Nothing is on offer in data row {row}. Offer an option.")
    return offered
