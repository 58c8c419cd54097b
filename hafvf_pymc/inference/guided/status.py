"""How far the sampler is: its stage, the present R-hat and the time left."""

import math
import time

from hafvf_pymc._util.progress import Progress, duration
from hafvf_pymc.inference.guided.peaks import HEATS
from hafvf_pymc.inference.guided.sampler import Sampler


class Status(Progress):
    def __init__(self, sampler: Sampler, shown: bool) -> None:
        super().__init__(shown)
        self._sampler = sampler
        self._first: tuple[float, int] | None = None  # a time, and the iterations done by then

    def show_silence(self, seconds: float) -> None:
        line = f"Waiting: no worker has answered for {duration(seconds)}"
        self.update("Waiting", f"{line}. They may be compiling, busy or not yet started")

    def show(self) -> None:
        sampler, now = self._sampler, time.monotonic()
        if sampler.phase == "exploring" or not (done := sampler.iterations_done):
            return self.update("Searching", "Searching each subject's likelihood for its peaks")
        if sampler.phase == "climbing":
            heat = min(each.heat for each in sampler.peaks)
            search = "harder" if sampler.peaks[0].only else "again"
            line = f"Searching {search} for subjects' peaks: stage {heat + 1} of {len(HEATS)}"
            return self.update("Climbing", line)
        if sampler.phase == "ascending":
            count = sum(each.height is None for each in sampler.summits)
            return self.update("Climbing", f"Searching for the group's peaks: {count} starts left")
        stage = "Tuning" if sampler.is_tuning else "Sampling"
        parts = [f"{stage}: {done:,} iterations a chain"]
        if math.isfinite(sampler.r_hat):
            parts.append(f"R-hat {sampler.r_hat:.3f}" if sampler.r_hat < 10 else "R-hat above 10")
        self._first = then, before = self._first or (now, done)
        if done > before:
            left = duration(sampler.iterations_left * (now - then) / (done - before))
            parts.append(f"perhaps {left} left")
        return self.update("Running", ", ".join(parts))
