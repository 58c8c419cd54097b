"""The Hierarchical Adaptive Forgetting Variational Filter (Moens & Zénon 2019)."""

import math
from collections.abc import Callable, Collection, Iterable, Mapping
from copy import copy
from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import Any, Literal

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from hafvf_pymc._util.arguments import check_choice
from hafvf_pymc.core.parameters import Parameter
from hafvf_pymc.core.trials import Trials
from hafvf_pymc.errors import InputError
from hafvf_pymc.learners.base import Learner, Replay, Tensors, Verdict
from hafvf_pymc.learners.hafvf import standalone
from hafvf_pymc.learners.hafvf.diagnosis import distance_from_fixed_point, sweeps_finding
from hafvf_pymc.learners.hafvf.kernel import layout
from hafvf_pymc.learners.hafvf.kernel.step import CONVERGED_STEP
from hafvf_pymc.learners.hafvf.parameters import PHI0_MODE, PHI0_WEIGHT, PSI0, C, W
from hafvf_pymc.learners.hafvf.steps import FilterSteps
from hafvf_pymc.learners.prior_beliefs import ALPHA0, BETA0, KAPPA0, MU0


@dataclass(frozen=True, kw_only=True)
class HAFVF(FilterSteps):
    """A Bayesian learner that infers how much to forget. docs/model.md has the equations.

    Parameters
    ----------
    unobserved : {"delayed", "frozen", "optimistic", "pessimistic", "mixed"}
        What happens to an option whose outcome was not seen.
    stability : {"shared", "per_option"}
        Whether all options share one belief about stability, or each has its own.
    levels : {3, 2, 1}
        3 is the full filter. 2 holds the weight of level 2 at a constant `c`, and 1 holds the
        weight of level 1 at a constant `w`.
    sweeps : int or None
        Message-passing steps per trial. None runs to the fixed point, as in the paper, which is
        slower and which only the default sampler can fit.

    Examples
    --------
    >>> table = hv.Model(trials, hv.HAFVF(unobserved="frozen", levels=2)).prior_table()
    >>> table.index[:7].tolist()
    ['mu0', 'kappa0', 'alpha0', 'beta0', 'phi0_mode', 'phi0_weight', 'c']
    """

    citation = "the Hierarchical Adaptive Forgetting Variational Filter (Moens & Zénon 2019)"
    references = (
        "Moens & Zénon (2019). Learning and forgetting using reinforced Bayesian change detection. "
        "PLoS Computational Biology 15(4), e1006713.",
    )

    unobserved: Literal["frozen", "delayed", "optimistic", "pessimistic", "mixed"] = "delayed"
    stability: Literal["shared", "per_option"] = "shared"
    levels: int = 3
    sweeps: int | None = 6

    def __post_init__(self) -> None:
        check_choice("scheme for unobserved options", self.unobserved, layout.SCHEMES)
        check_choice("stability", self.stability, ("shared", "per_option"))
        check_choice("number of levels", self.levels, (1, 2, 3))
        if self.sweeps is not None and not (
            isinstance(self.sweeps, Integral) and 1 <= self.sweeps <= 1000
        ):
            raise InputError(f"sweeps is {self.sweeps!r}. Give 1 to 1000 sweeps, or None.")

    def filter(
        self, outcomes: ArrayLike, *, reset: ArrayLike | None = None, **parameters: Any
    ) -> xr.Dataset:
        """Run the filter on one sequence, in the outcomes' own units.

        Parameters
        ----------
        outcomes : array-like
            (trials,) or (trials, options), NaN where unseen.
        reset : array-like, optional
            (trials,), true on each trial that starts again from the initial state.
        **parameters
            `mu0`, `kappa0`, `alpha0`, `beta0`, the pair `phi0`, and the pair `psi0`, which is
            (5, 1) unless given. Two levels take `c` in place of `psi0`; one level takes `w` in
            place of both pairs.

        Returns
        -------
        xarray.Dataset
            Over (trial, option); docs/model.md lists its variables.

        Examples
        --------
        With no forgetting, the value is a running mean that counts `mu0` as one outcome:

        >>> prior = {"mu0": 0, "kappa0": 1, "alpha0": 2, "beta0": 1}
        >>> run = hv.HAFVF(levels=1).filter([4, 2, 6], w=1, **prior)
        >>> run["mu"].to_numpy().ravel().round(2).tolist()
        [2.0, 2.0, 3.0]
        """
        return standalone.run_filter(self, outcomes, reset, parameters)

    def scan(self, outcomes: Any, *, reset: Any = None, **parameters: Any) -> Tensors:
        """The filter as a differentiable `pytensor.scan`, for a PyMC model of your own.

        Takes what `filter` takes, or a batch: outcomes (subjects, trials, options), `reset`
        (subjects, trials), and each parameter a scalar or a vector over subjects. Pad short
        sequences at the end with NaN. Returns the variables of `filter` as tensors shaped like
        the outcomes; `value` and `uncertainty` are what a decision on that trial reads.

        Examples
        --------
        >>> import pymc as pm
        >>> prior = {"mu0": 0, "alpha0": 2, "beta0": 1, "phi0": (9, 2)}
        >>> with pm.Model():
        ...     run = hv.HAFVF().scan([4, 2, 6], kappa0=pm.LogNormal("kappa0"), **prior)
        ...     reports = pm.Normal("reports", run["mu"].ravel(), observed=[3, 2, 5])
        """
        return standalone.build_scan(self, outcomes, reset, parameters)

    def parameters(self, reads: Collection[str]) -> list[Parameter]:
        shape, scale = ALPHA0, BETA0
        if self.guesses or set(reads) != {"mean"}:
            shape = replace(shape, domain=(1 + 1e-9, math.inf))
        if self.levels == 1 and set(reads) == {"mean"}:
            shape, scale = (replace(each, pooling="unused") for each in (shape, scale))
        upper = {1: [W], 2: [PHI0_MODE, PHI0_WEIGHT, C], 3: [PHI0_MODE, PHI0_WEIGHT, *PSI0]}
        return [MU0, KAPPA0, shape, scale, *upper[self.levels]]

    def beliefs_of_seen(self, state: Tensors, p: Tensors) -> Tensors:
        """What was just seen has not waned, and the waning is the costly part of a read-out."""
        learner = self
        if self.unobserved == "delayed":
            learner = copy(self)
            object.__setattr__(learner, "unobserved", "frozen")
        return learner.beliefs(state, p)

    def doubts(self, trials: Trials) -> Iterable[str]:
        yield from super().doubts(trials)
        both = trials.outcomes[~np.isnan(trials.outcomes).all(axis=1)]
        mirrored = both.shape[1] == 2 and len(both) > 20 and np.ptp(both.sum(axis=1)) == 0
        if mirrored and self.stability == "shared" and self.levels > 1:
            yield (
                "The two options' outcomes mirror each other, so their shared belief about "
                "stability counts each surprise twice. Give HAFVF(stability='per_option')."
            )

    def check_differentiable(self) -> None:
        if self.sweeps is None and self.levels > 1:
            raise InputError(CONVERGED_STEP.no_gradient)

    def diagnose(self, replay: Callable[[Learner], Replay]) -> Verdict:
        if self.levels == 1 or self.sweeps is None:
            return [], {}
        gap = distance_from_fixed_point(self, replace(self, sweeps=None), replay)
        return list(sweeps_finding(gap)), gap

    def expand_priors(self, priors: Mapping[str, Any]) -> dict[str, Any]:
        """`phi0` and `psi0` stand for both of their parameters; a pair of numbers fixes them."""
        expanded = dict(priors)
        pairs = {"phi0": ("phi0_mode", "phi0_weight"), "psi0": ("psi0_1", "psi0_2")}
        for pair, names in pairs.items():
            if pair not in expanded:
                continue
            given = expanded.pop(pair)
            if isinstance(given, Real) or any(name in expanded for name in names):
                raise InputError(f"Give {pair} as a pair, or give {' and '.join(names)} instead.")
            values = [given, given]
            if isinstance(given, list | tuple | np.ndarray):
                values = [each.tolist() for each in standalone.positive_pair(pair, given)]
                if pair == "phi0":
                    values = _mode_and_weight(*values)
            expanded |= dict(zip(names, values, strict=True))
        return expanded

    def prepare(self, p: Tensors) -> Tensors:
        if self.levels == 1:
            return self.pack(p)
        mode, weight = p["phi0_mode"], p["phi0_weight"]
        return self.pack(p | {"phi0_1": 1 + mode * weight, "phi0_2": 1 + (1 - mode) * weight})


def _mode_and_weight(first: float, second: float) -> list[float]:
    if min(first, second) < 1:
        raise InputError(
            f"phi0 is ({first:g}, {second:g}). In a model both numbers must be at least 1, as the "
            "likelihood has cliffs below that. HAFVF.filter takes any positive pair."
        )
    weight = first + second - 2
    return [(first - 1) / weight if weight else 0.5, weight]
