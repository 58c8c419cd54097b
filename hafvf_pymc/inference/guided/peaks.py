"""A chain's second search of each subject's likelihood, once the group is roughly known.

The first search resamples its particles, so a wide peak soon takes them all, even from a narrow one
that is far higher. Here each climber is on its own, and makes for whichever peak lies above its
start. Few starts lie below a narrow peak, so many climb a little, and only the highest go on.
"""

import math
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from hafvf_pymc.inference.guided.chain import Chain
from hafvf_pymc.inference.guided.group import Group
from hafvf_pymc.inference.guided.landscape import Landscape
from hafvf_pymc.inference.guided.subjects import LogLikelihood, Subset, worst_subjects


class _Heat(NamedTuple):
    climbers: float  # times the effort
    passes: int  # over the columns
    learner_only: bool  # the response's peaks are few, and `Landscape.rivals` finds them


_TRIAL = _Heat(0, 30, False)  # to see if any subject has two peaks
HEATS = (
    _TRIAL,
    _Heat(0.4, 3, True),
    _Heat(0.1, 5, True),
    _Heat(0.03, 6, False),
    _Heat(0.01, 14, False),
)
_TRIAL_CLIMBS = 24  # over all subjects
_SAME_HEIGHT, _DISPUTED = 2.0, 3.0  # nats
_LANDMARKS = 12
_CLEARLY_HIGHER = 2.0  # nats for each column, which a peak's narrowness is unlikely to outweigh


@dataclass
class Peaks:
    effort: int
    only: Subset = ()
    heat: int = 0
    values: np.ndarray | None = None  # (climber, subject, column)
    steps: np.ndarray | None = None  # (climber, subject, own column), in the group's sds
    heights: list[np.ndarray] = field(default_factory=list)  # of those who have run in this heat
    landmarks: np.ndarray | None = None  # (point, subject, column), once the search is over

    @property
    def highest(self) -> np.ndarray:
        assert self.values is not None
        return self.values[np.argmax(self.heights, axis=0), np.arange(self.values.shape[1])]

    def advance(self, chain: Chain, group: Group, likelihood: LogLikelihood) -> None:
        landscape = Landscape(chain, group, likelihood, self.only)
        heat, own, runner = HEATS[self.heat], np.arange(group.n_own), len(self.heights)
        if self.values is None or self.steps is None:
            count = max(2, math.ceil(_TRIAL_CLIMBS / group.n_subjects))
            self.values, self.steps = landscape.starts(count, own)
        elif runner < len(self.values):
            columns = group.learner_columns if heat.learner_only else own
            climber = self.values[runner], self.steps[runner]
            self.heights = [*self.heights, landscape.climb(*climber, columns, heat.passes)]
        elif heat is _TRIAL and not self.only and np.ptp(self.heights, axis=0).max() < _SAME_HEIGHT:
            self.landmarks = _rival_marks(landscape)
        elif heat is HEATS[-1]:
            marks = _survey(landscape, self.highest)
            self.landmarks = marks if self.only else np.vstack([marks, _rival_marks(landscape)])
        else:
            self._next_heat(landscape, (self.values, self.steps))

    def _next_heat(self, landscape: Landscape, climbers: tuple[np.ndarray, np.ndarray]) -> None:
        count = math.ceil(HEATS[self.heat + 1].climbers * self.effort)
        if HEATS[self.heat] is _TRIAL:
            new = landscape.starts(count, landscape.group.learner_columns)
            self.values, self.steps = map(np.vstack, zip(climbers, new, strict=True))
        else:
            kept = landscape.highest_apart(climbers[0], np.array(self.heights), count)[..., None]
            self.values, self.steps = (np.take_along_axis(each, kept, 0) for each in climbers)
        self.heat, self.heights = self.heat + 1, []


def _survey(landscape: Landscape, peaks: np.ndarray) -> np.ndarray:
    """Landmarks around them, which are NaN for the subjects who stay where they are."""
    chain, places = landscape.chain, landscape.walk(peaks)
    # Then R-hat shows such a peak, even if no jump ever hits it.
    gain = landscape.height(places[-1]) - landscape.height(chain.values)
    moves = gain > _CLEARLY_HIGHER * max(landscape.group.n_own, 4)
    chain.values = np.where(moves[:, None], places[-1], chain.values)
    chain.log_likelihood = landscape.likelihood(chain.values).sum(axis=1)
    marks = places[np.linspace(0, len(places) - 1, _LANDMARKS).astype(int)]
    return np.where(np.isnan(gain)[:, None], np.nan, marks)


def _rival_marks(landscape: Landscape) -> np.ndarray:
    peaks, subjects = landscape.rivals()
    if not subjects:
        return np.empty((0, *peaks.shape))
    return _survey(replace(landscape, only=subjects), peaks)[::2]


def disputed(searches: list[Peaks], landscapes: list[Landscape]) -> Subset:
    """If one chain missed a peak that another found, there are more to find. Then these are the
    subjects in whom most was missed. Each chain judges, as their groups still differ."""
    missed = []
    for search, landscape in zip(searches, landscapes, strict=True):
        is_own = np.arange(landscape.group.n_columns) < landscape.group.n_own
        peaks = (np.where(is_own, each.highest, landscape.means) for each in searches)
        highest = np.max([landscape.height(each) for each in peaks], axis=0)
        missed.append(highest - landscape.height(search.highest))
    most = np.max(missed, axis=0)
    count = int((most > _SAME_HEIGHT).sum())
    return worst_subjects(most, count) if most.max() > _DISPUTED else ()
