"""The look that all plots share. Nothing here touches pyplot or matplotlib's settings."""

import math
import re
import textwrap
from collections.abc import Iterable
from io import BytesIO
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from hafvf_pymc._util.labels import listed
from hafvf_pymc.core.trials import Trials
from hafvf_pymc.errors import InputError
from hafvf_pymc.posterior.cells import By, Cells

if TYPE_CHECKING:
    import pandas as pd

# Okabe and Ito's colours, which stay distinct under the common kinds of colour blindness.
BLUE, ORANGE, GREEN, VERMILION = "#0072B2", "#E69F00", "#009E73", "#D55E00"
PURPLE, SKY, YELLOW = "#CC79A7", "#56B4E9", "#F0E442"
PALETTE = (BLUE, ORANGE, GREEN, VERMILION, PURPLE, SKY, YELLOW)
INK, GREY = "#1A1A1A", "#999999"
OBSERVED, PREDICTED = INK, BLUE
_MOST_CELLS = 36


class Plot(Figure):
    """A figure that pyplot does not know of, so that Jupyter shows it once: as a cell's value."""

    table: "pd.DataFrame"  # the numbers that it shows

    def _repr_png_(self) -> bytes:
        image = BytesIO()
        self.savefig(image, format="png")
        return image.getvalue()


def new_figure(
    panels: int = 1, *, columns: int = 3, size: tuple[float, float] = (4.2, 3.2), **shared: Any
) -> tuple[Plot, list[Axes]]:
    """A figure and its panels, row by row, with at most `columns` in a row.

    `size` is that of one panel in inches, and `shared` takes `sharex` and `sharey`.
    """
    columns = min(columns, panels)
    rows = math.ceil(panels / columns)
    figure = Plot(figsize=(size[0] * columns, size[1] * rows), dpi=110, layout="constrained")
    axes = list(figure.subplots(rows, columns, squeeze=False, **shared).flat)
    for spare in axes[panels:]:
        spare.remove()
    for panel in axes[:panels]:
        panel.spines[["top", "right"]].set_visible(False)
        panel.set_prop_cycle(color=PALETTE)
        panel.tick_params(labelsize=9)
    return figure, axes[:panels]


def colour(index: int) -> str:
    return PALETTE[index % len(PALETTE)]


def as_text(label: object) -> str:
    """A user's label, safe from being read as a formula between dollar signs."""
    return str(label).replace("$", r"\$")


def wrapped(label: object, width: int) -> str:
    """As text, in lines that fit a panel. An effect's name breaks between its parts."""
    lines = [""]
    for piece in re.split(
        r"(?<=effect)(?=\[)|(?<=slope)(?=\[)|(?<=sd)(?=\[)|(?<=[:,])", str(label)
    ):
        if len(lines[-1] + piece) > width:
            lines.append("")
        lines[-1] += piece
    return as_text("\n".join(part for line in lines for part in textwrap.wrap(line.strip(), width)))


def shown_cells(trials: Trials, by: By, rows: np.ndarray) -> Cells:
    """The cells of `by` that these rows are in, if a figure has room for them."""
    cells = Cells.of_trials(trials, by).among(rows)
    check_cells(len(cells), cells.names)
    return cells


def check_cells(count: int, columns: Iterable[str]) -> None:
    if count > _MOST_CELLS:
        raise InputError(
            f"{listed(columns)} would split the figure into {count} parts, and it has room for "
            f"{_MOST_CELLS}. Name the levels to show, as in by={{'group': ['a', 'b']}}."
        )


def caption(figure: Figure, title: str) -> None:
    """Give the figure a title, and below its panels one legend of all their labels."""
    figure.suptitle(as_text(title), fontsize=11)
    entries: dict[str, Any] = {}
    for panel in figure.axes:
        handles, labels = panel.get_legend_handles_labels()
        entries |= dict(zip(labels, handles, strict=True))
    columns = max(1, int(figure.get_figwidth() / (0.6 + 0.065 * max(map(len, entries), default=0))))
    if entries:
        figure.legend(
            list(entries.values()),
            list(entries),
            loc="outside lower center",
            ncols=columns,
            frameon=False,
            fontsize=9,
        )


def whom(subjects: tuple[str, ...], subject: int | None) -> str:
    if subject is None and len(subjects) > 1:
        return f"{len(subjects)} subjects"
    return f"subject {subjects[subject or 0]}"
