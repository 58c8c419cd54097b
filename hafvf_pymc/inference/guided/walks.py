"""Many Metropolis steps, for the few subjects whose cliffs no surrogate can follow.

The steps are taken on the sheets where the subject's earlier draws lie. Some leap to anywhere on
any of them. The others stay on one that is near.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from hafvf_pymc.inference.guided.atlas import Atlas
from hafvf_pymc.inference.guided.group import Group
from hafvf_pymc.inference.guided.subjects import LogLikelihood
from hafvf_pymc.simd.lanes import WIDTH

_SELDOM, _HARDLY_EVER = 0.1, 0.03  # shares of a subject's jumps that move it
_STEPS_PER_JUMP, _MOST_STEPS = 3, 64  # for each jump that it takes to move once
_SIZES = (1.2, 0.8, 0.8, 0.4, 0.15, 0.04)
_JITTER = 0.004  # as the draws may all be the same
_LEAP_SHARE = 0.5
_RESPONSE_SHARE = 0.1  # of the steps; the response's columns have no cliffs
_PLACES = 2000
_FIRST_SURVEYS, _LATER_SURVEYS, _SURVEY_LENGTH = 6, 3, 8  # the length is in iterations
_OUTSKIRTS = 0.03  # the share of the places from which half of the walkers start anew
_CRAWLING = 0.25  # of the distance that the fastest chain covers from draw to draw

type Density = Callable[[np.ndarray], np.ndarray]  # of values (candidate, column)


class _Steps(NamedTuple):
    """Each row is a point to leap to, or else a step that is as likely as its opposite."""

    rows: np.ndarray  # (step, column), in a sheet's coordinates
    leaps: np.ndarray
    luck: np.ndarray  # (step, sheet): Gumbel noise, by which one is picked


@dataclass(frozen=True)
class Walk:
    subject: int
    count: int  # of steps in an iteration
    columns: np.ndarray  # the learner's, which the sheets are about
    places: np.ndarray  # (draw, column): where the subject has been
    n_own: int
    atlas: Atlas

    @classmethod
    def among(
        cls, draws: np.ndarray, group: Group, subject: int, count: int, rng: np.random.Generator
    ) -> Self:
        columns, places = group.learner_columns, rng.permutation(draws)[:_PLACES]
        points = places[:, columns]
        if len(np.unique(points, axis=0)) < 4 * len(columns):
            points = rng.normal(points, _JITTER)
        return cls(subject, count, columns, places, group.n_own, Atlas.of(points, rng))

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
        steps, done = self._steps(np.ones(self.count + WIDTH, bool), rng), 0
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
        self,
        values: np.ndarray,
        may_leap: np.ndarray,
        prior: Density,
        likelihood: Density,
        rng: np.random.Generator,
    ) -> np.ndarray:
        """The places (time, walker, column) of a vector of walkers, who are no part of a chain."""
        count, found, places = _SURVEY_LENGTH * self.count, likelihood(values), []
        steps = self._steps(np.tile(may_leap, count), rng)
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

    def outskirts(self) -> np.ndarray:
        """The places that leaps are least likely to reach, and so to leave."""
        order = np.argsort(self.atlas.log_density(self.places[:, self.columns]))
        return self.places[order[: math.ceil(_OUTSKIRTS * len(order))]]

    def crawlers(self, latest: np.ndarray) -> np.ndarray:
        """Which chains hardly move, from the subject's draws (chain, draw, column)."""
        sd = self.places[:, self.columns].std(axis=0) + _JITTER
        moved = np.linalg.norm(np.diff(latest[..., self.columns], axis=1) / sd, axis=-1)
        speeds = np.median(moved, axis=1)
        return np.asarray(speeds < _CRAWLING * speeds.max())

    def _try(
        self, values: np.ndarray, steps: _Steps, first: int, prior: Density
    ) -> tuple[np.ndarray, np.ndarray]:
        """Where a vector of steps lead, and what to add to each rise in log-likelihood.

        A step picks its sheet by that sheet's part of the density at the present values.
        """
        rows, leaps, luck = (each[first : first + WIDTH] for each in steps)
        lanes, atlas = np.arange(WIDTH), self.atlas
        flat, before = atlas.locate(values[:, self.columns])
        sheet = (np.where(leaps[:, None], atlas.log_shares, before.T) + luck).argmax(axis=1)
        start = sheet, lanes % len(values)
        tried, end = values + rows, rows[:, self.columns] + ~leaps[:, None] * flat[start]
        tried[:, self.columns] = atlas.sheets.take(sheet).bent(end[:, None])[:, 0]
        after = atlas.locate(tried[:, self.columns])[1]
        ratio = np.logaddexp.reduce(before) - np.logaddexp.reduce(after)
        ratio += ~leaps * (after[sheet, lanes] - before[start])
        return tried, prior(tried) - prior(values) + ratio

    def _steps(self, may_leap: np.ndarray, rng: np.random.Generator) -> _Steps:
        count = len(may_leap)
        one, other = rng.choice(self.places, (2, count))
        rows = one - other + _JITTER * rng.normal(size=one.shape)
        rows[:, self.n_own :] = 0
        rows[:, self.columns] = self.atlas.flat_draws(count, rng)
        kinds, of_learner = rng.random(count), np.isin(range(one.shape[1]), self.columns)
        in_response = (kinds > 1 - _RESPONSE_SHARE) & (len(self.columns) < self.n_own)
        leaps = may_leap & (kinds < _LEAP_SHARE)
        sizes = np.where(leaps, 1.0, rng.choice(_SIZES, count))
        rows *= sizes[:, None] * (of_learner ^ in_response[:, None])
        return _Steps(rows, leaps, rng.gumbel(size=(count, len(self.atlas.log_shares))))


def tune_walks(
    group: Group,
    draws: tuple[np.ndarray, np.ndarray],
    taken: np.ndarray,
    earlier: list[Walk],
    likelihood: LogLikelihood,
    rng: np.random.Generator,
) -> list[Walk]:
    """From draws of the common and the subjects' values, and each one's share of jumps taken."""
    walks, (common, values) = [], draws
    for subject in np.argsort(taken)[: min((taken < _SELDOM).sum(), WIDTH * group.n_own, WIDTH)]:
        count = math.ceil(min(_STEPS_PER_JUMP / taken[subject], _MOST_STEPS))
        known = [each.places for each in earlier if each.subject == subject]
        walk = Walk.among(np.vstack([values[:, subject], *known]), group, int(subject), count, rng)
        surveys = _LATER_SURVEYS if known else _FIRST_SURVEYS
        starts = rng.choice(common, surveys), rng.choice(values[:, subject], WIDTH)
        walks.append(_surveyed(walk, group, *starts, likelihood, rng, mending=False))
    return walks


def mend_walk(
    walk: Walk,
    group: Group,
    latest: tuple[np.ndarray, np.ndarray],
    likelihood: LogLikelihood,
    rng: np.random.Generator,
) -> Walk:
    """From the chains' latest draws. One that crawls is on a sheet that the walk lacks."""
    common, values = latest[0], latest[1][:, :, walk.subject]
    if values.shape[1] < 2 or not (crawling := walk.crawlers(values)).any():
        return walk
    common, values = np.concatenate(common[crawling]), np.concatenate(values[crawling])
    walk = replace(walk, places=np.vstack([walk.places, values]))
    starts = rng.choice(common, _LATER_SURVEYS), rng.choice(values, WIDTH)
    return _surveyed(walk, group, *starts, likelihood, rng, mending=True)


def _surveyed(
    walk: Walk,
    group: Group,
    commons: np.ndarray,
    walkers: np.ndarray,
    likelihood: LogLikelihood,
    rng: np.random.Generator,
    *,
    mending: bool,
) -> Walk:
    """A subject's draws are too few to show its sheets. So walkers go on from them, and the sheets
    are fitted again and again to where they have been.

    Those on new ground do not leap. They would leave it unmapped, and no chain could come back.
    """
    of_subject = partial(likelihood.of_subject, walk.subject)
    may_leap = np.arange(WIDTH) < (0 if mending else WIDTH // 2)
    for common in commons:
        prior = group.prior_of_subjects(common, walk.subject)
        visited = walk.survey(walkers, may_leap, prior, of_subject, rng)
        walk = Walk.among(np.vstack([walk.places, *visited]), group, walk.subject, walk.count, rng)
        walkers = visited[-1]
        if not mending:
            walkers[~may_leap] = rng.choice(walk.outskirts(), (~may_leap).sum())
    return walk


def stuck(taken: np.ndarray) -> np.ndarray:
    """The subjects whom only walks can move."""
    return np.intersect1d(np.argsort(taken)[:WIDTH], np.flatnonzero(taken < _HARDLY_EVER))
