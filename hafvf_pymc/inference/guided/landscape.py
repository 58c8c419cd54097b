"""Each subject's log-posterior, given a chain's common values, and ways to move about on it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hafvf_pymc.inference.guided.chain import Chain
from hafvf_pymc.inference.guided.group import Group
from hafvf_pymc.inference.guided.subjects import LogLikelihood, Subset

_FIRST_STEP, _SETTLED, _APART = 0.25, 0.02, 1.5  # in the group's sds
_WIDENED = 1.5  # the group, for starts drawn from it
_BEYOND, _AROUND = 1.3, 0.6  # for the others: times a subject's deviation, and the group's sd
_FAR = 4.0  # group's sds, for the starts of rivals
_RIVAL_CLIMBS, _RIVAL_PASSES = 6, 10
_VALLEY, _NEARLY_AS_HIGH = 3.0, 12.0  # nats
_WALK = 40  # steps for each column


@dataclass(frozen=True)
class Landscape:
    chain: Chain
    group: Group
    likelihood: LogLikelihood
    only: Subset = ()  # if given, the other subjects stay where they are

    @cached_property
    def means(self) -> np.ndarray:
        return self.group.means(self.chain.common)

    @cached_property
    def root(self) -> np.ndarray:
        """Of the covariance of a subject's own values."""
        return np.linalg.cholesky(np.linalg.inv(self.group.precision(self.chain.common)))

    @cached_property
    def sd(self) -> np.ndarray:
        return np.linalg.norm(self.root, axis=1)

    @cached_property
    def log_prior(self) -> Callable[[np.ndarray], np.ndarray]:
        return self.group.prior_of_subjects(self.chain.common)

    def height(self, values: np.ndarray) -> np.ndarray:
        found = self.likelihood(values, self.only).sum(axis=1)
        return np.maximum(found, -1e12) + self.log_prior(values)

    def starts(self, count: int, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The chain's values with these columns drawn anew, and first steps.

        Half are from a wider group. The rest lie around other subjects' values, since what
        explains one person in a task often explains another.
        """
        rng, (subjects, own) = self.chain.rng, (self.group.n_subjects, self.group.n_own)
        noise = rng.normal(size=(count, subjects, own)) @ self.root.T
        others = rng.choice((self.chain.values - self.means)[:, :own], (count, subjects))
        gaps = np.where(
            rng.random((count, subjects, 1)) < 0.5,
            _WIDENED * noise,
            _BEYOND * others + _AROUND * noise,
        )
        drawn = np.zeros(self.means.shape, bool)
        drawn[np.ix_(self.only or range(subjects), columns)] = True
        values = self.means + np.pad(gaps, [(0, 0), (0, 0), (0, drawn.shape[1] - own)])
        steps = rng.choice([-_FIRST_STEP, _FIRST_STEP], gaps.shape)
        return np.where(drawn, values, self.chain.values), steps

    def climb(
        self, values: np.ndarray, steps: np.ndarray, columns: np.ndarray, passes: int
    ) -> np.ndarray:
        """In place, one column at a time. A step that fails turns and halves. Returns heights."""
        height, sd = self.height(values), self.sd
        for _ in range(passes):
            for column in columns:
                tried = values.copy()
                tried[:, column] += steps[:, column] * sd[column]
                higher = (found := self.height(tried)) > height
                values[higher], height[higher] = tried[higher], found[higher]
                steps[:, column] *= np.where(higher, 2, -0.5)
            if abs(steps).max() < _SETTLED:
                break
        return height

    def rivals(self) -> tuple[np.ndarray, Subset]:
        """Other peaks in the response's columns, beyond a valley; and the subjects who have one.

        A fast response, say, may be a lapse or not. Such a peak can be low under the present group
        and still hold most of the mass, as the group widens to take it in.
        """
        rng, here, own = self.chain.rng, self.chain.values, self.group.n_own
        columns = np.setdiff1d(range(own), self.group.learner_columns)
        level = self.height(here)
        best, heights = here.copy(), level - _NEARLY_AS_HIGH
        for _ in range(_RIVAL_CLIMBS * bool(len(columns))):
            values = here.copy()
            values[:, columns] = rng.normal(self.means[:, columns], _FAR * self.sd[columns])
            steps = rng.choice([-1.0, 1.0], (len(here), own))
            height = self.climb(values, steps, columns, _RIVAL_PASSES)
            apart = self.height((values + here) / 2) < np.minimum(height, level) - _VALLEY
            higher = apart & (height > heights)
            best[higher], heights[higher] = values[higher], height[higher]
        return best, tuple(np.flatnonzero((best != here).any(axis=1)).tolist())

    def highest_apart(self, values: np.ndarray, heights: np.ndarray, count: int) -> np.ndarray:
        """Indices (rank, subject) of climbers. One near a higher one yields to all the rest."""
        standard, subjects = values[..., : len(self.root)] / self.sd, np.arange(values.shape[1])
        merit, picked = heights.copy(), []
        for _ in range(count):
            picked.append(merit.argmax(axis=0))
            merit -= 1e4 * (
                np.linalg.norm(standard - standard[picked[-1], subjects], axis=-1) < _APART
            )
            merit[picked[-1], subjects] = -np.inf
        return np.array(picked)

    def walk(self, values: np.ndarray) -> np.ndarray:
        """Metropolis steps that adapt to the peak's shape (Vihola 2012), and give the surrogates
        examples of it. Returns the places of the later half."""
        chain, own, height = self.chain, len(self.root), self.height(values)
        shape, places = np.tile(0.1 * self.root, (len(values), 1, 1)), []
        for _ in range(_WALK * own):
            noise, tried = chain.rng.normal(size=(len(values), own, 1)), values.copy()
            tried[:, :own] += (step := shape @ noise)[..., 0]
            parts = self.likelihood(tried, self.only)
            chain.tried.append(np.column_stack([tried, parts, chain.log_likelihood]))
            found = np.maximum(parts.sum(axis=1), -1e12) + self.log_prior(tried)
            taken = found - height > -chain.rng.exponential(size=len(values))
            values, height = np.where(taken[:, None], tried, values), np.where(taken, found, height)
            stretch = np.where(taken, 0.45, -0.15)[:, None, None] / (noise.mT @ noise)
            shape += stretch * step * noise.mT
            places.append(values)
        return np.array(places[len(places) // 2 :])
