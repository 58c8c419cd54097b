"""How far some draws are from convergence."""

from dataclasses import dataclass

import numpy as np

from hafvf_pymc.inference.guided.chain import DRAW_STATISTICS, Draw
from hafvf_pymc.posterior.diagnostics import DIVERGENT_SHARE, GROUP_ESS, GROUP_RHAT
from hafvf_pymc.posterior.summary import convergence

FEWEST_DRAWS = 400
_SUBJECTS_ESS, _LOW_SHARE = 100, 0.01  # all but that share of the subjects' values need so much
_BATCHES = 8  # of each chain


@dataclass(frozen=True)
class Verdict:
    count: int  # of draws in each chain
    growth: float  # about how many times as long the chains must be to converge
    r_hat: float  # the group's worst
    diverges: bool

    @property
    def lacking(self) -> float:
        """About how many more draws each chain needs."""
        return max(self.growth * self.count, FEWEST_DRAWS) - self.count

    @classmethod
    def of(cls, history: Draw) -> "Verdict":
        chains, count = shape = history.common.shape[:2]
        common, values = (np.moveaxis(each.reshape(*shape, -1), -1, 0) for each in history[:2])
        alone = not len(common) or history.values.shape[2] == 1
        group = convergence(np.concatenate([common, values]) if alone else common)
        r_hat = float(group["r_hat"].max())
        factors = [
            1.5 * GROUP_ESS / group["ess_bulk"].min(),  # with less, R-hat is seldom low enough
            GROUP_ESS / group["ess_tail"].min(),
            0.7 * (r_hat - 1) / (GROUP_RHAT - 1),
            0 if alone else _SUBJECTS_ESS / _low_ess(values),
        ]
        growth = max((each for each in factors if each > 0), default=1.0)
        diverged = history.statistics[..., DRAW_STATISTICS.index("diverging")].sum()
        allowed = DIVERGENT_SHARE * chains * max(count, FEWEST_DRAWS)
        return cls(count, growth, r_hat, bool(diverged > allowed))


def _low_ess(values: np.ndarray) -> float:
    """A low quantile of the bulk ESS of draws (value, chain, draw).

    All of them would take as long as a round. So it is computed only for the values whose means
    over stretches of a chain vary most.
    """
    batches = np.array_split(values, min(_BATCHES, values.shape[-1]), axis=-1)
    between = np.var([each.mean(axis=-1) for each in batches], axis=(0, 2))
    slowest = np.argsort(-between / (values.var(axis=(1, 2)) + 1e-300))
    rank = int(_LOW_SHARE * len(values))
    found = convergence(values[slowest[: 4 * rank + 8]], "ess_bulk")["ess_bulk"]
    return float(np.sort(found)[rank])
