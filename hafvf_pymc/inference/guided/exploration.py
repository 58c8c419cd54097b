"""A chain's first search of each subject's likelihood, by sequential Monte Carlo.

Particles start from the prior and take in the likelihood by degrees, so they cross cliffs and can
end in several modes. Every subject has all columns to itself here, and no group ties them.
"""

from dataclasses import dataclass, field
from typing import Self

import numpy as np

from hafvf_pymc.inference.guided.group import Group
from hafvf_pymc.inference.guided.subjects import LogLikelihood

_KEPT_SHARE = 0.5  # effective share of the particles after each rise in the likelihood's power
_WIDENED = 1.5  # real groups often differ more than their prior expects
_MOST_STAGES = 40
_FINAL_STAGES = 3  # at full power


@dataclass
class Exploration:
    particles: np.ndarray  # (particle, subject, column)
    log_likelihood: np.ndarray  # (particle, subject)
    power: np.ndarray  # (subject,)
    step: np.ndarray  # (subject,), of the random walk, in sds of the particles
    stage: int = 0
    stages_left: int = _FINAL_STAGES
    tried: list[np.ndarray] = field(
        default_factory=list
    )  # the latest, as `Examples.add` takes them

    @classmethod
    def start(
        cls, group: Group, likelihood: LogLikelihood, count: int, rng: np.random.Generator
    ) -> Self:
        shape = (count, group.n_subjects, group.n_columns)
        particles = rng.normal(group.means(group.centre), _WIDENED * group.marginal_sd(), shape)
        found = np.array([likelihood(each).sum(axis=1) for each in particles])
        step = np.full(group.n_subjects, 2 / np.sqrt(group.n_columns))
        return cls(particles, found, np.zeros(group.n_subjects), step)

    def advance(self, group: Group, likelihood: LogLikelihood, rng: np.random.Generator) -> None:
        self.stage += 1
        self._raise_power(rng)
        self.stages_left -= bool((self.power == 1).all())
        for independent in (True, False):
            self._move(group, likelihood, independent, rng)

    def _raise_power(self, rng: np.random.Generator) -> None:
        count, room = len(self.particles), 1 - self.power
        found = np.maximum(self.log_likelihood, -1e12)
        rises = room * 0.7 ** np.arange(40)[:, None, None]
        weights = np.exp(rises * (found - found.max(axis=0)))
        enough = weights.sum(axis=1) ** 2 >= _KEPT_SHARE * count * (weights**2).sum(axis=1)
        enough[-1] = True
        choice = enough.argmax(axis=0) * (self.stage < _MOST_STAGES)
        subjects = np.arange(len(room))
        self.power = np.where(choice, self.power + rises[choice, 0, subjects], 1.0)
        shares = np.cumsum(weights[choice, :, subjects], axis=1)
        marks = (np.arange(count) + rng.random()) / count * shares[:, -1:]
        kept = (shares[:, None] <= marks[..., None]).sum(axis=-1).T.clip(max=count - 1)
        self.particles = self.particles[kept, subjects]
        self.log_likelihood = self.log_likelihood[kept, subjects]

    def _move(
        self, group: Group, likelihood: LogLikelihood, independent: bool, rng: np.random.Generator
    ) -> None:
        now, mean, sd = self.particles, group.means(group.centre), _WIDENED * group.marginal_sd()
        middle = now.mean(axis=0)
        centred = (now - middle).swapaxes(0, 1)
        # With so few particles, a plain covariance would let some directions collapse.
        covariance = centred.mT @ centred / len(now) * (1 + 0.1 * np.eye(group.n_columns))
        root = np.linalg.cholesky(covariance + 1e-6 * np.eye(group.n_columns))
        noise = rng.normal(size=now.shape)
        jump = (root @ noise[..., None])[..., 0]
        if independent:
            new, standard = middle + jump, np.linalg.solve(root, centred.mT).transpose(2, 0, 1)
            ratio = 0.5 * (noise**2 - standard**2).sum(axis=-1)
        else:
            new, ratio = now + self.step[:, None] * jump, 0.0
        parts = np.array([likelihood(each) for each in new])
        found = parts.sum(axis=-1)
        self.tried = [*self.tried[-7 * len(new) :], *np.dstack([new, parts, found])]
        ratio += 0.5 * (((now - mean) / sd) ** 2 - ((new - mean) / sd) ** 2).sum(axis=-1)
        with np.errstate(invalid="ignore"):
            ratio += self.power * (found - self.log_likelihood)
        accepted = ratio > -rng.exponential(size=found.shape)
        self.particles = np.where(accepted[..., None], new, now)
        self.log_likelihood = np.where(accepted, found, self.log_likelihood)
        if not independent:
            self.step = self.step * np.exp(2 * (accepted.mean(axis=0) - 0.3))
