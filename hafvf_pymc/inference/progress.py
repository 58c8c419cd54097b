"""A progress bar for terminals and notebooks, which leaves plain lines in a log."""

from collections.abc import Callable
from typing import Any, Self

from rich import progress
from rich.console import Console

_LINES = 4  # for each stage in a log


class Progress:
    def __init__(self, shown: bool) -> None:
        self._console = Console(stderr=True)
        live = self._console.is_terminal or self._console.is_jupyter
        self._logged = shown and not live
        self._bars = progress.Progress(
            "{task.description:8}",
            progress.BarColumn(),
            progress.MofNCompleteColumn(),
            progress.TimeRemainingColumn(elapsed_when_finished=True),
            console=self._console,
            auto_refresh=False,
            disable=not (shown and live),
        )
        self._tasks: dict[str, progress.TaskID] = {}
        self._reported: dict[str, int] = {}

    def __enter__(self) -> Self:
        self._bars.start()
        return self

    def __exit__(self, *_: Any) -> None:
        if not self._bars.disable:
            self._bars.stop()

    def start_again(self, reason: str) -> None:
        self._reported = dict.fromkeys(self._reported, 0)
        if self._logged or not self._bars.disable:
            self._console.print(reason, highlight=False, soft_wrap=True)

    def stage(self, name: str, total: int, offset: int) -> Callable[[int], None]:
        """A function that shows `offset` plus its argument, out of `total` steps a chain."""
        if name not in self._tasks:
            self._tasks[name], self._reported[name] = self._bars.add_task(name), 0

        def show(count: int) -> None:
            done = count + offset
            self._bars.update(self._tasks[name], total=total, completed=done, refresh=True)
            if self._logged and done * _LINES // total > self._reported[name] * _LINES // total:
                self._reported[name] = done
                print(f"{name}: {done} of {total} a chain", file=self._console.file, flush=True)

        return show
