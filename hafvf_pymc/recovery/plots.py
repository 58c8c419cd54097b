"""The plots of recovery, calibration and confusion."""

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.ticker import NullFormatter

from hafvf_pymc.plots import style
from hafvf_pymc.plots.style import BLUE, GREY, INK, VERMILION, Plot, as_text, caption, new_figure
from hafvf_pymc.recovery.replicate import PROB
from hafvf_pymc.recovery.scores import score

_SMALL = (3.1, 2.8)
_LOG_SPAN = 30  # positive values that span this factor get logarithmic axes


def true_against_estimated(estimates: pd.DataFrame) -> Plot:
    table = score(estimates).droplevel(["subjects", "trials"])
    figure, axes = new_figure(len(table), columns=3 if len(table) < 10 else 4, size=_SMALL)
    for panel, (name, scores) in zip(axes, table.iterrows(), strict=True):
        rows = estimates[estimates["parameter"] == name]
        inside = rows["true"].between(rows["lower"], rows["upper"])
        for part, colour, marker, label in [
            (rows[inside], BLUE, "o", f"{PROB:.0%} interval holds the truth"),
            (rows[~inside], VERMILION, "x", "it does not"),
        ]:
            panel.vlines(part["true"], part["lower"], part["upper"], colour, alpha=0.2, lw=0.8)
            panel.plot(part["true"], part["estimate"], marker, color=colour, ms=3, label=label)
        low, high = rows[["true", "lower"]].min().min(), rows[["true", "upper"]].max().max()
        panel.plot([low, high], [low, high], color=GREY, lw=1, zorder=0)
        if low > 0 and high > _LOG_SPAN * low:
            panel.set(xscale="log", yscale="log")
            for axis in (panel.xaxis, panel.yaxis):
                axis.set_major_formatter("{x:g}")
                axis.set_minor_formatter(NullFormatter())
        r = "" if np.isnan(scores["correlation"]) else f"r = {scores['correlation']:.2f}, "
        panel.set_title(
            f"{style.wrapped(name, 36)}\n{r}coverage {scores['coverage']:.0%}", fontsize=9
        )
        panel.set(xlabel="true", ylabel="posterior median")
    first, studies = estimates.iloc[0], estimates["replicate"].nunique()
    title = f"{_studies(studies)} of {first['subjects']} subjects × {first['trials']} trials"
    pooled = studies > 1 and estimates["subject"].nunique() > 1
    caption(figure, title + "; r is within a study" * pooled)
    figure.table = estimates
    return figure


def trade_offs(table: pd.DataFrame) -> Plot:
    shown = table.mask(np.eye(len(table), dtype=bool))
    text = shown.map(lambda r: "" if np.isnan(r) else f"{round(r, 2) + 0:.2f}")
    figure = _matrix(shown, text, [VERMILION, "white", BLUE], -1, "rank correlation")
    figure.axes[0].set(xlabel="parameter", ylabel="parameter")
    caption(figure, "Trade-offs within a subject's posterior")
    figure.table = table
    return figure


def confusion(table: pd.DataFrame, counts: pd.DataFrame) -> Plot:
    text = counts.astype(str).add(" of " + counts.sum(axis=1).astype(str), axis=0)
    figure = _matrix(table, text, ["white", BLUE], 0, "share of simulated studies")
    figure.axes[0].set(xlabel="best by LOO", ylabel="made the data")
    caption(figure, "Model recovery")
    figure.table = table
    return figure


def by_size(table: pd.DataFrame, measure: str) -> Plot:
    names = table.index.unique("parameter")
    common = "correlation" in measure or measure == "coverage"
    figure, axes = new_figure(len(names), size=_SMALL, sharey=common)
    for panel, name in zip(axes, names, strict=True):
        for i, (subjects, rows) in enumerate(table.loc[name].groupby("subjects")):
            trials = rows.index.get_level_values("trials")
            line, colour = f"{'osD^v'[i % 5]}-", style.colour(i)
            panel.plot(trials, rows[measure], line, color=colour, label=f"{subjects} subjects")
        panel.set_title(as_text(name), fontsize=9)
        panel.set(xlabel="trials", ylabel=measure, xticks=table.index.unique("trials"))
    caption(figure, "Recovery by the size of a study")
    figure.table = table
    return figure


def power(table: pd.DataFrame, prob: float) -> Plot:
    names = table.index.unique("effect")
    figure, axes = new_figure(len(names), size=(3.6, 3.0), sharey=True)
    figure.set_size_inches(max(figure.get_figwidth(), 5.5), figure.get_figheight() + 0.8)
    for panel, name in zip(axes, names, strict=True):
        for i, (trials, rows) in enumerate(table.loc[name].groupby("trials")):
            subjects, colour = rows.index.get_level_values("subjects"), style.colour(i)
            for column, line in [("power", "o-"), ("false_alarms", "x--")]:
                label = f"{column.replace('_', ' ').capitalize()}, {trials} trials"
                panel.plot(subjects, rows[column], line, color=colour, label=label)
                ends = rows[f"{column}_lower"], rows[f"{column}_upper"]
                panel.vlines(subjects, *ends, color=colour, alpha=0.3)
        panel.set_title(style.wrapped(name, 40), fontsize=9)
        panel.set(xlabel="Subjects", xticks=table.index.unique("subjects"), ylim=(-0.03, 1.03))
    axes[0].set_ylabel("Share of studies")
    caption(figure, f"Studies whose {100 * prob:g}% interval excludes zero")
    figure.table = table
    return figure


def ranks(idata: xr.DataTree, table: pd.DataFrame, threshold: float) -> Plot:
    from arviz_plots import PlotCollection, plot_ecdf_pit

    data = idata["prior_sbc"].to_dataset()
    figure, axes = new_figure(len(table), columns=4, size=(2.9, 2.1), sharex=True, sharey=True)
    panels = {name: xr.DataArray(_boxed(panel)) for name, panel in zip(data, axes, strict=True)}
    layout = {"/": xr.Dataset({"figure": _boxed(figure)}), "plot": xr.Dataset(panels)}
    plot_ecdf_pit(
        idata,
        plot_collection=PlotCollection(data, xr.DataTree.from_dict(layout), backend="matplotlib"),
        backend="matplotlib",
        envelope_prob=1 - threshold,
        visuals={
            "ecdf_lines": {"color": BLUE},
            "suspicious_points": {"color": VERMILION},
            **dict.fromkeys(["p_value_text", "title", "xlabel", "ylabel"], False),
        },
    )
    heights = (line.get_ydata() for panel in axes for line in panel.lines)
    reach = max(abs(each).max() for each in heights if isinstance(each, np.ndarray))
    reach = 1.1 * max(reach, 1.5 / data.sizes["draw"] ** 0.5)
    for panel, (name, row) in zip(axes, table.iterrows(), strict=True):
        title = f"{as_text(name)}\np = {row['p_value']:.2g}" + ", flagged" * bool(row["flagged"])
        panel.set_title(title, fontsize=9, color=VERMILION if row["flagged"] else INK)
        panel.set_ylim(-reach, reach)
    figure.supxlabel("rank of the truth among the draws", fontsize=10)
    figure.supylabel("cumulative share minus the uniform's", fontsize=10)
    caption(figure, f"Calibration over {_studies(data.sizes['draw'])}")
    figure.table = table
    return figure


def _boxed(item: object) -> np.ndarray:
    return np.array(item, dtype=object)


def _studies(count: int) -> str:
    return f"{count} simulated {'study' if count == 1 else 'studies'}"


def _matrix(
    table: pd.DataFrame, text: pd.DataFrame, colours: list[str], least: float, label: str
) -> Plot:
    side = 2.6 + 0.5 * len(table)
    figure, (panel,) = new_figure(size=(side + 1.2, side))
    shades = LinearSegmentedColormap.from_list("", colours)
    image = panel.imshow(table.to_numpy(float), cmap=shades, vmin=least, vmax=1)
    for (i, j), value in np.ndenumerate(table.to_numpy(float)):
        ink = "white" if abs(value) > 0.7 else INK
        panel.text(j, i, text.iloc[i, j], ha="center", va="center", color=ink, fontsize=9)
    names = list(map(as_text, table.index))
    panel.set_xticks(range(len(names)), names, rotation=35, ha="right")
    panel.set_yticks(range(len(names)), names)
    figure.colorbar(image, label=label, shrink=0.8)
    return figure
