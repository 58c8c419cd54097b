"""One line on how far the sampler is. A terminal or notebook redraws it; a log gets it at times."""

import math
import time
from typing import Self

from rich.console import Console
from rich.live import Live
from rich.text import Text

from hafvf_pymc.inference.guided.sampler import Sampler

_LOG_SECONDS = 20.0


class Status:
    def __init__(self, sampler: Sampler, shown: bool) -> None:
        self._sampler, self._console = sampler, Console(stderr=True, quiet=not shown)
        redrawn = shown and (self._console.is_terminal or self._console.is_jupyter)
        self._live = Live(console=self._console, auto_refresh=False, transient=True)
        self._redrawn, self._logged, self._stage = redrawn, -math.inf, ""
        self._first: tuple[float, int] | None = None  # a time, and the iterations done by then

    def __enter__(self) -> Self:
        if self._redrawn:
            self._live.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._live.stop()

    def show(self) -> None:
        stage, line = self._describe()
        if self._redrawn:
            self._live.update(Text(line), refresh=True)
        elif stage != self._stage or time.monotonic() - self._logged > _LOG_SECONDS:
            self._logged, self._stage = time.monotonic(), stage
            self._console.print(Text(line), soft_wrap=True)

    def _describe(self) -> tuple[str, str]:
        sampler, now = self._sampler, time.monotonic()
        if sampler.phase == "exploring":
            return "Searching", "Searching each subject's likelihood for its modes"
        stage, done = "Tuning" if sampler.is_tuning else "Sampling", sampler.iterations_done
        parts = [f"{stage}: {done:,} iterations a chain"]
        if math.isfinite(sampler.r_hat):
            parts.append(f"R-hat {sampler.r_hat:.3f}" if sampler.r_hat < 10 else "R-hat above 10")
        self._first = then, before = self._first or (now, done)
        if done > before:
            seconds = sampler.iterations_left * (now - then) / (done - before)
            left = f"{seconds / 60:.0f} min" if seconds > 90 else f"{math.ceil(seconds / 5) * 5} s"
            parts.append(f"{'at least' if sampler.is_tuning else 'about'} {left} left")
        return ("Sampling" if sampler.round > 3 else stage), ", ".join(parts)
