"""The log-chance of a softmax choice with lapses, for a vector of observations at a time."""

import math
from typing import Any

from hafvf_pymc.simd.cells import Cells
from hafvf_pymc.simd.driver import Kernel
from hafvf_pymc.simd.lanes import compiled, spread, where
from hafvf_pymc.simd.special import exp, log

_UNDERFLOW = -700.0  # where `exp` stops falling


@compiled
def _log_chance(
    numbers: Any, logits: Cells, offered: Cells, rest: Cells, out: Cells, _: Cells
) -> bool:
    choice, lapse, top = rest[0], rest[1], spread(-math.inf)
    for k in range(numbers[0]):
        top = where(offered[k] * (logits[k] > top), logits[k], top)
    total = count = own = is_offered = spread(0.0)
    for k in range(numbers[0]):
        gap = where(offered[k], logits[k] - top, -math.inf)
        weight, chosen = where(gap < _UNDERFLOW, 0.0, exp(gap)), abs(choice - float(k)) < 0.5
        total, count = total + weight, count + offered[k]
        own, is_offered = own + chosen * weight, is_offered + chosen * offered[k]
    chance = (1.0 - lapse) * own / total + lapse * is_offered / count
    out[0] = where(chance > 0.0, log(chance), where(chance > -1.0, -math.inf, math.nan))
    return True


SOFTMAX = Kernel("softmax", _log_chance, no_gradient="Use Softmax.logp for a gradient.")
