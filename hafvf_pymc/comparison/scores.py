"""One model's log predictive density for each response, and the checks that two are comparable."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from hafvf_pymc.core.places import trial_numbers
from hafvf_pymc.errors import InputError
from hafvf_pymc.model.spec import ModelSpec
from hafvf_pymc.posterior.record import Posterior

PLACE = ["subject", "trial", "stage"]
_KEY = ["subject", "nth_trial", "stage"]  # unique, which a table's own trial numbers need not be


@dataclass(frozen=True, eq=False, repr=False)
class Scores:
    """How well a model predicted responses that it was not fitted to.

    `score_last_trials` and `score_new_subjects` return these, and `compare` takes them.

    Attributes
    ----------
    pointwise : DataFrame
        A row for each response, with its log predictive density in `elpd`. It is placed by
        `subject`, `trial` as your table numbers it, `nth_trial` counted from 1, `stage`, and the
        `row` of your table.
    method : str
        What was left out.
    kind : str
        What was predicted, such as choices.
    fits : tuple of Fit
        The fits that made the predictions.
    problems : tuple of str
        Any reasons not to trust the scores.

    Examples
    --------
    >>> scores = hv.comparison.score_last_trials(model, last=5, progressbar=False)
    >>> scores.method, len(scores.pointwise)
    ('last trials', 20)
    >>> bool(np.isclose(scores.by_subject().sum(), scores.elpd))
    True
    """

    pointwise: pd.DataFrame
    method: str
    kind: str
    fits: tuple[Posterior, ...]
    problems: tuple[str, ...] = ()

    @property
    def elpd(self) -> float:
        """The log predictive density of all the responses together. Higher is better."""
        return float(self.pointwise["elpd"].sum())

    def by_subject(self) -> pd.Series:
        """The log predictive density of each subject's responses."""
        return self.pointwise.groupby("subject", sort=False)["elpd"].sum()

    def __repr__(self) -> str:
        headline = (
            f"elpd {self.elpd:.1f} for {len(self.pointwise):,} {self.kind} of "
            f"{self.pointwise['subject'].nunique()} subjects, scored on {self.method}."
        )
        return "\n".join([headline, *(f"Problem: {each}." for each in self.problems)])


def responses(model: ModelSpec) -> pd.DataFrame:
    """Each observation's place in the study, and its value with choices as their labels."""
    trials, made = model.trials, model.observations
    table = pd.DataFrame(
        {
            "subject": np.array(trials.subjects, object)[made.subject],
            "trial": trial_numbers(trials)[made.row],
            "nth_trial": trials.trial[made.row],
            "stage": made.stage,
            "row": trials.table.index.to_numpy()[made.row],
        }
    )
    names = model.response.fields or (model.response.variable,)
    for name, values in zip(names, made.value.reshape(len(made), -1).T, strict=True):
        labels = np.array(trials.options, object)
        table[f"observed_{name}"] = labels[values.astype(int)] if name == "choice" else values
    return table


def place(point: pd.Series) -> str:
    stage = " (second stage)" if point["stage"] == 2 else ""
    row = f" (data row {point['row'] + 1})" * int(point["trial"] != point["nth_trial"])
    return f"subject {point['subject']} trial {point['trial']}{stage}{row}"


def refuse_impossible(model: ModelSpec, finite: np.ndarray) -> None:
    if not finite.all():
        first = responses(model).iloc[int(np.argmin(finite))]
        raise InputError(
            f"{(~finite).sum()} responses have no finite log-likelihood, the first at "
            f"{place(first)}. Leave `lapse` free or fix it above zero, so that no response is "
            "impossible."
        )


def matching_order(tables: Mapping[str, pd.DataFrame]) -> dict[str, np.ndarray]:
    """For each table of `responses`, its rows in the order of the first. Refuses other data."""
    (first_name, first), *_ = tables.items()
    wanted, orders = pd.MultiIndex.from_frame(first[_KEY]), {}
    for name, table in tables.items():
        start = f"{first_name!r} and {name!r} explain different data"
        fix = "Fit every model to the same trials, with the same ones left out."
        places = pd.MultiIndex.from_frame(table[_KEY])
        for owner, extra in [
            (first_name, first[~wanted.isin(places)]),
            (name, table[~places.isin(wanted)]),
        ]:
            if len(extra):
                raise InputError(
                    f"{start}: {len(extra):,} responses are scored only by {owner!r}, the first "
                    f"at {place(extra.iloc[0])}. {fix}"
                )
        orders[name] = places.get_indexer(wanted)
        observed = first.filter(like="observed_")
        differs = (table[observed.columns].to_numpy()[orders[name]] != observed.to_numpy()).any(1)
        if differs.any():
            raise InputError(
                f"{start}: the responses differ at {place(first[differs].iloc[0])}. {fix}"
            )
    return orders


def refuse_mixed(what: str, found: Mapping[str, str], fix: str) -> None:
    (first_name, first), *_ = found.items()
    for name, other in found.items():
        if other != first:
            raise InputError(f"{first_name!r} {what} {first}, but {name!r} {what} {other}. {fix}")


def reordered(scores: Scores, order: np.ndarray) -> Scores:
    return replace(scores, pointwise=scores.pointwise.iloc[order].reset_index(drop=True))
