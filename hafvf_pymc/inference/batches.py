"""Which tracks are scanned together. A scan pads every track to the longest."""

import math

import numpy as np

from hafvf_pymc.core.trials import Trials
from hafvf_pymc.simd.lanes import WIDTH

_STEP_COST = 0.5  # of the scan itself, in vectors of lanes


def batches(trials: Trials, subjects: np.ndarray) -> list[np.ndarray]:
    """These subjects' tracks: all together, or by octaves of length if that is less work."""
    tracks = np.flatnonzero(np.isin(trials.subject[trials.track_starts], subjects))
    lengths = np.bincount(trials.track)
    octaves = np.log2(lengths[tracks].max() / lengths[tracks]).astype(int)

    def work(split: list[np.ndarray]) -> float:
        return sum(lengths[it].max() * (math.ceil(len(it) / WIDTH) + _STEP_COST) for it in split)

    return min([tracks], [tracks[octaves == each] for each in np.unique(octaves)], key=work)
