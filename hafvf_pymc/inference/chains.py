"""nutpie chains that advance in step, and pause at any length so that they can be judged."""

import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, Self

import numpy as np
import nutpie
import xarray as xr
from nutpie.compiled_pyfunc import from_pyfunc

type LogDensity = Callable[[np.ndarray], tuple[float, np.ndarray]]

_POLL_SECONDS = 0.2


class Chains:
    """A context in which chains run on threads, at most `cores` of them at a time.

    The chain that is furthest behind goes next, so all end together, and an interrupted run has
    draws from each. Turns do not affect the draws.
    """

    def __init__(
        self,
        density: LogDensity,
        starts: np.ndarray,
        seeds: Sequence[int],
        *,
        cores: int,
        tune: int,
        most_draws: int,
        **options: Any,
    ) -> None:
        self.points: list[list[np.ndarray]] = [[] for _ in starts]  # tuning included
        self._density, self._starts, self._seeds, self._cores = density, starts, seeds, cores
        # One spare draw, so that every chain ends by waiting for a turn.
        self._options = {"tune": tune, "draws": most_draws + 1, **options}
        self._goal, self._stopped = 0, False
        self._running: set[int] = set()
        self._waiting: set[int] = set()
        self._turns = threading.Condition()
        self._samplers: list[Any] = []

    def __enter__(self) -> Self:
        try:
            for chain in range(len(self._starts)):
                self._samplers.append(self._launch(chain))
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: Any) -> None:
        with self._turns:
            self._stopped = True
            self._turns.notify_all()
        for sampler in self._samplers:
            with suppress(RuntimeError, ValueError):  # it has ended with an error, already raised
                sampler.cancel()

    @property
    def length(self) -> int:
        return min(map(len, self.points))

    def run_to(self, length: int, on_progress: Callable[[int], None]) -> None:
        """Return once each chain has this many points, tuning included."""
        with self._turns:
            self._goal = length
            self._turns.notify_all()
        while True:
            with self._turns:
                if self._turns.wait_for(self._paused, _POLL_SECONDS):
                    return on_progress(self.length)
            for sampler in self._samplers:
                with suppress(TimeoutError):
                    sampler.wait(timeout=1e-4)  # raises whatever has ended a chain
            on_progress(self.length)

    def pause(self) -> None:
        """Let each chain end the draw that it is making."""
        self.run_to(0, lambda _: None)

    def statistics(self, draws: int) -> xr.Dataset:
        """The sampler's statistics of the first draws after tuning, while the chains are paused."""
        each = [sampler.inspect()["sample_stats"].to_dataset() for sampler in self._samplers]
        numeric = [name for name, values in each[0].items() if values.dtype.kind in "biuf"]
        joined = xr.concat([part[numeric].isel(draw=slice(draws)) for part in each], "chain")
        return joined.drop_attrs().assign_coords(chain=range(len(each)))

    def _paused(self) -> bool:
        return len(self._waiting) == len(self.points) and self.length >= self._goal

    def _launch(self, chain: int) -> Any:
        start, tried = self._starts[chain], []

        def initial_point(seed: int) -> np.ndarray:
            tried.append(seed)
            return start + (len(tried) > 1) * np.random.default_rng(seed).normal(0, 0.5, len(start))

        def evaluate(point: np.ndarray) -> tuple[float, np.ndarray]:
            if chain not in self._running:
                self._wait_for_turn(chain)
            if self._stopped:  # ends the draw at once
                return -np.inf, np.zeros(len(start))
            return self._density(point)

        def record(point: np.ndarray) -> dict[str, np.ndarray]:
            with self._turns:
                if not self._stopped:
                    self.points[chain].append(np.array(point))
                self._running.discard(chain)
            return {"unused": np.zeros(1)}

        compiled = from_pyfunc(
            len(start),
            lambda: evaluate,
            lambda *_: record,
            [np.dtype(float)],
            [(1,)],
            ["unused"],
            make_initial_point_fn=initial_point,
        )
        return nutpie.sample(
            compiled,
            chains=1,
            cores=1,
            seed=self._seeds[chain],
            blocking=False,
            progress_bar=False,
            save_warmup=False,
            **self._options,
        )

    def _wait_for_turn(self, chain: int) -> None:
        def may_run() -> bool:
            done = len(self.points[chain])
            last = min(len(self.points[each]) for each in self._waiting)
            return self._stopped or (len(self._running) < self._cores and last == done < self._goal)

        with self._turns:
            self._waiting.add(chain)
            self._turns.notify_all()
            self._turns.wait_for(may_run)
            self._waiting.remove(chain)
            self._running.add(chain)
            self._turns.notify_all()
