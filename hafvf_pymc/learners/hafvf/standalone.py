"""The HAFVF outside a `Model`: on arrays (`filter`) and on tensors (`scan`)."""

import warnings
from collections.abc import Mapping, Set
from typing import Any

import numpy as np
import pandas as pd
import pytensor.tensor as pt
import xarray as xr
from pytensor.graph import Variable

from hafvf_pymc._util.arguments import check_names
from hafvf_pymc._util.eager import Eager
from hafvf_pymc.core.fingerprint import cached
from hafvf_pymc.errors import FitWarning, InputError
from hafvf_pymc.learners.base import Feedback, Tensor, Tensors
from hafvf_pymc.learners.hafvf.steps import FilterSteps
from hafvf_pymc.learners.scan import scan_states, transitions

_THETA0 = ("mu0", "kappa0", "alpha0", "beta0")
_UPPER = {1: ("w",), 2: ("phi0", "c"), 3: ("phi0", "psi0")}
_PAIRS = ("phi0", "psi0")


def run_filter(
    learner: FilterSteps, outcomes: Any, reset: Any, parameters: Mapping[str, Any]
) -> xr.Dataset:
    table = _numeric_outcomes(outcomes)
    if table.ndim not in (1, 2):
        raise InputError(
            f"The outcomes have shape {table.shape}. Give (trials,) or (trials, options); "
            "HAFVF.scan takes many subjects at once."
        )
    table = table.reshape(len(table), -1)
    values = _single_values(learner, parameters)
    if any(np.ndim(value) or isinstance(value, Variable) for value in values.values()):
        raise InputError("filter takes one number for each parameter. Use HAFVF.scan for more.")
    resets = np.zeros(len(table), bool) if reset is None else _resets(reset, table.shape[:1])
    data = {"outcomes": table[:, :, None], "reset": resets[:, None]}
    vectors = {name: np.array([value], float) for name, value in values.items()}
    with np.errstate(all="ignore"):
        results = _eager_filter(learner, table.shape[1])(data, vectors)

    finite = np.isfinite(results["mu"] + results["beta"]).all(axis=(1, 2))
    if not finite.all():
        raise InputError(
            f"The filter overflowed at trial {np.argmin(finite)}. Rescale the outcomes, or use "
            "less extreme parameters (alpha0 of 1.6 or more, if options go unseen)."
        )
    return xr.Dataset(
        {name: (("trial", "option")[: v.ndim - 1], v[..., 0]) for name, v in results.items()},
        coords={"trial": np.arange(len(table)), "option": np.arange(table.shape[1])},
    )


@cached
def _eager_filter(learner: FilterSteps, n_options: int) -> Eager:
    return Eager(
        lambda data, p: _quantities(learner, data["outcomes"], data["reset"], p, n_options)
    )


def build_scan(
    learner: FilterSteps, outcomes: Any, reset: Any, parameters: Mapping[str, Any]
) -> Tensors:
    if not isinstance(outcomes, Variable):
        outcomes = pt.as_tensor(_numeric_outcomes(outcomes))
    ndim = outcomes.ndim
    if ndim not in (1, 2, 3):
        raise InputError(
            f"The outcomes have {ndim} dimensions. Give (trials,), (trials, options) or "
            "(subjects, trials, options)."
        )
    if reset is not None:
        if not isinstance(reset, Variable):
            reset = pt.as_tensor(_resets(reset, outcomes.type.shape[: max(ndim - 1, 1)]))
        reset = pt.atleast_2d(reset).T
    table = pt.atleast_Nd(outcomes[:, None] if ndim == 1 else outcomes, n=3).transpose(1, 2, 0)
    n_options, n_subjects = table.type.shape[1:]
    if n_options is None:
        raise InputError(
            "The number of options must be known when the scan is built. Pass an array, or "
            "pt.specify_shape(outcomes, (..., n_options))."
        )
    p = {}
    for name, value in _single_values(learner, parameters).items():
        tensor = pt.as_tensor(value).astype("float64")
        length = tensor.type.shape[0] if tensor.ndim == 1 else None
        if tensor.ndim > 1 or (length and n_subjects and length not in (1, n_subjects)):
            raise InputError(
                f"{name} has shape {tensor.type.shape}. Give a scalar, or one value for each "
                "subject of outcomes shaped (subjects, trials, options)."
            )
        p[name] = pt.alloc(tensor, table.shape[2])

    def shaped_like_outcomes(result: Tensor) -> Tensor:
        result = pt.moveaxis(result, -1, 0)
        if ndim == 3:
            return result
        return result[0, :, 0] if ndim == 1 and result.ndim == 3 else result[0]

    results = _quantities(learner, table, reset, p, n_options)
    return {name: shaped_like_outcomes(result) for name, result in results.items()}


def _quantities(
    learner: FilterSteps, outcomes: Tensor, reset: Tensor | None, values: Tensors, n_options: int
) -> Tensors:
    """Everything that `filter` returns, from outcomes (trial, option, batch)."""
    p = learner.pack(values)
    feedback = Feedback.pack(outcomes, xp=pt)
    states = scan_states(learner, feedback, p, n_options, reset)
    trial = transitions(states, feedback)
    if reset is not None:
        restarted = {k: pt.where(reset[:, None], states[k][0], v) for k, v in trial.before.items()}
        trial = trial._replace(before=restarted)

    before, after = learner.state_fields(trial.before), learner.state_fields(trial.after)
    read = learner.beliefs(trial.before, p)
    described = learner.describe(trial, p)
    update = learner.updates(trial, p)
    elbo = update["bound"].sum(axis=1)
    if learner.levels > 1:
        cost = _stability_cost(learner.levels, before, after, described["expected_b"], values)
        if learner.stability == "per_option":
            elbo -= (cost * update["updated"]).sum(axis=1)
        else:
            elbo -= cost[:, 0] * update["updated"].max(axis=1)

    noise = after["beta"] / (after["alpha"] - 1)
    kept = dict(list(after.items())[: 2 + 2 * learner.levels])
    return {
        **kept,
        "value": read["mean"],
        "uncertainty": pt.sqrt(pt.where(read["mean_variance"] > 0, read["mean_variance"], np.inf)),
        "predictive_variance": pt.where(noise > 0, noise * (1 + 1 / after["kappa"]), np.inf),
        **described,
        "elbo": elbo,
    }


def _stability_cost(levels: int, before: Tensors, after: Tensors, c: Tensor, p: Tensors) -> Tensor:
    """KL(φ ‖ φ*(c)), and with three levels + ½ W B″(c) + KL(ψ ‖ ψ_prev)."""
    d1, d2 = before["phi1"] - p["phi0_1"], before["phi2"] - p["phi0_2"]
    star1, star2 = p["phi0_1"] + c * d1, p["phi0_2"] + c * d2
    cost = _beta_divergence(after["phi1"], after["phi2"], star1, star2)
    if levels == 2:
        return cost
    variance = c * (1 - c) / (after["psi1"] + after["psi2"] + 1)
    bend = (
        d1**2 * pt.tri_gamma(star1)
        + d2**2 * pt.tri_gamma(star2)
        - (d1 + d2) ** 2 * pt.tri_gamma(star1 + star2)
    )
    drift = _beta_divergence(after["psi1"], after["psi2"], before["psi1"], before["psi2"])
    return cost + 0.5 * variance * bend + drift


def _beta_divergence(a: Tensor, b: Tensor, a0: Tensor, b0: Tensor) -> Tensor:
    total = pt.digamma(a + b)
    expected = (a - a0) * (pt.digamma(a) - total) + (b - b0) * (pt.digamma(b) - total)
    return pt.special.betaln(a0, b0) - pt.special.betaln(a, b) + expected


def _numeric_outcomes(outcomes: Any) -> np.ndarray:
    try:
        if isinstance(outcomes, pd.Series | pd.DataFrame):
            outcomes = outcomes.to_numpy(float, na_value=np.nan)
        table = np.ma.filled(np.ma.asarray(outcomes, dtype=float), np.nan)
    except (TypeError, ValueError) as error:
        raise InputError(f"The outcomes must be numbers, with NaN where unseen: {error}") from None
    if table.size == 0:
        raise InputError("There are no outcomes. Give at least one trial.")
    if np.isinf(table).any():
        place = np.argwhere(np.isinf(table))[0].tolist()
        raise InputError(f"The outcome at index {place} is infinite. Use NaN for one not seen.")
    return table


def _resets(reset: Any, shape: tuple[int | None, ...]) -> np.ndarray:
    flags = np.asarray(reset)
    fits = flags.ndim == len(shape) and all(
        wanted in (None, size) for wanted, size in zip(shape, flags.shape, strict=True)
    )
    if not fits or not np.isin(flags, (0, 1)).all():
        raise InputError(f"reset must be true or false for each trial, with shape {shape}.")
    return flags.astype(bool)


def positive_pair(name: str, pair: Any) -> list[Any]:
    try:
        # Text would unpack into digits, and a set in any order.
        first, second = [] if isinstance(pair, str | Set | Mapping) else list(pair)
    except (TypeError, ValueError):
        raise InputError(f"{name} is {pair!r}. Give a pair, such as (5, 1).") from None
    return [_checked(name, first), _checked(name, second)]


def _checked(name: str, value: Any) -> Any:
    """Numbers are checked against the parameter's range; tensors cannot be."""
    if isinstance(value, Variable):
        return value
    try:
        number = np.asarray(value, dtype=float)
    except (TypeError, ValueError):
        raise InputError(f"{name} is {value!r}. Give a number.") from None
    valid, wanted = {
        "mu0": (True, "finite"),
        "w": ((number > 0) & (number <= 1), "above 0 and at most 1"),
        "c": ((number >= 0) & (number <= 1), "from 0 to 1"),
    }.get(name, (number > 0, "positive and finite"))
    if not np.all(valid & np.isfinite(number)):
        raise InputError(f"{name} is {value}, but must be {wanted}.")
    return number


def _single_values(learner: FilterSteps, parameters: Mapping[str, Any]) -> dict[str, Any]:
    """The checked parameters, with each pair split in two."""
    names = (*_THETA0, *_UPPER[learner.levels])
    given = {"psi0": (5.0, 1.0), **parameters} if learner.levels == 3 else parameters
    check_names(f"parameter of the filter with levels={learner.levels},", given, names)
    if missing := [name for name in names if name not in given]:
        raise InputError(f"The filter also needs a value for {', '.join(missing)}.")
    values = {name: _checked(name, given[name]) for name in names if name not in _PAIRS}
    for pair in set(_PAIRS) & set(names):
        values[f"{pair}_1"], values[f"{pair}_2"] = positive_pair(pair, given[pair])

    if learner.guesses and not isinstance(values["alpha0"], Variable):
        shape, scheme = values["alpha0"].min(), learner.unobserved
        if shape <= 1:
            raise InputError(
                f"alpha0 is {shape:g}, but unobserved={scheme!r} reads a variance, which needs "
                "alpha0 above 1. Raise it, or use 'frozen' or 'delayed'."
            )
        if shape < 1.6 and scheme != "pessimistic":
            warnings.warn(
                f"With alpha0 below 1.6, unobserved={scheme!r} can let an ignored option's beta "
                "grow without bound. Raise alpha0, or use 'delayed'.",
                FitWarning,
                stacklevel=4,
            )
    return values
