"""One chain. Its draws are of the exact posterior, unless its moves are `lenient`.

It moves on a draft of the likelihood, if there is one. Each draw is then kept as many times, on
average, as the likelihood's ratio to the draft (Andral, Douc, Marival & Robert 2024).
"""

from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import numpy as np

from hafvf_pymc.inference.guided.jumps import plan_steps, propose_subjects, redraw_group
from hafvf_pymc.inference.guided.moves import Moves, log_chance_to_move
from hafvf_pymc.inference.guided.scouts import tail_scouts, tied_scout
from hafvf_pymc.inference.guided.shifts import Place
from hafvf_pymc.inference.guided.subjects import LogLikelihood, Subset
from hafvf_pymc.inference.guided.trajectory import STATISTICS

# A subject's proposals take turns: so many steps on the surrogate, raised to this power.
_PROPOSALS = ((100, 1.0), (40, 0.5), (1, 0.0), (80, 0.75), (10, 0.25))
_MEMORY = 50  # iterations, over which the share of jumps taken is averaged
_CLOSE_DRAFT, _USELESS_DRAFT = 0.03, 1.5  # errors, in nats
_STEPS_BETWEEN = 40  # of each subject on its surrogate: between trajectories, or from a hub
_SMOOTH_STEPS = 10  # at most, there and in a jump, where NUTS itself moves the subjects well

DRAW_STATISTICS = (*STATISTICS, "step_size", "accepted", "pinned", "subjects_accepted")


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
            self.iteration -= thin - 1  # they count once for each copy that is kept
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
            if far := moves.far_from((self.common, self.values), self.rng):
                self._shift(moves, likelihood, far, trust=0.0)  # the surrogates may not know it
        if moves.scouting is not None:
            values = tied_scout(moves, self.values, self.rng)
            self._evaluate(likelihood, values, self.log_likelihood)
            for values, surrogate in tail_scouts(moves, self.common, self.values, self.rng):
                self._evaluate(likelihood, values, surrogate)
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
            if not len(plans):
                return values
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
        steps = _SMOOTH_STEPS if moves.smooth else _STEPS_BETWEEN * min(moves.particles, 2)
        scales = moves.scales(pinned)
        # A sequence that reads the same backwards is reversible too. Leaps are not compiled.
        runs = [1] * moves.repeats if moves.leaps else [moves.repeats]
        for run, repeats in enumerate(runs):
            hub = walk(common, hub, plan_steps(steps, rng)) if run else hub
            place = moves.leap((common, hub), pinned, rng)
            common, hub, _, statistics, *_ = moves.trajectories(place, scales, repeats, steps, rng)
            common, hub = moves.leap((common, hub), pinned, rng)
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
        steps = min(steps, _SMOOTH_STEPS) if moves.smooth else steps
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
