"""Observed against predicted behaviour.

Every function here takes:
    source: a `Fit`, or what `Fit.posterior_predictive` or `Model.prior_predictive` returned. A fit
        supplies its latest posterior check, or else a one-step check made on the spot.
    subject: a subject's label. By default, everyone's trials are pooled.
    prob: the mass of the predictive interval.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from hafvf_pymc._util.arguments import check_count, check_probability
from hafvf_pymc.checks import statistics, targets
from hafvf_pymc.checks.behaviour import Check, Source
from hafvf_pymc.errors import InputError
from hafvf_pymc.plots import style
from hafvf_pymc.plots.style import GREY, OBSERVED, PREDICTED, Plot, as_text, new_figure

_WIDE, _SQUARE = (6.4, 3.8), (4.4, 4.0)
_MOST_OPTIONS = 6


def learning_curve(
    source: Source,
    *,
    target: str | None = None,
    subject: object = None,
    bin_size: int | None = None,
    prob: float = 0.9,
) -> Plot:
    """Performance by trial since the last reset.

    Args:
        target: the column that names the best option, or for reports holds the true mean. Without
            it, reports are scored against the next outcome, and choices against the payoffs; if
            those are unknown, each option gets a curve of how often it was chosen.
        bin_size: trials in each point. By default, enough for a steady curve.
    """
    check, prob = Check(source, subject), check_probability(prob)
    score = targets.score(check, target)
    scores = _shares(check) if score is None else {"": score}
    size = _WIDE if len(scores) == 1 else (3.6, 3.4)
    figure, panels = new_figure(len(scores), size=size, sharey=True)
    tables = {k: statistics.learning_curve(check, v, bin_size, prob) for k, v in scores.items()}
    resets = check.trials.episode[-1] >= len(check.trials.subjects)
    for panel, name in zip(panels, scores, strict=True):
        _curve(panel, tables[name], prob)
        panel.set(xlabel="Trial since reset" if resets else "Trial")
        panel.set_ylabel(as_text(scores[name].label))
        panel.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
    return _finish(
        figure, check, pd.concat(tables, names=["option"]) if score is None else tables[""]
    )


def _shares(check: Check) -> dict[str, targets.Score]:
    """The options chosen most. Of two, one says it all."""
    first = check.observations.stage == 1
    offered = (check.observations.offered > 0) & first[:, None]
    counts = np.bincount(check.observed.responses["choice"], minlength=offered.shape[1])
    options = np.flatnonzero(offered.any(axis=0))
    kept = np.sort(options[np.argsort(-counts[options], kind="stable")[:_MOST_OPTIONS]])

    def share(k: int) -> targets.Score:
        return targets.Score(
            f"P(choice = {check.trials.options[k]})",
            lambda b: np.where(offered[:, k], b.responses["choice"] == k, np.nan),
        )

    return {check.trials.options[k]: share(k) for k in (kept[:1] if len(kept) == 2 else kept)}


def change_curve(
    source: Source,
    *,
    target: str | None = None,
    changes: str | None = None,
    before: int = 5,
    after: int = 10,
    subject: object = None,
    prob: float = 0.9,
) -> Plot:
    """Performance around reversals or change points. Lag 0 is the first trial after a change.

    Args:
        target: as in `learning_curve`.
        changes: a column that is 1 or true at lag 0, or whose label changes there. By default,
            the changes are those of `target`.
        before, after: how many trials to show on each side.
    """
    before, after = check_count("before", before, 0), check_count("after", after, 0)
    check, prob = Check(source, subject), check_probability(prob)
    if changes is not None:
        targets.need_real_course(check, changes)
    changed = targets.change_points(check.trials, target, changes)
    if (score := targets.score(check, target)) is None:
        raise InputError("Nothing says which choice was best. Name its column as `target`.")
    table = statistics.change_curve(check, score, changed, (before, after), prob)
    figure, (panel,) = new_figure(size=_WIDE)
    panel.axvline(-0.5, color=GREY, lw=0.8, ls="--")
    _curve(panel, table, prob)
    panel.set(xlabel="Trials from the change", ylabel=as_text(score.label))
    panel.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
    return _finish(figure, check, table)


def stay_probability(source: Source, *, subject: object = None, prob: float = 0.9) -> Plot:
    """The chance of repeating a choice, by its outcome and, with two stages, its transition."""
    check, prob = Check(source, subject), check_probability(prob)
    check.need("choice", "The stay probability")
    table = statistics.stay_probability(check, prob)
    parts = _split(table, "After a {} transition")
    size = _SQUARE if len(parts) == 1 else (3.2, 4.0)
    figure, panels = new_figure(len(parts), size=size, sharey=True)
    for panel, (title, part) in zip(panels, parts.items(), strict=True):
        _points(panel, part, prob)
        panel.set_title(title, fontsize=10)
        panel.set_xlabel("Last outcome")
    panels[0].set_ylabel("P(same choice again)")
    return _finish(figure, check, table)


def rt_quantiles(
    source: Source, *, target: str | None = None, subject: object = None, prob: float = 0.9
) -> Plot:
    """Quantiles of response times, apart for the best choices where `target` or payoffs tell."""
    check, prob = Check(source, subject), check_probability(prob)
    check.need("rt", "A plot of response times")
    table = statistics.rt_quantiles(check, targets.score(check, target), prob)
    parts = _split(table, "{} choices")
    figure, panels = new_figure(
        len(parts), size=(3.2, 4.0) if parts.keys() - {"All choices"} else _SQUARE, sharey=True
    )
    for panel, (title, part) in zip(panels, parts.items(), strict=True):
        _curve(panel, part, prob)
        panel.set_title(title, fontsize=10)
        panel.set(xlabel="Quantile", xticks=statistics.QUANTILES)
    panels[0].set_ylabel("Response time (s)")
    return _finish(figure, check, table)


def update_curve(source: Source, *, subject: object = None, prob: float = 0.9) -> Plot:
    """The change of report against the prediction error. Its slope is the learning rate."""
    check, prob = Check(source, subject), check_probability(prob)
    check.need("report", "A plot of updates")
    table = statistics.update_curve(check, prob)
    figure, (panel,) = new_figure(size=(5.0, 4.4))
    panel.axhline(0, color=GREY, lw=0.8)
    panel.axline((0, 0), slope=1, color=GREY, lw=0.8, ls="--", label="Learning rate of 1")
    _curve(panel, table, prob)
    panel.set(xlabel="Prediction error (outcome − last report)", ylabel="Update of the report")
    return _finish(figure, check, table)


def calibration(source: Source, *, subject: object = None, prob: float = 0.9) -> Plot:
    """Whether what the model calls 70% likely happens 70% of the time. One-step checks only.

    Choices are binned by their predicted probability. Times and reports are counted inside their
    central predictive intervals.
    """
    check, prob = Check(source, subject), check_probability(prob)
    tables = {name: statistics.calibration(check, name, prob) for name in check.observed.responses}
    figure, panels = new_figure(len(tables), size=(4.4, 4.4))
    for panel, (name, table) in zip(panels, tables.items(), strict=True):
        panel.plot([0, 1], [0, 1], color=GREY, lw=0.8, ls="--")
        _curve(panel, table, prob)
        if name == "choice":
            panel.set(xlabel="Predicted probability of an option", ylabel="Share chosen")
        else:
            noun = "response times" if name == "rt" else f"{name}s"
            panel.set(xlabel="Mass of the central interval", ylabel=f"Share of {noun} inside")
    return _finish(figure, check, pd.concat(tables, names=["response"]))


def statistic(
    source: Source,
    function: Callable[[pd.DataFrame], Any],
    *,
    label: str | None = None,
    subject: object = None,
    prob: float = 0.9,
) -> Plot:
    """Your own statistic against its predictive distribution, with its p-value.

    Args:
        function: takes a DataFrame with a row for each response, and returns a number or a Series.
            It gets the response (`choice`, `rt`, `report`), the trial before (`previous_choice`,
            `previous_outcome`, ...) and the table's other columns. Options are text.
        label: for the axis. By default, the function's name.
    """
    check, prob = Check(source, subject), check_probability(prob)
    table, replicated = statistics.own_statistic(check, function, prob)
    name = getattr(function, "__name__", "<").replace("_", " ")
    label = as_text(label or ("statistic" if name.startswith("<") else name))
    figure, (panel,) = new_figure(size=_WIDE)
    if replicated.shape[1] == 1:
        values, (point,) = replicated[np.isfinite(replicated)], table.itertuples()
        panel.hist(values, _bins(values), color=PREDICTED, alpha=0.45, label="Predicted")
        panel.axvline(point.observed, color=OBSERVED, lw=2, label="Observed")
        panel.set(xlabel=label, ylabel="Replicates")
        reached = f"{round(point.p_value * len(values))} of {len(values)} replicates"
        panel.set_title(f"p = {point.p_value:.3f}: {reached} ≥ observed", fontsize=10)
    else:
        ordered = pd.api.types.is_numeric_dtype(table.index) and len(table) > 6
        (_curve if ordered else _points)(panel, table.sort_index() if ordered else table, prob)
        names = ", ".join(str(each) for each in table.index.names if each is not None)
        panel.set(xlabel=as_text(names or "Entry"), ylabel=label)
        if len(table) <= 8 and not ordered:
            above = panel.secondary_xaxis("top")
            above.set_xticks(range(len(table)), [f"p = {p:.2f}" for p in table["p_value"]], size=9)
            above.tick_params(length=0)
            above.spines["top"].set_visible(False)
    return _finish(figure, check, table)


def _bins(values: np.ndarray) -> Any:
    """Counts and shares lie on a grid, which bins must follow if they are not to show a comb."""
    levels = np.unique(values)
    if len(levels) < 2:
        return 1
    step = np.diff(levels).min()
    width = step * np.ceil(np.ptp(levels) / 25 / step)
    return np.arange(levels[0] - step / 2, levels[-1] + width, width)


def _split(table: pd.DataFrame, title: str) -> dict[str, pd.DataFrame]:
    if table.index.nlevels == 1:
        return {"": table}
    return {title.format(key).capitalize(): table.loc[key] for key in table.index.unique(0)}


def _curve(panel: Axes, table: pd.DataFrame, prob: float) -> None:
    if len(table) == 1:
        _intervals(panel, table.index, table, prob)
        return
    x = table.index
    panel.plot(
        x, table["observed"], "o-", color=OBSERVED, ms=3.5, lw=0.7, label="Observed", zorder=3
    )
    panel.plot(x, table["predicted"], color=PREDICTED, lw=1.6, label="Predicted")
    _band(panel, x, table["lower"], table["upper"], prob)


def _band(panel: Axes, x: Any, lower: Any, upper: Any, prob: float) -> None:
    label = f"{100 * prob:g}% interval"
    panel.fill_between(x, lower, upper, color=PREDICTED, alpha=0.25, lw=0, label=label)


def _points(panel: Axes, table: pd.DataFrame, prob: float) -> None:
    x = np.arange(len(table))
    _intervals(panel, x, table, prob)
    names = [as_text(", ".join(map(str, k)) if isinstance(k, tuple) else k) for k in table.index]
    every = -(-len(x) // 40)
    crowded = len(names) * max(map(len, names)) > 56
    panel.set_xticks(x[::every], names[::every], rotation=90 if crowded else 0)
    panel.set_xlim(-0.6, len(x) - 0.4)


def _intervals(panel: Axes, x: Any, table: pd.DataFrame, prob: float) -> None:
    width = float(np.clip(160 / len(table), 1, 18))
    dots: dict[str, Any] = {"color": OBSERVED, "ms": min(6, width), "zorder": 3}
    panel.plot(x, table["observed"], "o", label="Observed", **dots)
    panel.plot(x, table["predicted"], "_", color=PREDICTED, ms=width, mew=2, label="Predicted")
    panel.vlines(x, table["lower"], table["upper"], color=PREDICTED, alpha=0.25, lw=width)
    _band(panel, [], [], [], prob)  # for the legend


def _finish(figure: Plot, check: Check, table: pd.DataFrame) -> Plot:
    gap = "\n" if figure.get_figwidth() < 6 or check.subject is not None else " "
    style.caption(figure, f"{check.label}:{gap}{style.whom(check.trials.subjects, check.subject)}")
    figure.table = table
    return figure
