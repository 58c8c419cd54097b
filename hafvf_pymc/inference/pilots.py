"""Short runs early in tuning, whose pooled draws choose the frame and the chains' next start."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from hafvf_pymc.inference.chains import Chains
from hafvf_pymc.inference.density import Density
from hafvf_pymc.inference.frame import Frame

SHARES = (0.15, 0.3)  # of the tuning steps
_DEPTH = 4  # long paths are wasted in a poor frame
_MOST_REPEATS = 3
_FAR = 4.0  # sds of the log-density, which in a good frame is sqrt(dimensions/2)
_MARGIN = 6.0  # nats beyond that, for the skew of the log-density in few dimensions
_PROBES = 6  # draws at each end of a chain whose log-density is judged


@dataclass
class Pilots:
    """The chains start apart, and each goes on from where it was unless it is left far behind."""

    density: Density
    frame: Frame
    starts: np.ndarray
    rng: np.random.Generator
    cores: int
    extra_steps: int = 0
    restarts: int = 0

    def launch(self, **options: float) -> Chains:
        seeds = self.rng.integers(2**32, size=len(self.starts)).tolist()
        density = self.frame.around(self.density)
        return Chains(density, self.starts, seeds, cores=self.cores, **options)  # type: ignore[arg-type]

    def run(self, length: int, on_progress: Callable[[int], None]) -> np.ndarray:
        """One pilot. Returns its later draws, (chain, draw, coordinate of the density)."""
        with self.launch(tune=length, most_draws=0, maxdepth=_DEPTH) as chains:
            chains.run_to(length, on_progress)
        rough = self.frame.place(np.array(chains.points)[:, length // 3 :])
        self._move(rough, rough[:, -1])
        return rough

    def settle(self, rough: np.ndarray, length: int) -> None:
        """Repeat the pilot while chains still climb, as they do for long with precise data."""
        far = _FAR * math.sqrt(self.density.size / 2) + _MARGIN
        for _ in range(_MOST_REPEATS):
            density = self.frame.around(self.density)
            early, late = (
                np.array([np.mean([density(self.frame.locate(x))[0] for x in end]) for end in ends])
                for ends in (rough[:, :_PROBES], rough[:, -_PROBES:])
            )
            if late.max() - min(early.min(), late.min()) < far:
                return
            # So far down there is no mass to find, only a plateau that takes long to leave.
            behind = late < late.max() - far
            ahead, places = rough[~behind][:, rough.shape[1] // 4 :], rough[:, -1].copy()
            pool = ahead.reshape(-1, self.density.size)
            places[behind] = pool[self.rng.choice(len(pool), behind.sum())]
            self._move(ahead, places)
            self.restarts += int(behind.sum())
            self.extra_steps += length
            rough = self.run(length, lambda _: None)

    def absorb(self, draws: np.ndarray, steps: int) -> None:
        """Count an abandoned run as tuning, and go on from its end."""
        self._move(draws[:, :: max(1, draws.shape[1] // 100)], draws[:, -1])
        self.extra_steps += steps

    def _move(self, draws: np.ndarray, places: np.ndarray) -> None:
        self.frame = self.frame.fitted(self.density, draws.reshape(-1, self.density.size))
        self.starts = np.array([self.frame.locate(x) for x in places])
