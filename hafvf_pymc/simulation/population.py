"""The true parameters of simulated subjects: given, or drawn from a fit."""

import warnings
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from hafvf_pymc.errors import DataWarning, InputError
from hafvf_pymc.model.names import Names
from hafvf_pymc.posterior.record import Posterior
from hafvf_pymc.tasks import Task


def given_values(
    parameters: Mapping[str, Any], subjects: int, rng: np.random.Generator
) -> dict[str, np.ndarray]:
    """Each parameter as one number for all, or as a vector over subjects."""
    values = {}
    for name, given in parameters.items():
        drawn = given.rvs(size=subjects, random_state=rng) if hasattr(given, "rvs") else given
        try:
            value = np.asarray(drawn, float)
        except (TypeError, ValueError):
            value = np.array(np.nan)
        if value.shape not in ((), (subjects,)) or not np.isfinite(value).all():
            raise InputError(
                f"{name} needs one number, one for each of the {subjects} subjects, or a SciPy "
                "distribution to draw them from. A prior belongs in `priors`."
            )
        values[name] = value
    return values


def fitted_values(fit: Posterior, subjects: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
    """Those of `fitted_sessions` for a study of one session, which is the fit's first."""
    return fitted_sessions(fit, subjects, rng)[0]


def fitted_sessions(
    fit: Posterior, subjects: int, rng: np.random.Generator
) -> list[dict[str, np.ndarray]]:
    """New subjects from the group of one posterior draw, in each session that the fit has.

    Each takes the place of a fitted subject, and with it any effects between subjects and any
    value that has no group.
    """
    model, samples = fit.model, fit.samples()
    fitted = len(model.trials.subjects)
    copies = np.full(-(-subjects // fitted), rng.integers(samples.sizes["sample"]))
    draws = model.hierarchy.new_subjects(samples.isel(sample=copies), rng)
    kept = np.sort(rng.choice(len(copies) * fitted, subjects, replace=False))
    values = {}
    for name, tier in model.hierarchy.items():
        if not tier.parameter.sampled:
            values[name] = np.array(tier.parameter.as_prior(model.units))
        elif "subject" in draws[name].dims:
            values[name] = np.concatenate(draws[name].transpose("sample", *tier.dims).data)[kept]
        else:
            values[name] = np.array(draws[name][0])
    if not (sessions := model.hierarchy.sessions):
        return [values]
    return [{k: v[:, i] if v.ndim else v for k, v in values.items()} for i in range(len(sessions))]


def session_columns(fit: Posterior, subjects: int) -> list[dict[str, np.ndarray]]:
    """For each of `fitted_sessions`, the covariate that names it as the fit's table does."""
    if not (sessions := fit.model.hierarchy.sessions):
        return [{}]
    first_rows = np.unique(sessions.of_row, return_index=True)[1]
    names = fit.model.trials.table[sessions.column].to_numpy()[first_rows]
    return [{sessions.column: np.full(subjects, name)} for name in names]


def doubt_effects(fit: Posterior, simulated: Collection[str]) -> None:
    """The fit's terms within subjects are columns of its own table, which a task need not have."""
    hierarchy = fit.model.hierarchy
    for name, formula in hierarchy.effects.items():
        design = hierarchy[name].design
        if name not in simulated and design and design.within_terms:
            warnings.warn(
                f"In the fit, {name} changes within subjects ({formula}), but new subjects keep "
                f"their average value. To simulate the change, give its formula in `effects`, and "
                f"{Names(name).effect} and {Names(name).slope_sd} from fit.summary() in "
                "`parameters`.",
                DataWarning,
                stacklevel=4,
            )


def doubt_units(fit: Posterior, task: Task) -> None:
    units, (centre, scale) = fit.model.units, task.outcome_scale
    if not 0.55 < scale / units.scale < 1.8 or abs(centre - units.centre) > 1.5 * units.scale:
        warnings.warn(
            f"The fit's parameters are for outcomes of about {units.centre:.3g} ± "
            f"{units.scale:.3g}, but the task pays {centre:.3g} ± {scale:.3g}. They are used as "
            "they are, so give the task in the units of the fitted study.",
            DataWarning,
            stacklevel=4,
        )
