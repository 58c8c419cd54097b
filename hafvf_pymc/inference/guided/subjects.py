"""What the moves know of the likelihood: one term for each subject, and some need more care."""

import math
from typing import Protocol

import numpy as np

from hafvf_pymc.simd.lanes import WIDTH

type Subset = tuple[int, ...]


class LogLikelihood(Protocol):
    @property
    def draft(self) -> "LogLikelihood":
        """A faster one that is nearly the same, or else this one itself."""

    def __call__(self, values: np.ndarray, only: Subset = ()) -> np.ndarray:
        """Values (subject, column) → (subject, part). Subjects not in `only` may be NaN."""

    def of_subject(
        self, subject: int, candidates: np.ndarray, needed: np.ndarray | None = None
    ) -> np.ndarray:
        """Values (candidate, column) → (candidate,). A vector of them costs about as one.

        Those after the first that has more than it `needed` may be NaN.
        """


def worst_subjects(scores: np.ndarray, count: int) -> Subset:
    """In whole vectors, as part of one takes as long. At most about a third of all."""
    vectors = min(math.ceil(count / WIDTH), max(len(scores) // (3 * WIDTH), 1))
    return tuple(sorted(np.argsort(-scores)[: vectors * WIDTH].tolist()))
