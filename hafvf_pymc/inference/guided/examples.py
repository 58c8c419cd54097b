"""The points where each subject's likelihood was computed, for its surrogate to learn from."""

from dataclasses import dataclass

import numpy as np

from hafvf_pymc.inference.guided.surrogate import relevance

_AGEING = 0.35  # of a point's log-priority, each time the surrogates have learned from it


@dataclass
class Examples:
    """A weighted reservoir, which favours points that matter and were predicted badly."""

    points: np.ndarray  # (subject, point, column)
    found: np.ndarray  # (subject, point)
    priority: np.ndarray
    usual: np.ndarray  # (subject,): a log-likelihood that the chains seldom fall below
    capacity: int

    def add(self, tried: np.ndarray, rng: np.random.Generator) -> None:
        """From rows (pass, subject, field) of values, then the likelihood and its surrogate."""
        tried = tried.swapaxes(0, 1)
        found, surrogate = np.maximum(tried[..., -2], -1e12), np.maximum(tried[..., -1], -1e12)
        height = np.maximum(found, surrogate) - self.usual[:, None]
        weight = relevance(height) ** 0.5 * (0.3 + np.minimum(abs(found - surrogate), 3))
        priority = np.nan_to_num(np.log(weight + 1e-9), nan=-np.inf) + rng.gumbel(size=weight.shape)
        priority = np.hstack([self.priority, priority])
        kept = np.argsort(-priority, axis=1)[:, : self.capacity]
        subjects = np.arange(len(kept))[:, None]
        self.points = np.hstack([self.points, tried[..., :-2]])[subjects, kept]
        self.found = np.hstack([self.found, found])[subjects, kept]
        self.priority = priority[subjects, kept]

    def of(self, subject: int) -> tuple[np.ndarray, np.ndarray, float]:
        computed = ~np.isnan(self.found[subject])
        return self.points[subject, computed], self.found[subject, computed], self.usual[subject]

    def age(self) -> None:
        self.priority = self.priority - _AGEING
