"""One chain. Its draws are of the exact posterior, unless its moves are `lenient`.

It moves on a draft of the likelihood, if there is one. Each draw is then kept as many times, on
average, as the likelihood's ratio to the draft (Andral, Douc, Marival & Robert 2024).
"""

from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from hafvf_pymc.inference.guided.group import Group
from hafvf_pymc.inference.guided.jumps import plan_steps, propose_subjects, redraw_group
from hafvf_pymc.inference.guided.packing import Packed, pack
from hafvf_pymc.inference.guided.shifts import Place, Shifts
from hafvf_pymc.inference.guided.subjects import LogLikelihood, Subset
from hafvf_pymc.inference.guided.tilt import Tilt, add_tilt, no_tilt
from hafvf_pymc.inference.guided.trajectory import MOST_DOUBLINGS, STATISTICS, transition
from hafvf_pymc.inference.guided.walks import Walk
from hafvf_pymc.simd.lanes import WIDTH

# A subject's proposals take turns: so many steps on the surrogate, raised to this power.
_PROPOSALS = ((100, 1.0), (40, 0.5), (1, 0.0), (80, 0.75), (10, 0.25))
_ROUGH_TURNS = 3
_MEMORY = 50  # iterations, over which the share of jumps taken is averaged
_CLOSE_DRAFT, _USELESS_DRAFT = 0.03, 1.5  # errors, in nats
_STEPS_BETWEEN = 40  # of each subject on its surrogate: between trajectories, or from a hub
_SHARPNESS = 3.0  # of the chance of being pinned, as the surrogate's shortfall passes its cap
_RELUCTANCE = 3.0  # nats of cap for each e-fold of stiffness

type Scales = tuple[np.ndarray, np.ndarray]  # of NUTS: the mobilities, and the common's stretch

DRAW_STATISTICS = (*STATISTICS, "step_size", "accepted", "pinned", "subjects_accepted")


@dataclass
class Moves:
    """All that tuning has learned. The chains share it, and never each other's places."""

    group: Group
    weights: np.ndarray  # (subject, weight) of the surrogates
    normal: tuple[np.ndarray, np.ndarray]
    mixture: tuple[np.ndarray, np.ndarray]
    caps: np.ndarray  # a subject whose surrogate falls short by more is pinned during NUTS
    mobilities: np.ndarray  # the sizes of their steps; one at 0 moves only between trajectories
    curvature: np.ndarray  # of the log-density in the common values, with nobody pinned
    pinned_curvature: np.ndarray  # (subject, common, common): what pinning adds to that
    step: float
    rough: tuple[int, ...] = ()  # subjects who get more turns
    tilt: Tilt = field(default_factory=no_tilt)
    repeats: int = 1  # NUTS trajectories in one proposal
    particles: int = 1  # of each subject, by which a proposal is judged
    shifts: Shifts | None = None
    walks: list[Walk] = field(default_factory=list)
    scouting: np.ndarray | None = None  # (subject, tied column): sds of examples around a chain
    lenient: bool = False  # follow NUTS even if it is refused, which is inexact and only for tuning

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

    def scales(self, pinned: np.ndarray) -> Scales:
        curvature = self.curvature + self.pinned_curvature[pinned & (self.mobilities > 0)].sum(0)
        return self.mobilities * ~pinned, np.linalg.inv(np.linalg.cholesky(curvature).T)

    def trajectory(
        self, common: np.ndarray, values: np.ndarray, scales: Scales, rng: np.random.Generator
    ) -> tuple[np.ndarray, ...]:
        step = self.step * (0.8 + 0.4 * rng.random())
        return transition(self.packed, common, values, *scales, step, MOST_DOUBLINGS, rng)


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
    jumps_taken: np.ndarray | float = 0.5  # of each subject, lately
    iteration: int = 0  # of this round
    on_draft: bool = True
    checked: float = 0.125  # the share of draws at which the draft is compared with the likelihood
    waiting: list[np.ndarray] = field(default_factory=list)  # copies of the last draw, to be kept
    draws: list[np.ndarray] = field(default_factory=list)  # each a flattened `Draw`
    tried: list[np.ndarray] = field(default_factory=list)  # as `Examples.add` takes them

    def advance(self, moves: Moves, likelihood: LogLikelihood, thin: int) -> None:
        if not self.waiting:
            statistics = self._iterate(moves, self.moving_on(likelihood))
            if (self.iteration + 1) % thin:
                self.iteration += 1
                return
            self.iteration -= thin - 1
            copies = self._copies(likelihood)
            parts = (self.common, self.values.ravel(), self.log_likelihood, statistics)
            self.waiting = [np.concatenate(parts)] * copies
        if self.waiting:
            draw, *self.waiting = self.waiting
            self.draws.append(draw)
            self.iteration += thin

    def moving_on(self, likelihood: LogLikelihood) -> LogLikelihood:
        return likelihood.draft if self.on_draft else likelihood

    def _copies(self, likelihood: LogLikelihood) -> int:
        """How often to keep the present draw, which is nearly always once.

        While the draft is close, most draws go unchecked and the others make up for them. That
        takes an error below the share checked, so well before then the chain checks them all.
        """
        if self.moving_on(likelihood) is likelihood or self.rng.random() > self.checked:
            return 1
        exact = likelihood(self.values).sum(axis=1)
        differs = exact != self.log_likelihood  # both may be −∞
        error = (exact[differs] - self.log_likelihood[differs]).sum()
        if not abs(error) < _USELESS_DRAFT:
            self.on_draft, self.log_likelihood, self.shortfall = False, exact, None
            return 0
        if abs(error) > _CLOSE_DRAFT:
            self.checked = 1.0
        return int(1 + np.expm1(error) / self.checked + self.rng.random())

    def _iterate(self, moves: Moves, likelihood: LogLikelihood) -> np.ndarray:
        """Each move leaves this likelihood's posterior invariant. Returns `DRAW_STATISTICS`."""
        if self.shortfall is None:
            self._find_shortfall(moves)
        with np.errstate(invalid="ignore", divide="ignore"):
            statistics = self._move_together(moves, likelihood)
            taken = self._move_subjects(moves, likelihood, self.iteration)
            self.jumps_taken = self.jumps_taken + (1.0 * taken - self.jumps_taken) / _MEMORY
            for turn in range(moves.rough_turns):
                self._move_subjects(moves, likelihood, self.iteration + turn + 1, moves.rough)
            if moves.walks:
                self._walk(moves, likelihood)
            if shifts := moves.shifts:
                due = np.floor(shifts.rates + self.rng.random(len(shifts.rates))).astype(int)
                for line in self.rng.permutation(np.repeat(np.arange(len(due)), due)):
                    place = shifts.propose(line, (self.common, self.values), self.rng)
                    self._shift(moves, likelihood, place, shifts.trust)
        if moves.scouting is not None:
            self._scout(moves, likelihood)
        return np.append(statistics, taken.mean())

    def history(self, kept: slice) -> Draw:
        """The draws, with a first axis over them."""
        ends = np.cumsum([self.common.size, self.values.size, self.log_likelihood.size])
        common, values, *rest = np.split(np.array(self.draws[kept]), ends, axis=1)
        return Draw(common, values.reshape(-1, *self.values.shape), *rest)

    def _find_shortfall(self, moves: Moves) -> None:
        self.shortfall = self.log_likelihood - moves.surrogate(self.common, self.values, self.rng)

    def _evaluate(
        self,
        likelihood: LogLikelihood,
        values: np.ndarray,
        surrogate: np.ndarray,
        only: Subset = (),
    ) -> np.ndarray:
        found = likelihood(values, only)
        self.tried.append(np.column_stack([values, found, surrogate]))
        return found.sum(axis=1)

    def _walk(self, moves: Moves, likelihood: LogLikelihood) -> None:
        values, found = self.values.copy(), self.log_likelihood.copy()
        for walk in moves.walks:
            i = walk.subject
            prior = moves.group.prior_of_subjects(self.common, i)
            of_subject = partial(likelihood.of_subject, i)
            values[i], found[i] = walk.run(values[i], found[i], prior, of_subject, self.rng)
        self.values, self.log_likelihood = values, found
        self._find_shortfall(moves)

    def _scout(self, moves: Moves, likelihood: LogLikelihood) -> None:
        """Chains vary the tied values too little, at first, for the surrogates to learn them."""
        assert moves.scouting is not None
        values = self.values.copy()
        values[:, moves.group.n_own :] += self.rng.normal(0, moves.scouting)
        self._evaluate(likelihood, values, self.log_likelihood)

    def _shift(self, moves: Moves, likelihood: LogLikelihood, place: Place, trust: float) -> None:
        """Delayed acceptance (Christen & Fox 2005): the surrogates refuse some at no cost."""
        assert self.shortfall is not None
        (common, values), log_prior = place, moves.group.log_prior
        surrogate = moves.surrogate(common, values, self.rng)
        ratio = log_prior(common, values) - log_prior(self.common, self.values)
        expected = trust * (ratio + (surrogate - self.log_likelihood + self.shortfall).sum())
        if expected < -self.rng.exponential():
            return
        found = self._evaluate(likelihood, values, surrogate)
        if ratio + (found - self.log_likelihood).sum() - expected > -self.rng.exponential():
            self.common, self.values = common, values
            self.log_likelihood, self.shortfall = found, found - surrogate

    def _move_together(self, moves: Moves, likelihood: LogLikelihood) -> np.ndarray:
        """NUTS on the surrogates, accepted or refused as a whole.

        One subject on a peak that its surrogate lacks would refuse every such move. So it is
        pinned, by a chance that depends on its shortfall and therefore enters the ratio.

        Each other subject's error enters too. To average those out, NUTS can move a hub for each
        subject, which is judged by several particles that each walk away from it on the surrogate.
        """
        assert self.shortfall is not None
        rng, (count, _) = self.rng, self.values.shape
        caps = moves.caps_at(self.common)
        pinned = log_chance_to_move(self.shortfall - caps) < -rng.exponential(size=count)
        # One plan for all particles makes them exchangeable.
        plans = plan_steps(_STEPS_BETWEEN * (moves.particles // 2), rng)

        def walk(common: np.ndarray, values: np.ndarray, plans: np.ndarray) -> np.ndarray:
            walked = propose_subjects(moves.packed, common, values, plans, 1.0, rng)[0]
            return np.where(pinned[:, None], values, walked)

        def particle(common: np.ndarray, hub: np.ndarray) -> np.ndarray:
            values = walk(common, hub, plans)
            surrogate = moves.surrogate(common, values, rng)
            found = self._evaluate(likelihood, values, surrogate)
            return np.column_stack([values, found, found - surrogate])

        def log_weights(particles: np.ndarray, caps: np.ndarray) -> np.ndarray:
            to_move = log_chance_to_move(particles[..., -1] - caps)
            return particles[..., -1] + np.where(pinned, np.log(-np.expm1(to_move)), to_move)

        common, hub = self.common, walk(self.common, self.values, plans)
        present = np.column_stack([self.values, self.log_likelihood, self.shortfall])
        kept = np.array([present, *(particle(common, hub) for _ in range(moves.particles - 1))])
        steps, scales = _STEPS_BETWEEN * min(moves.particles, 2), moves.scales(pinned)
        # A sequence that reads the same backwards is reversible too.
        for repeat in range(moves.repeats):
            hub = walk(common, hub, plan_steps(steps, rng)) if repeat else hub
            common, hub, _, statistics, *_ = moves.trajectory(common, hub, scales, rng)
        new = np.array([particle(common, hub) for _ in range(moves.particles)])
        weights, new_weights = log_weights(kept, caps), log_weights(new, moves.caps_at(common))
        before, after = (np.logaddexp.reduce(each).sum() for each in (weights, new_weights))
        tilted = moves.tilt_at(common) - moves.tilt_at(self.common)
        accepted = after - before - tilted > -rng.exponential()
        if accepted or (moves.lenient and np.isfinite(after)):
            self.common, kept, weights = common, new, new_weights
        picks = (weights + rng.gumbel(size=kept.shape[:2])).argmax(axis=0)
        picked = kept[picks, np.arange(count)]
        self.values = picked[:, :-2].copy()
        self.log_likelihood, self.shortfall = picked[:, -2], picked[:, -1]
        return np.append(statistics, [moves.step, float(accepted), float(pinned.sum())])

    def _move_subjects(
        self, moves: Moves, likelihood: LogLikelihood, turn: int, only: Subset = ()
    ) -> np.ndarray:
        """Each subject is accepted or refused alone. Then the group follows. Returns who moved."""
        assert self.shortfall is not None
        steps, power = _PROPOSALS[turn % len(_PROPOSALS)]
        packed, rng = moves.packed, self.rng
        values, ratio, surrogate = propose_subjects(
            packed, self.common, self.values, plan_steps(steps, rng), power, rng
        )
        found = self._evaluate(likelihood, values, surrogate, only)
        accepted = found - self.log_likelihood + ratio > -rng.exponential(size=len(found))
        moved = accepted & (values != self.values).any(axis=1)
        self.values = np.where(accepted[:, None], values, self.values)
        self.log_likelihood = np.where(accepted, found, self.log_likelihood)
        self.shortfall = np.where(accepted, found - surrogate, self.shortfall)
        self.common = redraw_group(
            packed, moves.group.design, moves.group.is_tied, self.common, self.values, rng
        )
        return np.asarray(moved)
