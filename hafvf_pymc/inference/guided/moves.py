"""What tuning has learned of how to move. A chain carries the moves out, and judges them."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from hafvf_pymc.inference.guided.group import Group
from hafvf_pymc.inference.guided.jumps import propose_subjects
from hafvf_pymc.inference.guided.leaps import Leaps
from hafvf_pymc.inference.guided.packing import Packed, pack
from hafvf_pymc.inference.guided.shifts import Place, Shifts
from hafvf_pymc.inference.guided.tilt import Tilt, add_tilt, no_tilt
from hafvf_pymc.inference.guided.trajectory import MOST_DOUBLINGS, Scales, transitions
from hafvf_pymc.inference.guided.walks import Walk
from hafvf_pymc.simd.lanes import WIDTH

_ROUGH_TURNS = 3
_SHARPNESS = 3.0  # of the chance of being pinned, as the surrogate's shortfall passes its cap
_RELUCTANCE = 3.0  # nats of cap for each e-fold of stiffness


@dataclass
class Moves:
    """The chains share these, and never each other's places."""

    group: Group
    weights: np.ndarray  # (subject, weight) of the surrogates
    normal: tuple[np.ndarray, np.ndarray]
    mixture: tuple[np.ndarray, np.ndarray]
    caps: np.ndarray  # a subject whose surrogate falls short by more is pinned during NUTS
    mobilities: np.ndarray  # the sizes of their steps; one at 0 moves only between trajectories
    curvature: np.ndarray  # of the log-density in the common values, with nobody pinned
    pinned_curvature: np.ndarray  # (subject, common, common): what pinning adds to that
    common_sds: np.ndarray  # in the draws that these moves were tuned on
    step: float
    rough: tuple[int, ...] = ()  # subjects who get more turns
    tilt: Tilt = field(default_factory=no_tilt)
    repeats: int = 1  # NUTS trajectories in one proposal
    doublings: int = MOST_DOUBLINGS  # of each, at most
    particles: int = 1  # of each subject, by which a proposal is judged
    shifts: Shifts | None = None
    leaps: Leaps | None = None
    walks: list[Walk] = field(default_factory=list)
    scouting: np.ndarray | None = None  # (subject, tied column): sds of examples around a chain
    lenient: bool = False  # follow NUTS even if it is refused, which is inexact and only for tuning
    smooth: bool = False  # the surrogates were close from the start, so NUTS needs little help

    def __getstate__(self) -> dict[str, Any]:
        """A copy of the packed arrays would lose their alignment."""
        return {name: value for name, value in vars(self).items() if name != "packed"}

    @cached_property
    def packed(self) -> Packed:
        return pack(self.group, self.weights, self.normal, self.mixture, self.tilt)

    @property
    def rough_turns(self) -> int:
        """Where one subject needs walks, others stick at times. They get about as much work."""
        return bool(self.rough) * (_ROUGH_TURNS + sum(each.count for each in self.walks) // WIDTH)

    @cached_property
    def _mean_variances(self) -> np.ndarray:
        """Of a subject's prior mean in each own column, as NUTS assumes with one pinned."""
        design = self.group.design[:, : self.group.n_own]
        covariance = np.linalg.inv(self.curvature + self.pinned_curvature.mean(axis=0))
        return (design @ covariance * design).sum(axis=-1).mean(axis=0)

    def caps_at(self, common: np.ndarray) -> np.ndarray:
        """Higher where an sd is so small that NUTS would diverge around a pinned subject."""
        precisions = self.group.precision(common).diagonal()  # a high correlation narrows it too
        stiffness = (2 * self.step) ** 2 * self._mean_variances * precisions
        return self.caps + _RELUCTANCE * np.log(stiffness.max(initial=1.0))

    def tilt_at(self, common: np.ndarray) -> float:
        return add_tilt(self.tilt, common, np.zeros(len(common)))

    def surrogate(
        self, common: np.ndarray, values: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        return propose_subjects(self.packed, common, values, np.empty((0, 3)), 1.0, rng)[2]

    @cached_property
    def _free_stretch(self) -> np.ndarray:
        return _stretch(self.curvature)

    def scales(self, pinned: np.ndarray) -> Scales:
        if not pinned.any():
            return Scales(self.mobilities, self._free_stretch, pinned)
        added = self.pinned_curvature[pinned & (self.mobilities > 0)].sum(axis=0)
        return Scales(self.mobilities * ~pinned, _stretch(self.curvature + added), pinned)

    def trajectories(
        self, place: Place, scales: Scales, repeats: int, between: int, rng: np.random.Generator
    ) -> tuple[np.ndarray, ...]:
        sizes = (self.step, self.doublings, repeats, between)
        return transitions(self.packed, *place, scales, *sizes, rng)

    def far_from(self, place: Place, rng: np.random.Generator) -> Place | None:
        """The like place on another peak of the whole group, if there is one."""
        return self.leaps.propose(self.group, place, rng) if self.leaps else None

    def leap(self, place: Place, pinned: np.ndarray, rng: np.random.Generator) -> Place:
        """A Metropolis step to there, on the density that the trajectories follow."""
        if (far := self.far_from(place, rng)) is None:
            return place
        far[1][pinned, : self.group.n_own] = place[1][pinned, : self.group.n_own]
        here, there = (
            self.group.log_prior(*it) + self.surrogate(*it, rng).sum() + self.tilt_at(it[0])
            for it in (place, far)
        )
        return far if there - here > -rng.exponential() else place


def _stretch(curvature: np.ndarray) -> np.ndarray:
    return np.linalg.inv(np.linalg.cholesky(curvature).T)


def log_chance_to_move(excess: np.ndarray) -> np.ndarray:
    """Near 0 while a surrogate's shortfall is below its cap, and then near minus the excess."""
    return -np.logaddexp(0, _SHARPNESS * excess) / _SHARPNESS
