"""A predictive plot's panels, repeated for each cell of `by`."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

import pandas as pd
from matplotlib.axes import Axes

from hafvf_pymc.checks.behaviour import Check
from hafvf_pymc.checks.statistics import NoTrials
from hafvf_pymc.plots import style
from hafvf_pymc.plots.style import GREY, Plot, as_text, new_figure
from hafvf_pymc.posterior.cells import By, Cells

type Parts = Mapping[str, pd.DataFrame]  # a table for each panel of one cell, by its title

_MOST_IN_ROW = 4
_FACET_WIDTH = 3.6  # inches


@dataclass(frozen=True)
class Facets:
    check: Check
    cells: Cells
    tables: list[pd.DataFrame | None]  # None where no trial counts

    @classmethod
    def of(cls, check: Check, by: By, tabulate: Callable[[Check], pd.DataFrame]) -> "Facets":
        cells = style.shown_cells(check.trials, by, check.row)
        tables: list[pd.DataFrame | None] = []
        for index in range(len(cells)):
            try:
                tables.append(tabulate(check.where(cells.code[check.row] == index)))
            except NoTrials:
                if index == len(cells) - 1 and all(table is None for table in tables):
                    raise
                tables.append(None)
        return cls(check, cells, tables)

    def figure(
        self,
        size: tuple[float, float],
        split: Callable[[pd.DataFrame], Parts] = lambda table: {"": table},
    ) -> tuple[Plot, Iterator[tuple[Axes, str, pd.DataFrame]]]:
        """The captioning is left to `finish`. Each panel comes with its part's title and table."""
        parts = [{} if table is None else split(table) for table in self.tables]
        titles = list(dict.fromkeys(title for each in parts for title in each))
        several = len(self.cells) > 1
        if several:
            size = (min(size[0], _FACET_WIDTH), 3.0)
        columns = len(titles) if several and len(titles) > 1 else 3
        if several and len(titles) == 1:
            columns = 2 if len(self.cells) == _MOST_IN_ROW else 3
        figure, panels = new_figure(
            len(parts) * len(titles), columns=columns, size=size, sharey=True
        )
        figure.set_figheight(figure.get_figheight() + 0.8 * several)

        def filled() -> Iterator[tuple[Axes, str, pd.DataFrame]]:
            for index, panel in enumerate(panels):
                cell, title = index // len(titles), titles[index % len(titles)]
                label = style.wrapped(self.cells.labels[cell], 40)
                panel.set_title("\n".join(filter(None, [label, as_text(title)])), fontsize=10)
                if title in parts[cell]:
                    yield panel, title, parts[cell][title]
                else:
                    panel.text(0.5, 0.5, "No trials", color=GREY, transform=panel.transAxes)

        return figure, filled()

    def finish(self, figure: Plot) -> Plot:
        check = self.check
        labels = {panel.get_ylabel() for panel in figure.axes} - {""}
        for panel in figure.axes if len(labels) == 1 else ():
            if (place := panel.get_subplotspec()) is not None and not place.is_first_col():
                panel.set_ylabel("")
        gap = "\n" if figure.get_figwidth() < 6 or check.subject is not None else " "
        whom = style.whom(check.trials.subjects, check.subject)
        style.caption(figure, f"{check.label}:{gap}{whom}")
        figure.table = self.cells.stack(self.tables)
        return figure
