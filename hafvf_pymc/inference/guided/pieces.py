"""The pieces of a sampler's work. Each holds all that it needs, so it can be done anywhere.

`advance` does a little of it, and says whether more is left.
"""

import math
from dataclasses import dataclass

import numpy as np

from hafvf_pymc.inference.guided.ascent import Summit, ascend
from hafvf_pymc.inference.guided.chain import Chain
from hafvf_pymc.inference.guided.exploration import Exploration
from hafvf_pymc.inference.guided.group import Group
from hafvf_pymc.inference.guided.leaps import Leaps
from hafvf_pymc.inference.guided.moves import Moves
from hafvf_pymc.inference.guided.parts import part_shape
from hafvf_pymc.inference.guided.peaks import Peaks
from hafvf_pymc.inference.guided.subjects import LogLikelihood
from hafvf_pymc.inference.guided.training import train

_EXPLORERS = 32


@dataclass
class Search:
    """One chain's exploration."""

    index: int
    group: Group
    exploration: Exploration | None
    rng: np.random.Generator

    def advance(self, likelihood: LogLikelihood) -> bool:
        if self.exploration is None:
            self.exploration = Exploration.start(self.group, likelihood.draft, _EXPLORERS, self.rng)
        elif self.exploration.stages_left:
            self.exploration.advance(self.group, likelihood.draft, self.rng)
        return self.exploration.stages_left > 0


@dataclass
class Lesson:
    """One subject's surrogates learn from its examples."""

    index: int
    group: Group
    weights: np.ndarray | None  # (part, weight)
    examples: tuple[np.ndarray, np.ndarray, np.ndarray]
    error: float  # the sd that the sum of all subjects' errors should come down to
    steps: int
    seed: int

    def advance(self, _: LogLikelihood) -> bool:
        (points, found, usual), parts = self.examples, self.group.part_columns
        rng = np.random.default_rng([self.seed, self.index])
        trained = [
            train(
                part_shape(self.group),
                None if self.weights is None else self.weights[part],
                points.take(columns, axis=1),
                found[:, part],
                usual[part],
                goal=self.error / math.sqrt(max(self.group.n_subjects, 10) * len(parts)),
                rng=rng,
                steps=self.steps,
            )
            for part, columns in enumerate(parts)
        ]
        self.weights = np.array(trained)
        return False


@dataclass
class Stretch:
    """One chain's iterations up to `stop`. The chain holds only the draws that are new."""

    index: int
    chain: Chain
    moves: Moves
    stop: int
    thin: int

    def advance(self, likelihood: LogLikelihood) -> bool:
        if self.chain.iteration < self.stop:
            self.chain.advance(self.moves, likelihood, self.thin)
        return self.chain.iteration < self.stop


@dataclass
class Climb:
    """One chain's search for peaks that it has missed. The chain holds none of its draws."""

    index: int
    chain: Chain
    peaks: Peaks
    group: Group

    def advance(self, likelihood: LogLikelihood) -> bool:
        if self.peaks.landmarks is None:
            self.peaks.advance(self.chain, self.group, self.chain.moving_on(likelihood))
        return self.peaks.landmarks is None


@dataclass
class Ascent:
    """One search for a peak of the whole group. The subjects set out as they deviate in a chain."""

    index: int
    chain: Chain
    summit: Summit
    known: Leaps
    group: Group

    def advance(self, likelihood: LogLikelihood) -> bool:
        chain, common = self.chain, self.summit.common
        start = common, chain.values + self.group.design @ (common - chain.common)
        self.summit = ascend(self.group, start, chain.moving_on(likelihood), self.known)
        return False


type Piece = Search | Lesson | Stretch | Climb | Ascent
