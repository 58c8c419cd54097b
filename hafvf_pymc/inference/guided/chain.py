"""One chain. Each of its moves leaves the exact posterior invariant."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from hafvf_pymc.inference.guided.exploration import LogLikelihood, Subset
from hafvf_pymc.inference.guided.group import Group
from hafvf_pymc.inference.guided.jumps import propose_subjects, redraw_group
from hafvf_pymc.inference.guided.packing import Packed, pack
from hafvf_pymc.inference.guided.trajectory import MOST_DOUBLINGS, STATISTICS, transition

# A subject's proposals take turns: so many steps on the surrogate, raised to this power.
_PROPOSALS = ((100, 1.0), (40, 0.5), (3, 0.0), (80, 0.75), (10, 0.25))
_ROUGH_TURNS = 3
_STEPS_BETWEEN = 30  # of each subject on its surrogate, between two trajectories
_SHARPNESS = 3.0  # of the chance of being pinned, as the surrogate's shortfall passes its cap

DRAW_STATISTICS = (*STATISTICS, "step_size", "accepted", "pinned", "subjects_accepted")


@dataclass
class Moves:
    """All that tuning has learned. The chains share it, and never each other's places."""

    group: Group
    weights: np.ndarray  # (subject, weight) of the surrogates
    normal: tuple[np.ndarray, np.ndarray]
    mixture: tuple[np.ndarray, np.ndarray]
    caps: np.ndarray  # a subject whose surrogate falls short by more is pinned during NUTS
    mobilities: np.ndarray
    curvature: np.ndarray  # of the log-density in the common values, with nobody pinned
    pinned_curvature: np.ndarray  # (subject, common, common): what pinning adds to that
    step: float
    rough: tuple[int, ...] = ()  # subjects who get more turns
    repeats: int = 1  # NUTS trajectories in one proposal
    often_refused: bool = False  # whether the tied values need a proposal of their own
    scouting: np.ndarray | None = None  # (subject, tied column): sds of examples around a chain

    @cached_property
    def packed(self) -> Packed:
        return pack(self.group, self.weights, self.normal, self.mixture)

    @cached_property
    def is_tied(self) -> np.ndarray:
        return self.group.is_tied

    def trajectory(
        self, common: np.ndarray, values: np.ndarray, pinned: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, ...]:
        curvature = self.curvature + self.pinned_curvature[pinned].sum(axis=0)
        stretch = np.linalg.inv(np.linalg.cholesky(curvature).T)
        mobilities, step = self.mobilities * ~pinned, self.step * rng.uniform(0.8, 1.2)
        return transition(
            self.packed, common, values, mobilities, stretch, step, MOST_DOUBLINGS, rng
        )


def log_chance_to_move(excess: np.ndarray) -> np.ndarray:
    """Near 0 while a surrogate's shortfall is below its cap, and then near minus the excess."""
    return -np.logaddexp(0, _SHARPNESS * excess) / _SHARPNESS


class Draw(NamedTuple):
    common: np.ndarray
    values: np.ndarray
    log_likelihood: np.ndarray
    statistics: np.ndarray


@dataclass
class Chain:
    common: np.ndarray
    values: np.ndarray  # (subject, column)
    log_likelihood: np.ndarray  # (subject,)
    rng: np.random.Generator
    shortfall: np.ndarray | None = None  # the log-likelihood less its surrogate
    iteration: int = 0  # since the moves last changed
    draws: list[np.ndarray] = field(default_factory=list)  # each a flattened `Draw`
    tried: list[np.ndarray] = field(default_factory=list)  # values, likelihood and surrogate

    def restart_count(self) -> None:
        """For new moves. The chain stays where it is."""
        self.shortfall, self.iteration, self.draws = None, 0, []

    def advance(self, moves: Moves, likelihood: LogLikelihood, thin: int) -> None:
        if self.shortfall is None:
            here = propose_subjects(moves.packed, self.common, self.values, 0, 1.0, self.rng)
            self.shortfall = self.log_likelihood - here[2]
        with np.errstate(invalid="ignore", divide="ignore"):
            statistics = self._move_together(moves, likelihood)
            share = self._move_subjects(moves, likelihood, self.iteration)
            for turn in range(_ROUGH_TURNS * bool(moves.rough)):
                self._move_subjects(moves, likelihood, self.iteration + turn + 1, moves.rough)
            if moves.often_refused and moves.is_tied.any() and self.iteration % 3 == 0:
                self._move_together(moves, likelihood, pin_all=True)
        if moves.scouting is not None:
            self._scout(moves, likelihood)
        self.iteration += 1
        if self.iteration % thin == 0:
            parts = (self.common, self.values.ravel(), self.log_likelihood, statistics, [share])
            self.draws.append(np.concatenate(parts))

    def history(self, count: int | None = None) -> Draw:
        """The draws, with a first axis over them."""
        ends = np.cumsum([self.common.size, self.values.size, self.log_likelihood.size])
        common, values, *rest = np.split(np.array(self.draws[:count]), ends, axis=1)
        return Draw(common, values.reshape(-1, *self.values.shape), *rest)

    def _evaluate(
        self,
        likelihood: LogLikelihood,
        values: np.ndarray,
        surrogate: np.ndarray,
        only: Subset = (),
    ) -> np.ndarray:
        found = likelihood(values, only)
        self.tried.append(np.column_stack([values, found, surrogate]))
        return found

    def _scout(self, moves: Moves, likelihood: LogLikelihood) -> None:
        """Chains vary the tied values too little, at first, for the surrogates to learn them."""
        assert moves.scouting is not None
        values = self.values.copy()
        values[:, moves.group.n_own :] += self.rng.normal(0, moves.scouting)
        self._evaluate(likelihood, values, self.log_likelihood)

    def _move_together(
        self, moves: Moves, likelihood: LogLikelihood, pin_all: bool = False
    ) -> np.ndarray:
        """NUTS on the surrogates, accepted or refused as a whole.

        One subject on a peak that its surrogate lacks would refuse every such move. So it is
        pinned, by a chance that depends on its shortfall and therefore enters the ratio.
        """

        def log_weight(shortfall: np.ndarray) -> float:
            to_move = log_chance_to_move(shortfall - caps)
            return float((shortfall + np.where(pinned, np.log(-np.expm1(to_move)), to_move)).sum())

        assert self.shortfall is not None
        caps = -np.inf if pin_all else moves.caps
        to_move = log_chance_to_move(self.shortfall - caps)
        pinned = to_move < -self.rng.exponential(size=len(to_move))
        common, values, surrogate, statistics, *_ = moves.trajectory(
            self.common, self.values, pinned, self.rng
        )
        # A sequence that reads the same backwards is reversible too.
        for _ in range(0 if pin_all else moves.repeats - 1):
            jumped = propose_subjects(moves.packed, common, values, _STEPS_BETWEEN, 1.0, self.rng)[
                0
            ]
            values = np.where(pinned[:, None], values, jumped)
            common, values, surrogate, statistics, *_ = moves.trajectory(
                common, values, pinned, self.rng
            )
        found = self._evaluate(likelihood, values, surrogate)
        ratio = log_weight(found - surrogate) - log_weight(self.shortfall)
        if accepted := ratio > -self.rng.exponential():
            self.common, self.values = common, values
            self.log_likelihood, self.shortfall = found, found - surrogate
        return np.append(statistics, [moves.step, float(accepted), float(pinned.sum())])

    def _move_subjects(
        self, moves: Moves, likelihood: LogLikelihood, turn: int, only: Subset = ()
    ) -> float:
        """Each subject is accepted or refused alone. Then the group follows them."""
        assert self.shortfall is not None
        steps, power = _PROPOSALS[turn % len(_PROPOSALS)]
        packed, rng = moves.packed, self.rng
        values, ratio, surrogate = propose_subjects(
            packed, self.common, self.values, steps, power, rng
        )
        found = self._evaluate(likelihood, values, surrogate, only)
        accepted = found - self.log_likelihood + ratio > -rng.exponential(size=len(found))
        self.values = np.where(accepted[:, None], values, self.values)
        self.log_likelihood = np.where(accepted, found, self.log_likelihood)
        self.shortfall = np.where(accepted, found - surrogate, self.shortfall)
        self.common = redraw_group(
            packed, moves.group.design, moves.is_tied, self.common, self.values, rng
        )
        return float(accepted.mean())
