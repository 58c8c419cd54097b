"""A search for peaks of the whole group, on the likelihood itself.

Quite other values may explain all subjects nearly as well. None can go there alone, as the group
holds it back, and NUTS will not lead them there while the surrogates lack examples of that place.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy import optimize

from hafvf_pymc.inference.guided.group import Group
from hafvf_pymc.inference.guided.leaps import Leaps
from hafvf_pymc.inference.guided.shifts import Place
from hafvf_pymc.inference.guided.subjects import LogLikelihood

_ASCENTS = 0.12  # times the effort
_FEW_SUBJECTS = 64  # with more, two peaks are seldom about as high, and each ascent is dear
_WIDENED = 1.5  # the prior, for starts drawn from it
_EVALUATIONS = 16  # of the slopes, in one ascent
_NUDGE = 0.01  # for finite differences; far above the draft's rounding
_WIDEST_UNIT = 0.5  # of the common values, which are otherwise measured in a known peak's sds
_STEEPEST = 300.0  # nats for each unit of a subject's value: more is a cliff, and no slope
_LOWEST = -1e6


@dataclass(frozen=True)
class Summit:
    common: np.ndarray
    height: float | None = None  # None while `common` is only where an ascent will start


def far_starts(
    group: Group, middle: np.ndarray, effort: int, rng: np.random.Generator
) -> np.ndarray:
    """Common values (start, common), with those drawn anew that the learner reads."""
    drawn = group.design[:, list(group.of_learner) or slice(None)].any(axis=(0, 1))
    count = math.ceil(_ASCENTS * effort * min(_FEW_SUBJECTS / group.n_subjects, 1)) * drawn.any()
    anew = rng.normal(group.centre, _WIDENED * group.width, (count, len(middle)))
    return np.where(drawn, anew, middle)


def ascend(group: Group, start: Place, likelihood: LogLikelihood, known: Leaps) -> Summit:
    """Of the group's means and all subjects at once, unless it comes to a known peak.

    The sds stay as they are, or they would shrink to 0. The subjects' likelihoods are independent,
    so one evaluation for each column gives all slopes.
    """
    free, own = group.is_location, group.n_own
    unit = np.minimum(known.sds[free], _WIDEST_UNIT)
    root, count = np.linalg.cholesky(np.linalg.inv(group.precision(start[0]))), free.sum()

    def place(x: np.ndarray) -> Place:
        common = start[0].copy()
        common[free] = unit * x[:count]
        values = group.means(common)
        values[:, :own] += x[count:].reshape(len(values), own) @ root.T
        return common, values

    def of_subjects(values: np.ndarray) -> np.ndarray:
        return np.maximum(likelihood(values).sum(axis=1), _LOWEST)

    def depth_and_slopes(x: np.ndarray) -> tuple[float, np.ndarray]:
        common, values = place(x)
        found = of_subjects(values)
        nudged = [of_subjects(values + _NUDGE * each) for each in np.eye(group.n_columns)]
        slopes = np.clip((nudged - found).T / _NUDGE, -_STEEPEST, _STEEPEST)
        by_common = np.tensordot(slopes, group.design, 2) - (common - group.centre) / group.width**2
        by_x = np.r_[unit * by_common[free], (slopes[:, :own] @ root).ravel() - x[count:]]
        return -found.sum() - group.log_prior(common, values), -by_x

    def stop_if_known(x: np.ndarray) -> None:
        if known.is_on_peak(place(x)[0]):
            raise StopIteration

    deviations = np.linalg.solve(root, (start[1] - group.means(start[0]))[:, :own].T).T
    result = optimize.minimize(
        depth_and_slopes,
        np.r_[start[0][free] / unit, deviations.ravel()],
        method="L-BFGS-B",
        jac=True,
        callback=stop_if_known,
        options={"maxfun": _EVALUATIONS},
    )
    return Summit(place(result.x)[0], -float(result.fun))
