"""A chain's second search of each subject's likelihood, once the group is roughly known.

The first search resamples its particles, so a wide peak soon takes them all, even from a narrow one
that is far higher. Here each climb is on its own, and ends on whichever peak lies above its start.
"""

import math
from dataclasses import dataclass, field

import numpy as np

from hafvf_pymc.inference.guided.chain import Chain
from hafvf_pymc.inference.guided.exploration import LogLikelihood
from hafvf_pymc.inference.guided.group import Group

_PASSES, _SETTLED = 30, 0.02  # over the columns in one climb, unless all steps fall below this sd
_TRIAL_CLIMBS, _SAME_HEIGHT = 24, 2.0  # over all subjects, to see if any has two peaks; nats
_WALK, _LANDMARKS = 40, 12  # steps for each column around the best peak, and the points kept
_CLEARLY_HIGHER = 2.0  # nats for each column, which a peak's narrowness is unlikely to outweigh


@dataclass(frozen=True)
class _Landscape:
    """Each subject's log-posterior, given the chain's common values."""

    chain: Chain
    means: np.ndarray
    root: np.ndarray  # of the covariance of a subject's own values
    likelihood: LogLikelihood

    def log_prior(self, values: np.ndarray) -> np.ndarray:
        gaps = (values - self.means)[:, : len(self.root)]
        return -0.5 * (np.linalg.solve(self.root, gaps.T) ** 2).sum(axis=0)

    def height(self, values: np.ndarray) -> np.ndarray:
        return np.maximum(self.likelihood(values).sum(axis=1), -1e12) + self.log_prior(values)

    def climb(self) -> tuple[np.ndarray, np.ndarray]:
        """From a draw of the group, one column at a time. A step that fails turns and halves."""
        rng, own, values = self.chain.rng, len(self.root), self.means.copy()
        values[:, :own] += rng.normal(size=(len(values), own)) @ self.root.T
        height, sd = self.height(values), np.linalg.norm(self.root, axis=1)
        steps = rng.choice([-0.5, 0.5], (len(values), own))
        for _ in range(_PASSES):
            for column in range(own):
                tried = values.copy()
                tried[:, column] += steps[:, column] * sd[column]
                higher = (found := self.height(tried)) > height
                values[higher], height[higher] = tried[higher], found[higher]
                steps[:, column] *= np.where(higher, 2, -0.5)
            if abs(steps).max() < _SETTLED:
                break
        return values, height

    def walk(self, values: np.ndarray, height: np.ndarray) -> np.ndarray:
        """Metropolis steps that adapt to the peak's shape (Vihola 2012), and give the surrogates
        examples of it. Returns the places of the later half."""
        chain, own = self.chain, len(self.root)
        shape, places = np.tile(0.1 * self.root, (len(values), 1, 1)), []
        for _ in range(_WALK * own):
            noise, tried = chain.rng.normal(size=(len(values), own, 1)), values.copy()
            tried[:, :own] += (step := shape @ noise)[..., 0]
            parts = self.likelihood(tried)
            chain.tried.append(np.column_stack([tried, parts, chain.log_likelihood]))
            found = np.maximum(parts.sum(axis=1), -1e12) + self.log_prior(tried)
            taken = found - height > -chain.rng.exponential(size=len(values))
            values, height = np.where(taken[:, None], tried, values), np.where(taken, found, height)
            stretch = np.where(taken, 0.45, -0.15)[:, None, None] / (noise.mT @ noise)
            shape += stretch * step * noise.mT
            places.append(values)
        return np.array(places[len(places) // 2 :])


@dataclass
class Peaks:
    climbs_left: int
    ends: list[np.ndarray] = field(default_factory=list)  # of each climb: (subject, column)
    heights: list[np.ndarray] = field(default_factory=list)
    landmarks: np.ndarray | None = None  # (point, subject, column), once the search is over

    def advance(self, chain: Chain, group: Group, likelihood: LogLikelihood) -> None:
        root = np.linalg.cholesky(np.linalg.inv(group.precision(chain.common)))
        landscape = _Landscape(chain, group.means(chain.common), root, likelihood)
        enough = len(self.ends) == max(2, math.ceil(_TRIAL_CLIMBS / group.n_subjects))
        if enough and np.ptp(self.heights, axis=0).max() < _SAME_HEIGHT:
            self.landmarks = np.empty((0, *chain.values.shape))  # nobody shows a second peak
        elif self.climbs_left:
            values, height = landscape.climb()
            self.ends, self.heights = [*self.ends, values], [*self.heights, height]
            self.climbs_left -= 1
        else:
            best, everyone = np.argmax(self.heights, axis=0), np.arange(group.n_subjects)
            places = landscape.walk(np.array(self.ends)[best, everyone], np.max(self.heights, 0))
            self.landmarks = places[np.linspace(0, len(places) - 1, _LANDMARKS).astype(int)]
            # Then R-hat shows such a peak, even if no jump ever hits it.
            gain = landscape.height(places[-1]) - landscape.height(chain.values)
            moves = gain > _CLEARLY_HIGHER * max(group.n_own, 4)
            chain.values = np.where(moves[:, None], places[-1], chain.values)
            chain.log_likelihood = likelihood(chain.values).sum(axis=1)
