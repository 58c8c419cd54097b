"""The Hierarchical Adaptive Forgetting Variational Filter (Moens & Zénon 2019)."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import Any, Literal

import numpy as np
import pytensor.tensor as pt
import xarray as xr
from numpy.typing import ArrayLike

from hafvf_pymc._util.arguments import check_choice
from hafvf_pymc.core.parameters import POSITIVE, Parameter
from hafvf_pymc.core.units import Unit
from hafvf_pymc.errors import InputError
from hafvf_pymc.learners.base import Feedback, Learner, Tensor, Tensors, Transition
from hafvf_pymc.learners.hafvf import standalone
from hafvf_pymc.learners.hafvf.kernel import layout
from hafvf_pymc.learners.hafvf.kernel.readout import READ_OUT
from hafvf_pymc.learners.hafvf.kernel.step import CONVERGED_STEP, EXPLAIN, STEP, workspace
from hafvf_pymc.simd.op import KernelOp

MU0 = Parameter(
    "mu0", 0.0, between=0.5, unit="outcome", pooling="fixed", description="prior mean of an option"
)
KAPPA0 = Parameter(
    "kappa0",
    0.7,
    width=1.5,
    between=1.0,
    bounds=(0.001, 1000.0),
    log=True,
    domain=POSITIVE,
    if_binary=(("median", 2.0), ("width", 1.0), ("between", 0.7)),
    description="how many outcomes the prior mean is worth",
)
ALPHA0 = Parameter(
    "alpha0",
    3.0,
    between=0.5,
    bounds=(1.6, 6.0),
    domain=POSITIVE,
    description="how sure the prior is of the outcomes' variance",
)
BETA0 = Parameter(
    "beta0",
    1.5,
    between=0.5,
    bounds=(0.002, 200.0),
    log=True,
    domain=POSITIVE,
    unit="variance",
    # Expecting far less than these outcomes' own variance puts a cliff in the likelihood.
    if_binary=(("median", 3.5), ("bounds", (1.5, math.inf))),
    description="scale of the prior on the outcomes' variance",
)
PHI0_MODE = Parameter(
    "phi0_mode", 0.7, bounds=(0.0, 1.0), description="the likeliest share of a belief that is kept"
)
PHI0_WEIGHT = Parameter(
    "phi0_weight",
    8.0,
    between=0.5,
    bounds=(2.0, 300.0),
    log=True,
    domain=(0.0, math.inf),
    if_binary=(("median", 15.0), ("bounds", (1.0, 300.0))),
    description="how firmly that share is expected",
)
PSI0 = [
    Parameter(
        f"psi0_{index}",
        median,
        width=0.5,
        between=0.5,
        bounds=(median / 4, median * 20),
        log=True,
        domain=POSITIVE,
        pooling="fixed",
        description=f"prior count for {what} the belief about stability",
    )
    for index, median, what in [(1, 5.0, "keeping"), (2, 1.0, "dropping")]
]
W = Parameter(
    "w", 0.7, bounds=(0.0, 1.0), domain=(1e-12, 1.0), description="share of a belief that is kept"
)
C = Parameter(
    "c", 0.8, bounds=(0.0, 1.0), description="share of the belief about stability that is kept"
)
_TINY = 1e-30  # the damped step divides by each number, and c may be zero


@dataclass(frozen=True, kw_only=True)
class HAFVF(Learner):
    """A Bayesian learner that infers how much to forget. docs/model.md has the equations.

    Args:
        unobserved: what happens to an option whose outcome was not seen.
        stability: whether all options share one belief about stability, or each has its own.
        levels: 3 for the full filter; 2 holds the weight of level 2 at a constant `c`; 1 holds
            the weight of level 1 at a constant `w`.
        sweeps: message-passing steps per trial. None runs to the fixed point, which is for
            filtering and simulation, not for fits.
    """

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

        Args:
            outcomes: (trials,) or (trials, options), NaN where unseen.
            reset: (trials,), true on each trial that starts again from the initial state.
            parameters: `mu0`, `kappa0`, `alpha0`, `beta0`, the pair `phi0`, and the pair `psi0`,
                which is (5, 1) unless given. Two levels take `c` in place of `psi0`; one level
                takes `w` in place of both pairs.

        Returns:
            A Dataset over (trial, option); docs/model.md lists its variables.
        """
        return standalone.run_filter(self, outcomes, reset, parameters)

    def scan(self, outcomes: Any, *, reset: Any = None, **parameters: Any) -> Tensors:
        """The filter as a differentiable `pytensor.scan`, for a PyMC model of your own.

        Takes what `filter` takes, or a batch: outcomes (subjects, trials, options), `reset`
        (subjects, trials), and each parameter a scalar or a vector over subjects. Pad short
        sequences at the end with NaN. Returns the variables of `filter` as tensors shaped like
        the outcomes; `value` and `uncertainty` are what a decision on that trial reads.
        """
        return standalone.build_scan(self, outcomes, reset, parameters)

    @property
    def guesses(self) -> bool:
        """Whether unseen options are updated with a predicted outcome."""
        return self.unobserved not in ("frozen", "delayed")

    def parameters(self, reads: Collection[str]) -> list[Parameter]:
        shape, scale = ALPHA0, BETA0
        if self.guesses or set(reads) != {"mean"}:
            shape = replace(shape, domain=(1 + 1e-9, math.inf))
        if self.levels == 1 and set(reads) == {"mean"}:
            shape, scale = (replace(each, pooling="unused") for each in (shape, scale))
        upper = {1: [W], 2: [PHI0_MODE, PHI0_WEIGHT, C], 3: [PHI0_MODE, PHI0_WEIGHT, *PSI0]}
        return [MU0, KAPPA0, shape, scale, *upper[self.levels]]

    def check_fittable(self) -> None:
        if self.sweeps is None and self.levels > 1:
            raise InputError(CONVERGED_STEP.no_gradient)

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

    def pack(self, p: Tensors) -> Tensors:
        """The rows of θ0, φ0 and ψ0. The constants w and c take the first place of their pair."""
        one = pt.ones_like(p["mu0"])
        phi = [p["w"], one] if self.levels == 1 else [p["phi0_1"], p["phi0_2"]]
        psi = [p["psi0_1"], p["psi0_2"]] if self.levels == 3 else [p.get("c", one) + _TINY, one]
        theta = [p["mu0"], p["kappa0"], p["alpha0"], p["beta0"]]
        return {"prior": pt.stack([*theta, *phi, *psi, one])}

    def initial_state(self, p: Tensors, n_options: int) -> Tensors:
        settings = self._settings(n_options)
        lags = layout.state_rows(settings) - layout.lag_row(settings)
        rows = [0, 1, 2, 3] * n_options + [4, 5, 6, 7] * settings.n_filters + [8] * lags
        return {f"filter_{n_options}": p["prior"][np.array(rows)]}

    def step(self, state: Tensors, feedback: Feedback, p: Tensors) -> Tensors:
        name, rows, settings = self._unpack(state)
        kernel = CONVERGED_STEP if settings.sweeps == layout.UNTIL_CONVERGED else STEP
        update = KernelOp(kernel, settings, layout.state_rows(settings), workspace(settings))
        return {name: update(rows, feedback.packed, p["prior"])}

    def beliefs(self, state: Tensors, p: Tensors) -> Tensors:
        _, rows, settings = self._unpack(state)
        n, prior = settings.n_options, p["prior"]
        # Two Ops, so that a response that reads only means does not pay for variances.
        mean = KernelOp(READ_OUT, (*settings, 0), n)(rows, prior, prior)
        full = KernelOp(READ_OUT, (*settings, 1), 3 * n)(rows, prior, prior)
        return {
            "mean": mean,
            "mean_variance": full[..., n : 2 * n, :],
            "noise_variance": full[..., 2 * n :, :],
        }

    def describe(self, transition: Transition, p: Tensors) -> Tensors:
        update, state = self.updates(transition, p), self.state_fields(transition.after)
        mu0, kappa0 = p["prior"][0], p["prior"][1]
        returned = (1 - update["weight"]) * kappa0
        outcome = self.state_fields(transition.before)["mu"] + update["error"]
        delta_rule = {
            "prediction_error": update["error"],
            "learning_rate": (returned + 1) / state["kappa"],
            "effective_outcome": (outcome + returned * mu0) / (returned + 1),
        }
        described = {k: pt.where(update["updated"], v, np.nan) for k, v in delta_rule.items()}
        phi1, phi2, psi1, psi2 = (state[name] for name in ("phi1", "phi2", "psi1", "psi2"))
        described["memory"] = state["kappa"]
        described["expected_w"] = phi1 if self.levels == 1 else phi1 / (phi1 + phi2)
        if self.levels > 1:
            described["expected_b"] = psi1 if self.levels == 2 else psi1 / (psi1 + psi2)
        return described

    def units(self) -> Mapping[str, Unit]:
        return {"prediction_error": "difference", "effective_outcome": "outcome"}

    def state_fields(self, state: Tensors) -> Tensors:
        """The numbers of the state by name, each (trial, option, batch)."""
        _, rows, settings = self._unpack(state)
        options = np.arange(settings.n_options)
        filters = settings.n_options + options * (settings.n_filters > 1)
        names = [("mu", "kappa", "alpha", "beta"), ("phi1", "phi2", "psi1", "psi2")]
        return {
            name: rows[:, 4 * records + field]
            for group, records in zip(names, (options, filters), strict=True)
            for field, name in enumerate(group)
        }

    def updates(self, transition: Transition, p: Tensors) -> Tensors:
        """The fields of the kernel's `Update`, each (trial, option, batch)."""
        _, before, settings = self._unpack(transition.before)
        n, shown = settings.n_options, transition.feedback.packed
        shown = shown.reshape((shown.shape[0], 4 * n, shown.shape[-1]))
        stacked = pt.concatenate([before, self._unpack(transition.after)[1], shown], axis=1)
        rows = KernelOp(EXPLAIN, settings, 4 * n, workspace(settings))(
            stacked, p["prior"], p["prior"]
        )
        return {
            name: rows[:, i::4] for i, name in enumerate(("updated", "weight", "error", "bound"))
        }

    def _settings(self, n_options: int) -> layout.Settings:
        sweeps = layout.UNTIL_CONVERGED if self.sweeps is None else self.sweeps
        return layout.Settings(
            n_options=n_options,
            n_filters=n_options if self.stability == "per_option" else 1,
            scheme=layout.SCHEMES.index(self.unobserved),
            levels=self.levels,
            sweeps=0 if self.levels == 1 else sweeps,
        )

    def _unpack(self, state: Tensors) -> tuple[str, Tensor, layout.Settings]:
        """The state is one array. Its key holds the number of options, which a shape may not."""
        ((name, rows),) = state.items()
        return name, rows, self._settings(int(name.removeprefix("filter_")))


def _mode_and_weight(first: float, second: float) -> list[float]:
    if min(first, second) < 1:
        raise InputError(
            f"phi0 is ({first:g}, {second:g}). In a model both numbers must be at least 1, as the "
            "likelihood has cliffs below that. HAFVF.filter takes any positive pair."
        )
    weight = first + second - 2
    return [(first - 1) / weight if weight else 0.5, weight]
