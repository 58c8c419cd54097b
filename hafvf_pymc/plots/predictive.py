"""Observed against predicted behaviour."""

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
from hafvf_pymc.plots.facets import Facets
from hafvf_pymc.plots.style import GREY, OBSERVED, PREDICTED, Plot, as_text
from hafvf_pymc.posterior.cells import By

_WIDE, _SQUARE = (6.4, 3.8), (4.4, 4.0)
_MOST_OPTIONS = 6


def learning_curve(
    source: Source,
    *,
    target: str | None = None,
    subject: object = None,
    by: By = None,
    bin_size: int | None = None,
    prob: float = 0.9,
) -> Plot:
    """Performance by trial since the last reset.

    Parameters
    ----------
    source : Fit or xarray.DataTree
        A fit, or what `Fit.posterior_predictive` or `Model.prior_predictive` returned. A fit
        supplies its latest posterior check, or else a one-step check made on the spot.
    target : str, optional
        The column that names the best option, or for reports holds the true mean. Without it,
        reports are scored against the next outcome, and choices against the payoffs; if those are
        unknown, each option gets a curve of how often it was chosen.
    subject : str, optional
        A subject's label. By default, everyone's trials are pooled.
    by : str, list of str or dict, optional
        Columns of your table, each of whose levels gets panels of its own. A dict gives the
        levels to show. A column with more than 8 numbers is cut into thirds.
    bin_size : int, optional
        Trials in each point. By default, enough for a steady curve.
    prob : float
        The mass of the predictive interval.

    Returns
    -------
    matplotlib.figure.Figure
        Its `table` holds the numbers.

    Examples
    --------
    >>> figure = hv.plots.learning_curve(fit, target="best", by="subject", bin_size=10)
    >>> figure.table.shape
    (16, 5)
    """
    check, prob = Check(source, subject), check_probability(prob)
    score, options = targets.score(check, target), _most_chosen(check)

    def tabulate(part: Check) -> pd.DataFrame:
        if (own := targets.score(part, target)) is not None:
            return statistics.learning_curve(part, own, bin_size, prob)
        shares = {part.trials.options[k]: _share(part, k) for k in options}
        tables = {k: statistics.learning_curve(part, v, bin_size, prob) for k, v in shares.items()}
        return pd.concat(tables, names=["option"])

    facets = Facets.of(check, by, tabulate)
    size = _WIDE if score is not None or len(options) == 1 else (3.6, 3.4)
    figure, panels = facets.figure(size, lambda table: _split(table, "Option {}".format))
    resets = check.trials.episode[-1] >= len(check.trials.subjects)
    for panel, _, table in panels:
        _curve(panel, table, prob)
        panel.set(xlabel="Trial since reset" if resets else "Trial")
        panel.set_ylabel("P(option chosen)" if score is None else as_text(score.label))
        panel.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
    return facets.finish(figure)


def _most_chosen(check: Check) -> np.ndarray:
    """The options chosen most. Of two, one says it all."""
    offered = _first_offered(check)
    choices = check.observed.responses.get("choice", np.zeros(0, int))
    counts = np.bincount(choices[choices >= 0], minlength=offered.shape[1])
    options = np.flatnonzero(offered.any(axis=0))
    kept = np.sort(options[np.argsort(-counts[options], kind="stable")[:_MOST_OPTIONS]])
    return kept[:1] if len(kept) == 2 else kept


def _first_offered(check: Check) -> np.ndarray:
    return (check.observations.offered > 0) & (check.observations.stage == 1)[:, None]


def _share(check: Check, option: int) -> targets.Score:
    offered = _first_offered(check)[:, option]
    return targets.Score("", lambda b: np.where(offered, b.responses["choice"] == option, np.nan))


def change_curve(
    source: Source,
    *,
    target: str | None = None,
    changes: str | None = None,
    before: int = 5,
    after: int = 10,
    subject: object = None,
    by: By = None,
    prob: float = 0.9,
) -> Plot:
    """Performance around reversals or change points. Lag 0 is the first trial after a change.

    Parameters
    ----------
    changes : str, optional
        A column that is 1 or true at lag 0, or whose label changes there. By default, the changes
        are those of `target`.
    before, after : int
        How many trials to show on each side.
    source, target, subject, by, prob
        As in `learning_curve`.

    Returns
    -------
    matplotlib.figure.Figure
        Its `table` holds the numbers.

    Examples
    --------
    >>> longer = hv.Model(hv.read_trials("data/reversal.csv").select(2), hv.RescorlaWagner())
    >>> check = longer.prior_predictive(draws=10)
    >>> list(hv.plots.change_curve(check, target="best", before=1, after=2).table.index)
    [-1, 0, 1, 2]
    """
    window = check_count("before", before, 0), check_count("after", after, 0)
    check, prob = Check(source, subject), check_probability(prob)
    if changes is not None:
        targets.need_real_course(check, changes)
    changed = targets.change_points(check.trials, target, changes)

    def score(part: Check) -> targets.Score:
        if (found := targets.score(part, target)) is None:
            raise InputError("Nothing says which choice was best. Name its column as `target`.")
        return found

    facets = Facets.of(
        check, by, lambda part: statistics.change_curve(part, score(part), changed, window, prob)
    )
    figure, panels = facets.figure(_WIDE)
    for panel, _, table in panels:
        panel.axvline(-0.5, color=GREY, lw=0.8, ls="--")
        _curve(panel, table, prob)
        panel.set(xlabel="Trials from the change", ylabel=as_text(score(check).label))
        panel.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
    return facets.finish(figure)


def stay_probability(
    source: Source, *, subject: object = None, by: By = None, prob: float = 0.9
) -> Plot:
    """The chance of repeating a choice, by its outcome and, with two stages, its transition.

    Parameters
    ----------
    source, subject, by, prob
        As in `learning_curve`.

    Returns
    -------
    matplotlib.figure.Figure
        Its `table` holds the numbers.

    Examples
    --------
    >>> list(hv.plots.stay_probability(fit).table.index)
    ['0', '1']
    """
    check, prob = Check(source, subject), check_probability(prob)
    check.need("choice", "The stay probability")
    facets = Facets.of(check, by, lambda part: statistics.stay_probability(part, prob))
    size = (3.2, 4.0) if check.trials.states else _SQUARE
    figure, panels = facets.figure(size, lambda t: _split(t, "After a {} transition".format))
    for panel, _, table in panels:
        _points(panel, table, prob)
        panel.set(xlabel="Last outcome", ylabel="P(same choice again)")
    return facets.finish(figure)


def rt_quantiles(
    source: Source,
    *,
    target: str | None = None,
    subject: object = None,
    by: By = None,
    prob: float = 0.9,
) -> Plot:
    """Quantiles of response times, apart for the best choices where `target` or payoffs tell.

    Parameters
    ----------
    source, target, subject, by, prob
        As in `learning_curve`.

    Returns
    -------
    matplotlib.figure.Figure
        Its `table` holds the numbers.

    Examples
    --------
    >>> timed = hv.Model(hv.read_trials("data/groups.csv").select(2), response=hv.Diffusion())
    >>> hv.plots.rt_quantiles(timed.prior_predictive(draws=10)).table.index.names
    FrozenList(['choices', 'quantile'])
    """
    check, prob = Check(source, subject), check_probability(prob)
    check.need("rt", "A plot of response times")
    facets = Facets.of(
        check, by, lambda part: statistics.rt_quantiles(part, targets.score(part, target), prob)
    )
    size = _SQUARE if targets.score(check, target) is None else (3.2, 4.0)
    figure, panels = facets.figure(size, lambda t: _split(t, lambda k: f"{k.title()} choices"))
    for panel, _, table in panels:
        _curve(panel, table, prob)
        panel.set(xlabel="Quantile", xticks=statistics.QUANTILES, ylabel="Response time (s)")
    return facets.finish(figure)


def update_curve(
    source: Source, *, subject: object = None, by: By = None, prob: float = 0.9
) -> Plot:
    """The change of report against the prediction error. Its slope is the learning rate.

    Parameters
    ----------
    source, subject, by, prob
        As in `learning_curve`.

    Returns
    -------
    matplotlib.figure.Figure
        Its `table` holds the numbers.

    Examples
    --------
    >>> estimates = hv.read_trials("data/estimation.csv").select(2)
    >>> check = hv.Model(estimates, response=hv.Report()).prior_predictive(draws=10)
    >>> hv.plots.update_curve(check).table.index.name
    'prediction_error'
    """
    check, prob = Check(source, subject), check_probability(prob)
    check.need("report", "A plot of updates")
    facets = Facets.of(check, by, lambda part: statistics.update_curve(part, prob))
    figure, panels = facets.figure((5.0, 4.4))
    for panel, _, table in panels:
        panel.axhline(0, color=GREY, lw=0.8)
        panel.axline((0, 0), slope=1, color=GREY, lw=0.8, ls="--", label="Learning rate of 1")
        _curve(panel, table, prob)
        panel.set(xlabel="Prediction error (outcome − last report)", ylabel="Update of the report")
    return facets.finish(figure)


def calibration(
    source: Source, *, subject: object = None, by: By = None, prob: float = 0.9
) -> Plot:
    """Whether what the model calls 70% likely happens 70% of the time. One-step checks only.

    Choices are binned by their predicted probability. Times and reports are counted inside their
    central predictive intervals.

    Parameters
    ----------
    source, subject, by, prob
        As in `learning_curve`.

    Returns
    -------
    matplotlib.figure.Figure
        Its `table` holds the numbers.

    Examples
    --------
    >>> list(hv.plots.calibration(fit).table.columns)
    ['observed', 'predicted', 'lower', 'upper', 'p_value']
    """
    check, prob = Check(source, subject), check_probability(prob)

    def tabulate(part: Check) -> pd.DataFrame:
        tables = {
            name: statistics.calibration(part, name, prob) for name in part.observed.responses
        }
        return pd.concat(tables, names=["response"])

    def title(name: str) -> str:
        return "Response times" if name == "rt" else f"{name.title()}s"

    facets = Facets.of(check, by, tabulate)
    figure, panels = facets.figure((4.4, 4.4), lambda table: _split(table, title))
    for panel, what, table in panels:
        panel.plot([0, 1], [0, 1], color=GREY, lw=0.8, ls="--")
        _curve(panel, table, prob)
        if what == "Choices":
            panel.set(xlabel="Predicted probability of an option", ylabel="Share chosen")
        else:
            panel.set(xlabel="Mass of the central interval", ylabel="Share inside")
    return facets.finish(figure)


def statistic(
    source: Source,
    function: Callable[[pd.DataFrame], Any],
    *,
    label: str | None = None,
    subject: object = None,
    by: By = None,
    prob: float = 0.9,
) -> Plot:
    """Your own statistic against its predictive distribution, with its p-value.

    Parameters
    ----------
    function : callable
        Takes a DataFrame with a row for each response, and returns a number or a Series. It gets
        the response (`choice`, `rt`, `report`), the trial before (`previous_choice`,
        `previous_outcome`, ...) and the table's other columns. Options are text.
    label : str, optional
        For the axis. By default, the function's name.
    source, subject, by, prob
        As in `learning_curve`.

    Returns
    -------
    matplotlib.figure.Figure
        Its `table` holds the numbers.

    Examples
    --------
    >>> def switches(table):
    ...     return (table["choice"] != table["previous_choice"]).mean()
    >>> len(hv.plots.statistic(fit, switches).table)
    1
    """
    check, prob = Check(source, subject), check_probability(prob)
    replicates = []

    def tabulate(part: Check) -> pd.DataFrame:
        table, replicated = statistics.own_statistic(part, function, prob)
        replicates.append(replicated)
        return table

    facets = Facets.of(check, by, tabulate)
    name = getattr(function, "__name__", "<").replace("_", " ")
    label = as_text(label or ("statistic" if name.startswith("<") else name))
    figure, panels = facets.figure(_WIDE)
    single = all(replicated.shape[1] == 1 for replicated in replicates)
    for (panel, _, table), replicated in zip(panels, replicates, strict=True):
        if single:
            _histogram(panel, replicated[np.isfinite(replicated)], table, label)
        else:
            _entries(panel, table, label, prob)
    return facets.finish(figure)


def _histogram(panel: Axes, values: np.ndarray, table: pd.DataFrame, label: str) -> None:
    (point,) = table.itertuples()
    panel.hist(values, _bins(values), color=PREDICTED, alpha=0.45, label="Predicted")
    panel.axvline(point.observed, color=OBSERVED, lw=2, label="Observed")
    panel.set(xlabel=label, ylabel="Replicates")
    reached = f"{round(point.p_value * len(values))} of {len(values)} replicates"
    verdict = f"p = {point.p_value:.3f}: {reached} ≥ observed"
    panel.set_title(f"{panel.get_title()}\n{verdict}".strip(), fontsize=9)


def _entries(panel: Axes, table: pd.DataFrame, label: str, prob: float) -> None:
    ordered = pd.api.types.is_numeric_dtype(table.index) and len(table) > 6
    (_curve if ordered else _points)(panel, table.sort_index() if ordered else table, prob)
    names = ", ".join(str(each) for each in table.index.names if each is not None)
    panel.set(xlabel=as_text(names or "Entry"), ylabel=label)
    if len(table) <= 8 and not ordered:
        above = panel.secondary_xaxis("top")
        above.set_xticks(range(len(table)), [f"p = {p:.2f}" for p in table["p_value"]], size=9)
        above.tick_params(length=0)
        above.spines["top"].set_visible(False)


def _bins(values: np.ndarray) -> Any:
    """Counts and shares lie on a grid, which bins must follow if they are not to show a comb."""
    levels = np.unique(values)
    if len(levels) < 2:
        return 1
    step = np.diff(levels).min()
    width = step * np.ceil(np.ptp(levels) / 25 / step)
    return np.arange(levels[0] - step / 2, levels[-1] + width, width)


def _split(table: pd.DataFrame, title: Callable[[Any], str]) -> dict[str, pd.DataFrame]:
    if table.index.nlevels == 1:
        return {"": table}
    return {title(key): table.loc[key] for key in table.index.unique(0)}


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
