"""Many Metropolis steps, for the few subjects whose cliffs no surrogate can follow.

The steps are taken where the subject's earlier draws lie flat. Some leap to near those draws. The
others are part of the difference between two of them (ter Braak & Vrugt 2008).
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from hafvf_pymc.inference.guided.group import Group
from hafvf_pymc.inference.guided.mixture import COMPONENTS, fit_mixture
from hafvf_pymc.inference.guided.sheet import Sheet
from hafvf_pymc.inference.guided.subjects import LogLikelihood
from hafvf_pymc.simd.lanes import WIDTH

_SELDOM, _HARDLY_EVER = 0.1, 0.03  # shares of a subject's jumps that move it
_STEPS_PER_JUMP, _MOST_STEPS = 3, 64  # for each jump that it takes to move once
_SIZES = (1.0, 0.6, 0.6, 0.3, 0.1, 0.03)
_JITTER = 0.003  # times a step's size, in the draws' sds, as they may all be the same
_LEAP_SHARE = 0.4
_RESPONSE_SHARE = 0.1  # of the steps; the response's columns have no cliffs
_PLACES, _MOST_FITTED = 400, 2000
_SURVEYS, _SURVEY_LENGTH = 6, 8  # the length is in iterations

type Density = Callable[[np.ndarray], np.ndarray]  # of values (candidate, column)


class _Steps(NamedTuple):
    """Each row is a point to leap to, or else a step that is as likely as its opposite."""

    rows: np.ndarray  # (step, column), in flat coordinates
    leaps: np.ndarray
    log_density: np.ndarray  # of leaping to each row


@dataclass(frozen=True)
class Walk:
    subject: int
    count: int  # of steps in an iteration
    columns: np.ndarray  # the learner's, which the sheet is about
    sheet: Sheet
    places: np.ndarray  # (draw, own column): earlier draws, with those columns flattened
    means: np.ndarray  # of the normals from which leaps are drawn
    roots: np.ndarray

    @classmethod
    def among(
        cls, draws: np.ndarray, group: Group, subject: int, count: int, rng: np.random.Generator
    ) -> Self:
        columns, places = (
            group.learner_columns,
            rng.permutation(draws)[:_MOST_FITTED, : group.n_own],
        )
        sheet = Sheet.through(places[:, columns], rng)
        places[:, columns] = sheet.flattened(places[:, columns])
        means, roots = fit_mixture(places[None, :, columns], rng)
        return cls(subject, count, columns, sheet, places[:_PLACES], means[0], roots[0])

    def run(
        self,
        values: np.ndarray,
        found: float,
        prior: Density,
        likelihood: Callable[[np.ndarray, np.ndarray], np.ndarray],
        rng: np.random.Generator,
    ) -> tuple[np.ndarray, float]:
        """From the subject's values and their log-likelihood, new ones.

        Most steps are refused. So the next few are tried at once, and those after the first that
        is accepted are tried again from there.
        """
        steps, done = self._steps(self.count + WIDTH, len(values), rng), 0
        while done < self.count:
            tried, ratio = self._try(values[None], steps, done, prior)
            needed = found - ratio - rng.exponential(size=WIDTH)
            new = likelihood(tried, needed)
            accepted = (new > needed)[: self.count - done]
            if accepted.any():
                first = int(accepted.argmax())
                values, found, done = tried[first], new[first], done + first + 1
            else:
                done += WIDTH
        return values, found

    def survey(
        self, values: np.ndarray, prior: Density, likelihood: Density, rng: np.random.Generator
    ) -> np.ndarray:
        """The places (time, walker, column) of a vector of walkers, who are no part of a chain."""
        count, found, places = _SURVEY_LENGTH * self.count, likelihood(values), []
        steps = self._steps(count * WIDTH, values.shape[1], rng)
        for done in range(count):
            tried, ratio = self._try(values, steps, done * WIDTH, prior)
            new = likelihood(tried)
            accepted = new - found + ratio > -rng.exponential(size=WIDTH)
            values, found = (
                np.where(accepted[:, None], tried, values),
                np.where(accepted, new, found),
            )
            places.append(values)
        return np.array(places[::-_SURVEY_LENGTH][::-1])

    def _try(
        self, values: np.ndarray, steps: _Steps, first: int, prior: Density
    ) -> tuple[np.ndarray, np.ndarray]:
        """Where a vector of steps lead, and what to add to each rise in log-likelihood."""
        rows, leaps, forth = (each[first : first + WIDTH] for each in steps)
        tried, flat = values + rows, self.sheet.flattened(values[:, self.columns])
        tried[:, self.columns] = self.sheet.bent(rows[:, self.columns] + ~leaps[:, None] * flat)
        return tried, prior(tried) - prior(values) + leaps * (self._log_density(flat) - forth)

    def _steps(self, count: int, width: int, rng: np.random.Generator) -> _Steps:
        (one, other), own = rng.choice(self.places, (2, count)), self.places.shape[1]
        rows = np.zeros((count, width))
        rows[:, :own] = one - other + _JITTER * rng.normal(size=one.shape)
        kinds, of_learner = rng.random(count), np.isin(range(width), self.columns)
        in_response = (kinds > 1 - _RESPONSE_SHARE) & (len(self.columns) < own)
        rows *= rng.choice(_SIZES, (count, 1)) * (of_learner ^ in_response[:, None])
        leaps = kinds < _LEAP_SHARE
        picked = rng.integers(COMPONENTS, size=leaps.sum())
        noise = rng.normal(size=(len(picked), len(self.columns), 1))
        rows[np.ix_(leaps, self.columns)] = (
            self.means[picked] + (self.roots[picked] @ noise)[..., 0]
        )
        return _Steps(rows, leaps, self._log_density(rows[:, self.columns]))

    def _log_density(self, flat: np.ndarray) -> np.ndarray:
        standard = np.linalg.solve(self.roots, (flat - self.means[:, None]).mT)
        volumes = np.log(self.roots.diagonal(axis1=1, axis2=2)).sum(axis=1, keepdims=True)
        return np.asarray(np.logaddexp.reduce(-0.5 * (standard**2).sum(axis=1) - volumes))


def tune_walks(
    group: Group,
    draws: tuple[np.ndarray, np.ndarray],
    taken: np.ndarray,
    likelihood: LogLikelihood,
    rng: np.random.Generator,
) -> list[Walk]:
    """From draws of the common and the subjects' values, and each one's share of jumps taken.

    Such a subject's draws are too few to show its sheet. So walkers go on from them, and the
    sheet is fitted again and again to where they have been.
    """
    walks, (common, values) = [], draws
    for subject in np.argsort(taken)[: min((taken < _SELDOM).sum(), WIDTH * group.n_own, WIDTH)]:
        count = math.ceil(min(_STEPS_PER_JUMP / taken[subject], _MOST_STEPS))
        of_subject = partial(likelihood.of_subject, subject)
        places, walkers = values[:, subject], rng.choice(values[:, subject], WIDTH)
        for _ in range(_SURVEYS):
            prior = group.prior_of_subjects(rng.choice(common), subject)
            walk = Walk.among(places, group, int(subject), count, rng)
            visited = walk.survey(walkers, prior, of_subject, rng)
            places, walkers = np.vstack([places[-_MOST_FITTED:], *visited]), visited[-1]
        walks.append(Walk.among(places, group, int(subject), count, rng))
    return walks


def stuck(taken: np.ndarray) -> np.ndarray:
    """The subjects whom only walks can move."""
    return np.intersect1d(np.argsort(taken)[:WIDTH], np.flatnonzero(taken < _HARDLY_EVER))
