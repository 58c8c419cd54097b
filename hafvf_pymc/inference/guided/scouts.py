"""Values at which a chain computes the likelihood in tuning, only for the surrogates to learn."""

from collections.abc import Iterator

import numpy as np

from hafvf_pymc.inference.guided.jumps import plan_steps, propose_subjects
from hafvf_pymc.inference.guided.moves import Moves

_TAIL_SCOUTS, _TAIL_STEPS = 2, 40  # in an iteration, and between two of them
_MORE_IF_LENIENT = 2  # of hundreds of subjects, some are always far out
_TAIL_POWER = 0.6  # of the posterior that they walk on
_TAIL_SHIFT = 0.25  # of the common values, in their priors' sds, on top of the posterior's


def tied_scout(moves: Moves, values: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Chains vary the tied values too little, at first, for the surrogates to learn them."""
    assert moves.scouting is not None
    values = values.copy()
    values[:, moves.group.n_own :] += rng.normal(0, moves.scouting)
    return values


def tail_scouts(
    moves: Moves, common: np.ndarray, values: np.ndarray, rng: np.random.Generator
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Values and their surrogates. A chain gives few examples of the tails, and would stick there
    later on if the surrogates were too low."""
    group = moves.group
    sds = np.hypot(moves.common_sds, _TAIL_SHIFT * group.width * ~group.is_spread)
    for _ in range(_TAIL_SCOUTS + _MORE_IF_LENIENT * moves.lenient):
        wider = rng.normal(common - 0.5 * np.log(_TAIL_POWER) * group.is_spread, sds)
        values, _, surrogate = propose_subjects(
            moves.packed, wider, values, plan_steps(_TAIL_STEPS, rng), _TAIL_POWER, rng
        )
        # An error in a tied value is the same for all subjects, so in a large study it adds up.
        yield tied_scout(moves, values, rng) if moves.lenient else values, surrogate
