"""Plots of the parameters."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from arviz_stats.base import array_stats
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from hafvf_pymc._util.arguments import check_probability, unknown
from hafvf_pymc.checks.behaviour import subject_index
from hafvf_pymc.errors import InputError
from hafvf_pymc.model.graph import draw_prior
from hafvf_pymc.model.names import GROUP, VALUE, Names
from hafvf_pymc.plots import style
from hafvf_pymc.plots.style import BLUE, GREY, ORANGE, Plot, as_text, new_figure
from hafvf_pymc.posterior.record import Posterior
from hafvf_pymc.posterior.summary import reported_draws

_PRIOR_DRAWS = 1000
_MOST_NAMED = 30


def require_fit(fit: Any) -> Posterior:
    if not isinstance(fit, Posterior):
        raise InputError(f"This plot needs a Fit, not a {type(fit).__name__}. Give the fit itself.")
    return fit


def prior_posterior(
    fit: Posterior, *, parameters: str | Iterable[str] | None = None, subject: object = None
) -> Plot:
    """Each parameter's posterior over its prior, to show how much the data moved it.

    Args:
        parameters: names as in `Fit.summary`; `kappa0` stands for all of its rows.
        subject: a subject's label, for that subject's values. By default, the group level.
    """
    model = require_fit(fit).model
    labels, draws = reported_draws(fit.model, fit.posterior)
    if draws[0].size < 2:
        raise InputError("A point estimate has no posterior to draw. Fit by NUTS or by 'laplace'.")
    subjects = model.trials.subjects
    index = None if subject is None else subject_index(model.trials, subject)
    wanted = labels["subject"].isna()
    if index is not None or len(subjects) == 1:
        own = labels["subject"] == subjects[index or 0]
        wanted = own | (wanted & (labels["part"] == VALUE))
    if not wanted.any():
        raise InputError("This model has no group level. Name a `subject`.")
    labels = _chosen(labels[wanted], parameters)
    prior = draw_prior(model, _PRIOR_DRAWS, 0).rename(sample="draw").expand_dims(chain=[0])
    _, prior_draws = reported_draws(model, prior)

    figure, panels = new_figure(len(labels), columns=4, size=(2.5, 1.9))
    figure.set_size_inches(max(figure.get_figwidth(), 4), figure.get_figheight() + 0.7)
    rows = {}
    for i, (panel, label) in enumerate(zip(panels, labels.itertuples(), strict=True)):
        before, after = prior_draws[label.Index].ravel(), draws[label.Index].ravel()
        log = label.part in (VALUE, GROUP) and _spans_orders(np.concatenate([before, after]))
        scale = np.log if log else np.asarray
        for values, colour, name in [(before, GREY, "Prior"), (after, BLUE, "Posterior")]:
            x, density = _density(scale(values))
            x = np.exp(x) if log else x
            panel.fill_between(x, density, color=colour, alpha=0.4, lw=0, label=name)
            panel.plot(x, density, color=colour, lw=1)
        if log:
            _log_axis(panel, "x")
        panel.set(xlabel=as_text(label.parameter), ylabel="" if i % 4 else "Density", yticks=[])
        panel.set_ylim(bottom=0)
        rows[label.parameter] = [np.median(before), before.std(), np.median(after), after.std()]
    style.caption(figure, f"Prior and posterior: {style.whom(subjects, index)}")
    columns = ["prior_median", "prior_sd", "posterior_median", "posterior_sd"]
    figure.table = pd.DataFrame(rows, columns).T.rename_axis("parameter")
    return figure


def estimates(
    fit: Posterior, *, parameters: str | Iterable[str] | None = None, prob: float = 0.9
) -> Plot:
    """Each subject's median and interval, in order of size, beside the group's median."""
    labels, draws = reported_draws(require_fit(fit).model, fit.posterior)
    prob = check_probability(prob)
    if (own := labels[labels["subject"].notna()]).empty:
        raise InputError("No parameter differs between subjects. Use prior_posterior.")
    own = _chosen(own, parameters)
    ends = np.quantile(draws[own.index], [0.5, (1 - prob) / 2, (1 + prob) / 2], axis=(1, 2))
    index = pd.MultiIndex.from_frame(own[["parameter", "subject"]])
    table = pd.DataFrame(ends.T, index, ["median", "lower", "upper"])

    names = index.unique("parameter")
    figure, panels = new_figure(len(names), columns=4, size=(2.5, 2.1))
    figure.set_size_inches(max(figure.get_figwidth(), 5), figure.get_figheight() + 0.7)
    posterior = fit.idata["posterior"]
    for panel, name in zip(panels, names, strict=True):
        rows = table.loc[name].sort_values("median")
        rank, few = np.arange(1, len(rows) + 1), len(rows) <= _MOST_NAMED
        panel.plot(rank, rows["median"], "o", color=BLUE, ms=3 if few else 1.5, label="Subject")
        bars: dict[str, Any] = {"color": BLUE, "alpha": 0.35, "lw": 1.2 if few else 0.6}
        panel.vlines(rank, rows["lower"], rows["upper"], label=f"{100 * prob:g}% interval", **bars)
        if Names(name).group in posterior:
            panel.axhline(posterior[Names(name).group].median().item(), color=ORANGE, label="Group")
        if name in fit.model.hierarchy and _spans_orders(rows.to_numpy()):
            _log_axis(panel, "y")
        panel.set(xlabel="Subjects, in order", ylabel=as_text(name), xticks=[])
    style.caption(figure, f"Estimates: {style.whom(fit.model.trials.subjects, None)}")
    figure.table = table
    return figure


def _chosen(labels: pd.DataFrame, parameters: str | Iterable[str] | None) -> pd.DataFrame:
    if parameters is None:
        return labels
    names: Sequence[str] = [parameters] if isinstance(parameters, str) else list(parameters)
    known = dict.fromkeys([*labels["of"], *labels["parameter"]])
    for name in names or [""]:
        if name not in known:
            raise unknown("parameter", name, known)
    return labels[labels["of"].isin(names) | labels["parameter"].isin(names)]


def _spans_orders(values: np.ndarray) -> bool:
    """Whether the values are positive, and so skewed that a log axis shows them better."""
    low, middle, high = np.quantile(values, [0.01, 0.5, 0.99])
    return bool(values.min() > 0 and high > 12 * low and high > 3 * middle)


def _log_axis(panel: Axes, which: str) -> None:
    panel.set(**{f"{which}scale": "log"})
    axis = panel.xaxis if which == "x" else panel.yaxis
    low, high = axis.get_view_interval()
    axis.set_major_locator(LogLocator(subs=(1,) if high > 100 * low else (1, 3)))
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    axis.set_minor_formatter(NullFormatter())


def _density(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Of all but the far tails. It ends where the draws do, so it cannot spill over a bound."""
    low, high = np.quantile(values, [0.002, 0.998], method="nearest")
    return array_stats.kde(values[(low <= values) & (values <= high)], bw="scott")[:2]
