"""Many Metropolis steps, for the few subjects whose cliffs no surrogate can follow.

A step is part of the difference between two of the subject's earlier draws (ter Braak & Vrugt
2008), so it runs along the ridges. Few are accepted, but one subject's likelihood costs little.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from hafvf_pymc.inference.guided.exploration import LogLikelihood, Subset
from hafvf_pymc.inference.guided.group import Group
from hafvf_pymc.inference.guided.parts import joined_shape
from hafvf_pymc.inference.guided.surrogate import predict
from hafvf_pymc.simd.lanes import WIDTH

_SELDOM = 0.1  # share of a subject's jumps that move it
_TRIED_PER_JUMP, _MOST_TRIED = 3, 256  # steps, for each jump that it takes to move once
_SIZES = (1.0, 0.6, 0.6, 0.3, 0.1)
_JITTER = 0.003  # on the link scale, as the earlier draws may all be the same
_LEARNER_SHARE = 0.9  # of the steps; the others are in the response's columns, which have no cliffs
_HOPELESS, _LEAST_HOPEFUL = 8.0, 0.1  # a change of the surrogate, in nats; a share of the steps
_PLACES = 400


@dataclass
class Walks:
    group: Group
    subjects: Subset
    weights: np.ndarray  # of their surrogates
    places: np.ndarray  # (draw, one of those subjects, column)
    count: int = _PLACES  # of steps in an iteration

    @classmethod
    def tuned(
        cls,
        group: Group,
        weights: np.ndarray,
        values: np.ndarray,
        jumps_taken: np.ndarray,
        rng: np.random.Generator,
    ) -> Self | None:
        """From draws of all subjects' values, and the shares (chain, subject) of jumps taken."""
        # A geometric mean, as some chains may be in a smooth part while the others are stuck.
        taken = np.exp(np.log(jumps_taken + 1e-3).mean(axis=0))
        worst = np.argsort(taken)[:WIDTH]
        who = sorted(worst[taken[worst] < _SELDOM].tolist())
        if not (who and group.n_own):
            return None
        walks = cls(group, tuple(who), weights[who], rng.choice(values[:, who], _PLACES))
        hopeful = walks._hopeful(walks.places, walks._steps(rng)).any(axis=1).mean()
        tried = min(_TRIED_PER_JUMP / taken.min(), _MOST_TRIED)
        walks.count = math.ceil(tried / max(hopeful, _LEAST_HOPEFUL))
        return walks

    def run(
        self,
        common: np.ndarray,
        values: np.ndarray,
        log_likelihood: np.ndarray,
        likelihood: LogLikelihood,
        rng: np.random.Generator,
    ) -> tuple[np.ndarray, np.ndarray]:
        """All subjects' new values, and their log-likelihoods."""
        who, own, steps = np.array(self.subjects), self.group.n_own, self._steps(rng)
        means, precision = self.group.means(common)[who], self.group.precision(common)
        values, log_likelihood = values.copy(), log_likelihood.copy()

        def height(values: np.ndarray, found: np.ndarray) -> np.ndarray:
            gaps = (values[who] - means)[:, :own]
            return np.asarray(found[who] - 0.5 * (gaps @ precision * gaps).sum(axis=1))

        now, hopeful = height(values, log_likelihood), self._hopeful(values[None, who], steps)
        while len(ahead := np.flatnonzero(hopeful.any(axis=1))):
            tried, first = values.copy(), ahead[0]
            tried[who] += steps[first]
            found = likelihood(tried, self.subjects).sum(axis=1)
            higher = height(tried, found) - now > -rng.exponential(size=len(who))
            moved, steps, hopeful = (
                who[higher & hopeful[first]],
                steps[first + 1 :],
                hopeful[first + 1 :],
            )
            if len(moved):
                values[moved], log_likelihood[moved] = tried[moved], found[moved]
                now, hopeful = (
                    height(values, log_likelihood),
                    self._hopeful(values[None, who], steps),
                )
        return values, log_likelihood

    def _steps(self, rng: np.random.Generator) -> np.ndarray:
        """(step, subject, column). Each is as likely as its opposite."""
        one, other = rng.choice(self.places, (2, self.count))
        steps = rng.choice(_SIZES, (self.count, 1, 1)) * (one - other)
        steps += _JITTER * rng.normal(size=steps.shape)
        columns = np.arange(self.group.n_columns)
        of_learner = np.isin(columns, self.group.learner_columns)
        of_response = ~of_learner & (columns < self.group.n_own)
        in_response = (rng.random((self.count, 1, 1)) > _LEARNER_SHARE) & of_response.any()
        return np.asarray(steps * np.where(in_response, of_response, of_learner))

    def _hopeful(self, starts: np.ndarray, steps: np.ndarray) -> np.ndarray:
        """(step, subject). The others are refused unseen: uphill too, so that it is reversible."""
        shape = joined_shape(self.group)
        changes = [
            predict(shape, weights, starts[:, i] + steps[:, i])[0]
            - predict(shape, weights, starts[:, i])[0]
            for i, weights in enumerate(self.weights)
        ]
        return np.asarray(abs(np.transpose(changes)) < _HOPELESS)
