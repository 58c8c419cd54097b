"""The course of a run, as a state that can be saved between any two pieces of work.

The chains explore. Then they run in rounds, and before each the surrogates learn from all that the
chains have tried. Before one round comes a search for missed peaks, of subjects and then of the
group. Within a round, a surrogate is mended if a chain is stranded where it is wrong. Once a round
mixes well enough it is lengthened. The result is its draws, and those of the rounds just before it
if they help. The moves of all those rounds leave the posterior invariant.
"""

import math
import operator
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple, Self

import numpy as np
from scipy import special

from hafvf_pymc.inference.guided.ascent import Summit, far_starts
from hafvf_pymc.inference.guided.chain import DRAW_STATISTICS, Chain, Draw
from hafvf_pymc.inference.guided.examples import Examples
from hafvf_pymc.inference.guided.exploration import Exploration
from hafvf_pymc.inference.guided.group import Group
from hafvf_pymc.inference.guided.landscape import Landscape
from hafvf_pymc.inference.guided.leaps import Leaps
from hafvf_pymc.inference.guided.moves import Moves
from hafvf_pymc.inference.guided.parts import join, part_shape
from hafvf_pymc.inference.guided.peaks import Peaks, disputed
from hafvf_pymc.inference.guided.pieces import Ascent, Climb, Lesson, Piece, Search, Stretch
from hafvf_pymc.inference.guided.shifts import Shifts
from hafvf_pymc.inference.guided.subjects import LogLikelihood
from hafvf_pymc.inference.guided.tuning import stranded, tune_moves, useful_lengthening
from hafvf_pymc.inference.guided.verdict import FEWEST_DRAWS, Verdict
from hafvf_pymc.inference.guided.walks import mend_walk, stuck, tune_walks
from hafvf_pymc.posterior.diagnostics import GROUP_ESS
from hafvf_pymc.posterior.summary import convergence

MOST_DRAWS = 2000
MOST_THINNING = 16
_FIRST_ROUNDS = (0.1, 0.15, 0.25, 0.5)  # shares of `tune`
_ROUND_OF_CLIMBS = 3  # they come before that round
_HARDER_CLIMBS = 4  # times the effort, where the chains dispute the highest peak
_ROUND_OF_SCREENS = 3  # from which on the surrogates are good enough to screen shifts
_MOST_TUNING = 20  # times `tune`
_EXAMPLES_PER_WEIGHT = 16
_MOST_LEAPFROGS = 400  # in one proposal, unless one trajectory takes more or it has particles
_PARTICLE_COST, _WALK_COST = 600, 60  # in leapfrogs; the walks are those between trajectories
_CHEAP_LEAPFROGS, _OFTEN_ACCEPTED = 50, 0.6  # so many cost little beside the rest of an iteration
_ERROR = 0.5  # nats: the sd of the surrogates' summed error, at which they stop learning
# A likelihood that is learned so soon has little hidden detail, and closer surrogates come cheap.
_ROUNDS_TO_BE_SMOOTH, _SMOOTH_ERROR, _SMOOTH_LEAPFROGS = 2, 0.2, 110
_BEST_VARIANCE, _MOST_PARTICLES, _SUBJECTS_PER_PARTICLE = 2.0, 3, 128
_STRETCH = 200  # iterations between two harvests of examples
_LATEST = 50  # iterations, by which a chain is found stranded; a stretch, if any subject is rough
_MOST_ROUNDS_KEPT = 4
# With more, the first surrogates' errors add up until NUTS is always refused. The chains would stay
# far from the posterior, and the surrogates would never get the examples that they need.
_MANY_SUBJECTS = 64
_LENIENT_REPEATS = 4  # trajectories cost little then, and lead sooner to where examples are needed
_LENIENT_SHARE = 0.6  # of their proposals, at best, would pass the test
_CAREFUL_ACCEPTS = (0.95, 0.99)

type Phase = Literal["exploring", "climbing", "ascending", "learning", "running", "mending", "done"]


class Target(NamedTuple):
    group: Group
    likelihood: LogLikelihood
    converged: Callable[[Draw], bool]  # has the last word, on draws (chain, draw, ...)


@dataclass
class Sampler:
    seed: int
    tune: int
    draws: int | None
    target_accept: float
    rngs: list[np.random.Generator]  # of each chain, then one for tuning
    phase: Phase = "exploring"
    explorations: list[Exploration | None] = field(default_factory=list)
    chains: list[Chain] = field(default_factory=list)
    peaks: list[Peaks] = field(default_factory=list)  # of each chain, while it climbs
    summits: list[Summit] = field(default_factory=list)  # during the ascents
    leaps: Leaps | None = None
    examples: Examples | None = None
    landmarks: np.ndarray | None = None
    weights: list[np.ndarray | None] = field(default_factory=list)
    untrained: list[int] = field(default_factory=list)
    moves: Moves | None = None
    round: int = 0
    tuned: int = 0  # iterations of the earlier rounds
    stop: int = 0  # the iteration of this round that the chains are heading for
    look: int = 0  # that at which it is judged next
    starts: list[int] = field(default_factory=lambda: [0])  # of rounds, in the chains' draws
    first: int = 0  # the one of those at which the result begins
    needed: float = math.nan  # the iterations from there on at which it should converge
    thin: int = 1
    mended: list[int] = field(default_factory=list)  # after how many iterations, each time
    final: bool = False  # whether this round is the last, come what may
    r_hat: float = math.nan
    repeats: int = 1
    particles: int = 1
    smooth: bool = False
    speeds: np.ndarray | None = None  # effective draws an iteration, without shifts
    seconds: float = 0.0
    cpu_seconds: float = 0.0
    resumptions: int = 0

    @classmethod
    def start(cls, seed: int, chains: int, tune: int, draws: int | None, accept: float) -> Self:
        rngs = np.random.default_rng(seed).spawn(chains + 1)
        return cls(seed, tune, draws, accept, rngs, explorations=[None] * chains)

    @property
    def is_tuning(self) -> bool:
        """Whether the present draws are sure to be dropped."""
        early = self.round < len(_FIRST_ROUNDS) or self.draws is not None
        return (early and not self.final) or (self.phase == "learning" and not self._carries_over)

    @property
    def refinements(self) -> int:
        """How often the moves changed within the result."""
        rounds = sum(start > self.first for start in self.starts)
        return rounds + sum(each > self.warm_up for each in self.mended)

    @property
    def _carries_over(self) -> bool:
        """Whether the rounds before this one may be part of the result."""
        return self.draws is None and self.round > len(_FIRST_ROUNDS)

    @property
    def has_draws(self) -> bool:
        return self.phase == "done" or (
            not self.is_tuning and all(len(chain.draws) > self.first for chain in self.chains)
        )

    @property
    def warm_up(self) -> int:
        """The iterations before the first draw of the result."""
        before = len(self.chains[0].draws) if self.phase == "learning" else self.starts[-1]
        return self.tuned - (before - self.first) * self.thin

    @property
    def iterations_done(self) -> int:
        return self.tuned + self._iteration

    @property
    def iterations_left(self) -> float:
        """A guess. Early rounds mix far worse than later ones, so theirs is held down."""
        if self.final and self.draws is not None:
            return self.look - self._iteration
        least = max((self.draws or FEWEST_DRAWS) - self.starts[-1], self.look) + max(
            self.tune - self.tuned, 0
        )
        lacking = self.needed - (self.starts[-1] - self.first) * self.thin
        return float(np.fmax(least, np.fmin(lacking, 3 * self.tuned))) - self._iteration

    @property
    def _iteration(self) -> int:
        in_round = self.phase in ("running", "mending")
        return min(chain.iteration for chain in self.chains) if in_round else 0

    def is_of(self, likelihood: LogLikelihood) -> bool:
        """Whether this likelihood is the one that it has run on. A user's class may be edited."""
        known = [(it.moving_on(likelihood)(it.values), it.log_likelihood) for it in self.chains]
        for each in filter(None, self.explorations):
            known.append((likelihood.draft(each.particles[0]), each.log_likelihood[0]))
        return all(np.allclose(now.sum(axis=1), before, 1e-6, 1e-3) for now, before in known)

    def pieces(self, group: Group) -> list[Piece]:
        """What is left of this phase. Neither their order nor their overlap affects the result."""
        if self.phase == "exploring":
            return [Search(i, group, it, self.rngs[i]) for i, it in enumerate(self.explorations)]
        if self.phase in ("learning", "mending"):
            assert self.examples is not None
            steps, held = min(5 + self.look // 80, 12), stuck(self._jumps_taken)
            error, examples = _SMOOTH_ERROR if self.smooth else _ERROR, self.examples
            return [
                Lesson(
                    i, group, self.weights[i], examples.of(i, i in held), error, steps, self.seed
                )
                for i in self.untrained
            ]
        bare = [replace(chain, draws=[], tried=[]) for chain in self.chains]
        if self.phase == "climbing":
            return [Climb(i, chain, self.peaks[i], group) for i, chain in enumerate(bare)]
        if self.phase == "ascending":
            assert self.leaps is not None
            return [
                Ascent(i, bare[i % len(bare)], summit, self.leaps, group)
                for i, summit in enumerate(self.summits)
                if summit.height is None
            ]
        assert self.moves is not None
        return [Stretch(i, chain, self.moves, self.stop, self.thin) for i, chain in enumerate(bare)]

    def take(self, piece: Piece) -> None:
        """Each time that a piece, or a copy of it, has advanced."""
        match piece:
            case Search(index):
                self.explorations[index], self.rngs[index] = piece.exploration, piece.rng
            case Lesson(index):
                self.weights[index] = piece.weights
                self.untrained.remove(index)
            case Ascent(index):
                self.summits[index] = piece.summit
            case Stretch(index, new) | Climb(index, new):
                if isinstance(piece, Climb):
                    self.peaks[index] = piece.peaks
                old = self.chains[index]
                draws, tried = old.draws + new.draws, old.tried + new.tried
                self.chains[index] = replace(new, draws=draws, tried=tried)
                new.draws, new.tried = [], []

    def next_phase(self, target: Target) -> None:
        """Once the pieces are done."""
        if all(chain.on_draft for chain in self.chains):  # it is good enough to tune on
            target = target._replace(likelihood=target.likelihood.draft)
        match self.phase:
            case "exploring":
                self._start_chains(target)
            case "climbing":
                self._end_climbs(target)
            case "ascending":
                self._end_ascents()
            case "learning":
                self._start_round(target)
            case "mending":
                self._tune_moves(target, self._later_draws)
                self.mended.append(self.iterations_done)
                self.phase = "running"
            case "running":
                self._harvest()
                if self.stop == self.look:
                    self._judge(target)
                    if self.round == _ROUND_OF_CLIMBS and target.group.n_own:
                        self.peaks = [Peaks(self.tune) for _ in self.chains]
                        self.phase = "climbing"
                    elif self.round == _ROUND_OF_CLIMBS:
                        self._start_ascents(target.group)
                elif size := len(target.group.centre):
                    common = np.array(
                        [[row[:size] for row in each.draws[self.first :]] for each in self.chains]
                    )
                    self.r_hat = convergence(common.transpose(2, 0, 1), "r_hat")["r_hat"].max()
                self.stop = min(self.stop + self._stretch, self.look)
                if self.phase == "running" and not self.final:
                    self._look_for_stranded(target)

    def history(self, start: int | None = None) -> Draw:
        """The draws (chain, draw, ...) from there on, or else those of the result."""
        end = min(len(chain.draws) for chain in self.chains)
        kept = slice(self.first if start is None else start, end)
        each = (chain.history(kept) for chain in self.chains)
        return Draw(*map(np.array, zip(*each, strict=True)))

    def _start_chains(self, target: Target) -> None:
        group, found = target.group, [each for each in self.explorations if each is not None]
        for exploration, rng in zip(found, self.rngs, strict=False):
            starts = [group.placed(particle) for particle in exploration.particles]
            chain = Chain(*starts[0], target.likelihood(starts[0][1]).sum(axis=1), rng)
            # In place of draws, for the first moves to be tuned on.
            chain.draws = [
                np.concatenate([common, values.ravel(), likelihood])
                for (common, _), values, likelihood in zip(
                    starts, exploration.particles, exploration.log_likelihood, strict=True
                )
            ]
            self.chains.append(chain)
        count, size = group.n_subjects, part_shape(group).size
        empty = np.empty((count, 0))
        points, parts = (
            np.empty((count, 0, n)) for n in (group.n_columns, len(group.part_columns))
        )
        self.examples = Examples(points, parts, empty, empty, _EXAMPLES_PER_WEIGHT * size)
        self.landmarks = np.concatenate([each.particles[::2] for each in found])
        self.weights, self.explorations = [None] * count, []
        self._start_learning(self.history())
        self.examples.add(np.concatenate([each.tried for each in found]), self.rngs[-1])

    def _end_climbs(self, target: Target) -> None:
        self._harvest()
        assert self.landmarks is not None
        found = np.concatenate([it.landmarks for it in self.peaks if it.landmarks is not None])
        found = np.where(np.isnan(found), np.resize(self.landmarks[::-1], found.shape), found)
        self.landmarks = np.concatenate([self.landmarks, found])
        landscapes = [Landscape(chain, target.group, target.likelihood) for chain in self.chains]
        if not self.peaks[0].only and (again := disputed(self.peaks, landscapes)):
            self.peaks = [Peaks(_HARDER_CLIMBS * self.tune, again) for _ in self.chains]
        else:
            self.peaks = []
            self._start_ascents(target.group)

    @property
    def _rng_of_leaps(self) -> np.random.Generator:
        """Apart from the others, so that a search that finds nothing changes no draw."""
        return np.random.default_rng(np.random.SeedSequence(self.seed, spawn_key=(0, self.round)))

    def _start_ascents(self, group: Group) -> None:
        common = self.history(self.starts[-1]).common
        starts = far_starts(group, np.median(common, axis=(0, 1)), self.tune, self._rng_of_leaps)
        self.leaps, self.summits = Leaps.between_chains(group, common), [*map(Summit, starts)]
        self.phase = "ascending"

    def _end_ascents(self) -> None:
        assert self.leaps is not None
        highest_first = sorted(self.summits, key=operator.attrgetter("height"), reverse=True)
        self.leaps = self.leaps.with_peaks(each.common for each in highest_first)
        self.phase, self.summits = "learning", []

    def _start_learning(self, history: Draw) -> None:
        assert self.examples is not None
        later = history.log_likelihood[:, history.log_likelihood.shape[1] // 3 :]
        self.examples.usual = np.quantile(np.maximum(later, -1e12), 0.1, axis=(0, 1))
        self.examples.age()
        self.phase, self.untrained = "learning", list(range(len(self.weights)))

    def _look_for_stranded(self, target: Target) -> None:
        assert self.moves is not None
        if self.round >= len(_FIRST_ROUNDS):
            latest = self.history(max(len(self.chains[0].draws) - _LATEST // self.thin, 0))
            self.untrained = stranded(self.moves, latest)
            self.phase = "mending" if self.untrained else "running"
            old, rng = self.moves.walks, self.rngs[-1]
            walks = [mend_walk(it, target.group, latest[:2], target.likelihood, rng) for it in old]
            self.moves.walks = walks
            if not self.untrained and any(map(operator.is_not, old, walks)):
                self.mended.append(self.iterations_done)

    @property
    def _stretch(self) -> int:
        return _LATEST if self.moves and self.moves.rough else _STRETCH

    @property
    def _later_draws(self) -> Draw:
        return Draw(*(np.concatenate(each[:, each.shape[1] // 4 :]) for each in self.history()))

    @property
    def _jumps_taken(self) -> np.ndarray:
        """A geometric mean, as some chains may be in a smooth part while the others are stuck."""
        if self.round < len(_FIRST_ROUNDS):
            return np.ones(len(self.weights))
        return np.exp(np.mean([np.log(it.jumps_taken + 1e-3) for it in self.chains], axis=0))

    @property
    def _has_many(self) -> bool:
        return len(self.weights) > _MANY_SUBJECTS

    def _tune_moves(self, target: Target, draws: Draw) -> Moves:
        assert self.landmarks is not None
        old = self.moves
        self.moves = tune_moves(
            target.group,
            np.array([join(target.group, each) for each in np.array(self.weights)]),
            draws,
            self.landmarks,
            stuck(self._jumps_taken),
            old.step if old else 0.25,
            self.target_accept,
            self.rngs[-1],
            particles=self.particles,
            many=self._has_many,
            tilted=self._has_many and self.round > 1,
        )
        self.moves.repeats, self.moves.leaps = self.repeats, self.leaps
        self.moves.smooth = self.smooth and not self.moves.rough
        if old:
            self.moves.shifts, self.moves.walks = old.shifts, old.walks
        for chain in self.chains:
            chain.shortfall = None
        return self.moves

    def _start_round(self, target: Target) -> None:
        assert self.landmarks is not None
        draws, rng = self._later_draws, self.rngs[-1]
        if self.leaps:
            leaps, own_rng = self.leaps.centred(draws.common), self._rng_of_leaps
            self.leaps = leaps.within_reach(target.group, draws[:3], target.likelihood, own_rng)
        moves = self._tune_moves(target, draws)
        moves.walks = tune_walks(
            target.group, draws[:2], self._jumps_taken, moves.walks, target.likelihood, rng
        )
        moves.lenient = self._has_many and self.round < len(_FIRST_ROUNDS)
        moves.shifts = None
        if self.speeds is not None and not moves.lenient:
            kind = {"screened": self.round >= _ROUND_OF_SCREENS, "many": self._has_many}
            moves.shifts = Shifts.tuned(
                target.group, draws[:3], self.speeds, target.likelihood, rng, **kind
            )
        for chain in self.chains:
            chain.iteration = 0
        self.starts.append(len(self.chains[0].draws))
        self._drop_draws(self.starts[-_MOST_ROUNDS_KEPT if self._carries_over else -1 :][0])
        if self.round < len(_FIRST_ROUNDS):
            if not (moves.smooth and self.round >= _ROUND_OF_CLIMBS):
                moves.scouting = 0.5 * self.landmarks[..., target.group.n_own :].std(axis=0)
            self.look = math.ceil(_FIRST_ROUNDS[self.round] * self.tune)
        elif self.final and self.draws is not None:
            self.look = self.draws * self.thin
        else:
            self._head_for(max(0.5 * self.tuned, 10 * self.thin))
        self.phase, self.stop = "running", min(self._stretch, self.look)

    def _harvest(self) -> None:
        tried = [row for chain in self.chains for row in chain.tried]
        if tried and self.examples is not None and not self.final:
            self.examples.add(np.array(tried), self.rngs[-1])
        for chain in self.chains:
            chain.tried = []

    def _judge(self, target: Target) -> None:
        verdicts = {start: Verdict.of(self.history(start)) for start in self.starts}
        self.first = min(verdicts, key=lambda i: (verdicts[i].diverges, verdicts[i].lacking))
        verdict, history = verdicts[self.first], self.history(self.starts[-1])
        self.r_hat, self.needed = verdict.r_hat, verdict.growth * verdict.count * self.thin
        lacking = verdict.lacking * self.thin
        careful = [each for each in _CAREFUL_ACCEPTS if each > self.target_accept]
        settled = self.round >= len(_FIRST_ROUNDS)
        if self.draws is not None:
            if self.final:
                self.phase = "done"
            else:
                self._tune_for_fixed_length(history, self.draws)
        elif settled and verdict.diverges and careful:
            self.target_accept = careful[0]
            self._tune_again(history)
            self.repeats = math.ceil(self.repeats / 2)  # each will take about twice the leapfrogs
        elif not settled or (lacking > self.tuned + self.look and not self.final):
            self._tune_again(history)
        elif self.look >= MOST_DRAWS * MOST_THINNING or (
            verdict.count >= FEWEST_DRAWS
            and verdict.growth < 1.5
            and target.converged(self.history())
        ):
            self.phase = "done"
        else:
            more = verdict.count * float(np.clip(verdict.growth - 1, 0.1, 0.3))
            self._head_for(self.look + self.thin * max(more, FEWEST_DRAWS - verdict.count))

    @property
    def _autocorrelation(self) -> float:
        return self.needed * len(self.chains) / (1.5 * GROUP_ESS)

    def _tune_for_fixed_length(self, history: Draw, draws: int) -> None:
        """Thin so that a draw is worth about a third of an independent one."""
        thin = int(np.clip(self._autocorrelation / 3, 1, MOST_THINNING))
        self._tune_again(history)
        if self.round >= len(_FIRST_ROUNDS) and (self.final or 2 * self.tuned >= draws * thin):
            self.final, self.thin = True, thin

    def _tune_again(self, history: Draw) -> None:
        means = dict(zip(DRAW_STATISTICS, history.statistics.mean(axis=(0, 1)), strict=True))
        assert self.moves is not None
        easy = bool(means["accepted"] > _OFTEN_ACCEPTED and self.particles == 1)
        early = self.round < _ROUNDS_TO_BE_SMOOTH and not self.moves.lenient
        self.smooth = easy and (self.smooth or early)
        if easy:
            self.speeds = None  # NUTS gets along the ridges, and more cheaply than shifts
        elif history.common.size:
            effective = convergence(history.common.transpose(2, 0, 1), "ess_bulk")["ess_bulk"]
            # Chains that never move still count for about one draw each.
            beyond = np.maximum(effective.fillna(0).to_numpy() / len(self.chains) - 1.2, 0.2)
            speeds = beyond / self.look
            gained = self.moves.shifts.gained if self.moves.shifts else 0
            self.speeds = np.maximum(speeds - gained, speeds / 4)
        if self.moves.lenient:
            self.repeats = _LENIENT_REPEATS
        if self.round >= len(_FIRST_ROUNDS) - 1:
            # The log of the ratio is about normal, with a variance that the particles divide.
            variance = (2 * special.ndtri(max(means["accepted"], 0.01) / 2)) ** 2 * self.particles
            most = max(_MOST_PARTICLES, len(self.weights) // _SUBJECTS_PER_PARTICLE)
            self.particles = int(np.clip(round(variance / _BEST_VARIANCE), 1, most))
            if self.particles > 1 and not self._has_many:  # small steps then cost next to nothing
                self.target_accept = max(self.target_accept, _CAREFUL_ACCEPTS[0])
            # If even accepted proposals are far from independent, they should go further. The more
            # it costs to judge one, the more that is worth.
            followed = _LENIENT_SHARE if self.moves.lenient else means["accepted"]
            wanted = self.repeats * self._autocorrelation * followed / 2
            wanted = min(wanted, self.repeats * self.thin * useful_lengthening(history))
            if means["accepted"] > _OFTEN_ACCEPTED:
                cheap = _SMOOTH_LEAPFROGS if self.smooth else _CHEAP_LEAPFROGS
                wanted = max(wanted, cheap / means["n_steps"])
            affordable = max(
                _MOST_LEAPFROGS / means["n_steps"],
                _PARTICLE_COST * (self.particles - 1) / (means["n_steps"] + _WALK_COST),
            )
            # A large study's chains later stick in the tails, which longer proposals do not cure.
            if self.moves.lenient or not self._has_many:
                self.repeats = max(round(min(wanted, affordable)), 1)
        self.round, self.tuned = self.round + 1, self.tuned + self.look
        self.final = self.round >= len(_FIRST_ROUNDS) and self.tuned >= _MOST_TUNING * self.tune
        self._start_learning(history)

    def _head_for(self, look: float) -> None:
        """Thin the draws if there would be too many by then."""
        look = min(look, MOST_DRAWS * MOST_THINNING)
        while self.starts[-1] + look / self.thin > MOST_DRAWS:
            if self.first or self.thin == MOST_THINNING:
                self._drop_draws(self.first or self.starts[-1])
                continue
            self.thin, self.starts = 2 * self.thin, [start // 2 for start in self.starts]
            for chain in self.chains:
                chain.draws = chain.draws[1::2]
        self.look = self.thin * int(look // self.thin)

    def _drop_draws(self, count: int) -> None:
        for chain in self.chains:
            chain.draws = chain.draws[count:]
        self.starts = [start - count for start in self.starts if start >= count]
        self.first = max(self.first - count, 0)
