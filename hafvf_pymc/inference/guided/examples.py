"""The points where each subject's likelihood was computed, for its surrogate to learn from."""

from dataclasses import dataclass

import numpy as np

from hafvf_pymc.inference.guided.training import relevance

_AGEING = 0.35  # of a point's log-priority, each time the surrogates have learned from it
_NEAR = 3.0  # nats


@dataclass
class Examples:
    """A weighted reservoir, which favours points that matter and were predicted badly."""

    points: np.ndarray  # (subject, point, column)
    found: np.ndarray  # (subject, point, part)
    priority: np.ndarray  # (subject, point)
    usual: np.ndarray  # (subject,): a log-likelihood that the chains seldom fall below
    capacity: int

    def add(self, tried: np.ndarray, rng: np.random.Generator) -> None:
        """From rows (pass, subject, field) of values, the likelihood's parts, its surrogate."""
        points, results = np.split(tried.swapaxes(0, 1), [self.points.shape[-1]], axis=-1)
        parts, surrogate = np.maximum(results[..., :-1], -1e12), np.maximum(results[..., -1], -1e12)
        found = parts.sum(axis=-1)
        height = np.maximum(found, surrogate) - self.usual[:, None]
        weight = relevance(height) ** 0.5 * (0.3 + np.minimum(abs(found - surrogate), 3))
        priority = np.nan_to_num(np.log(weight + 1e-9), nan=-np.inf) + rng.gumbel(size=weight.shape)
        priority = np.hstack([self.priority, priority])
        kept = np.argsort(-priority, axis=1)[:, : self.capacity]
        subjects = np.arange(len(kept))[:, None]
        self.points = np.hstack([self.points, points])[subjects, kept]
        self.found = np.hstack([self.found, parts])[subjects, kept]
        self.priority = priority[subjects, kept]

    def of(self, subject: int, held: bool) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The points, each part's log-likelihood there, and each part's share of `usual`.

        The surrogate of a subject who is `held` serves only where the chains are, and the cliffs
        all around would spoil it there.
        """
        total = self.found[subject].sum(axis=1)
        lowest = min(self.usual[subject] - _NEAR, np.nanquantile(total, 0.9)) if held else -np.inf
        computed = total >= lowest
        found, usual = self.found[subject, computed], self.usual[subject]
        total = found.sum(axis=1)
        typical = found[total >= min(usual, np.quantile(total, 0.9))].mean(axis=0)
        shares = usual / len(typical) + (typical - typical.mean())
        return self.points[subject, computed], found, shares

    def age(self) -> None:
        self.priority = self.priority - _AGEING
