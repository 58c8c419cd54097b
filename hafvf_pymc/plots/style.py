"""The look that all plots share. Nothing here touches pyplot or matplotlib's settings."""

import math
from io import BytesIO
from typing import TYPE_CHECKING, Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

if TYPE_CHECKING:
    import pandas as pd

# Okabe and Ito's colours, which stay distinct under the common kinds of colour blindness.
BLUE, ORANGE, GREEN, VERMILION = "#0072B2", "#E69F00", "#009E73", "#D55E00"
PURPLE, SKY, YELLOW = "#CC79A7", "#56B4E9", "#F0E442"
PALETTE = (BLUE, ORANGE, GREEN, VERMILION, PURPLE, SKY, YELLOW)
INK, GREY = "#1A1A1A", "#999999"
OBSERVED, PREDICTED = INK, BLUE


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
    """A figure and its panels, row by row.

    Args:
        columns: the most panels in a row.
        size: of one panel, in inches.
        shared: `sharex` and `sharey`, as in `Figure.subplots`.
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
