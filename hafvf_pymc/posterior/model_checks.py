"""Findings about the posterior itself: two modes, bounds, ignorance, and unfinished sweeps."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy import stats

from hafvf_pymc.core.findings import Finding, listed
from hafvf_pymc.errors import InputError
from hafvf_pymc.learners.hafvf.learner import HAFVF
from hafvf_pymc.learners.two_stage import TwoStage
from hafvf_pymc.model.priors import Settled
from hafvf_pymc.model.replay import log_likelihood
from hafvf_pymc.model.trajectories import trajectories

if TYPE_CHECKING:
    from hafvf_pymc.api.fit import Fit

_UNINFORMED = 0.8  # posterior sd over prior sd
_EDGE = 0.02  # share of the range between the bounds
_IMPOSED_EDGE = 0.05  # the same, at a bound beyond which the parameter could go
_VALLEY = 0.5  # highest density between two modes, as a share of the lower one
_MINOR_MODE = 0.05  # least share of the draws
_LARGE_GAP = 0.1  # outcome sds


def _on_link_scale(fit: "Fit", parameter: Settled, values: np.ndarray) -> np.ndarray:
    return parameter.to_link(fit.model._units.to_standard(values, parameter.unit))


def two_modes(fit: "Fit", subjects: pd.DataFrame, draws: np.ndarray) -> Iterator[Finding]:
    """`subjects` names rows of `draws` by its index."""
    found: dict[str, list[str]] = {}
    own = subjects[subjects["part"] == ""]
    for index, name, subject in zip(own.index, own["of"], own["subject"], strict=True):
        link = _on_link_scale(fit, fit.model._tiers[name].parameter, draws[index].ravel())
        if is_bimodal(link):
            found.setdefault(subject, []).append(name)
    if found:
        names = listed(f"{subject} ({', '.join(each)})" for subject, each in found.items())
        yield Finding(
            False,
            f"the posterior has two modes for subject {names}",
            "Two accounts fit these choices, and the mean may lie between them. Look at the draws, "
            "and report both.",
            tuple(found),
        )


def is_bimodal(draws: np.ndarray) -> bool:
    """Whether a deep valley in the smoothed histogram has a fair share of draws on each side."""
    if len(draws) < 400 or not np.ptp(draws) > 0:
        return False
    counts = np.histogram(draws, bins=64)[0].astype(float)
    bandwidth = 1.06 * draws.std() * len(draws) ** -0.2 / (np.ptp(draws) / 64)
    bins = np.arange(64)
    density = stats.norm.pdf(bins[:, None], bins, max(bandwidth, 1.0)) @ counts
    peaks = np.minimum(np.maximum.accumulate(density), np.maximum.accumulate(density[::-1])[::-1])
    share = np.cumsum(counts) / len(draws)
    return bool(((density < _VALLEY * peaks) & (abs(share - 0.5) < 0.5 - _MINOR_MODE)).any())


def at_bounds(fit: "Fit") -> Iterator[Finding]:
    domains = {each.name: each.domain or each.bounds for each in fit.model._agent.parameters}
    for name, tier in fit.model._tiers.items():
        parameter = tier.parameter
        if not parameter.sampled:
            continue
        medians = np.atleast_1d(fit.idata["posterior"][name].median(("chain", "draw")))
        standard = fit.model._units.to_standard(medians, parameter.unit)
        close = _near_bounds(parameter, standard, domains[name])
        for bound, near in zip(parameter.bounds, close, strict=True):
            if not near.any() or (name == "lapse" and bound == 0):  # few lapses are no concern
                continue
            own = "subject" in fit.idata["posterior"][name].dims
            subjects = tuple(np.array(fit.model.trials.subjects)[near].tolist()) if own else ()
            yield Finding(
                False,
                f"{name} sits at its bound of {fit.model._units.to_user(bound, parameter.unit):.3g}"
                + (f" for subject {listed(subjects)}" if own else ""),
                "Read the estimate as a limit, not as a measurement.",
                subjects,
            )


def _near_bounds(
    parameter: Settled, values: np.ndarray, domain: tuple[float, float]
) -> list[np.ndarray]:
    """Close, next to the range between the bounds or to the way from the prior's median.

    The prior holds an estimate some way off a bound that the data press on. So the margin is wider
    there than at a natural end, near which a rate may truly lie.
    """
    scale = np.log if parameter.link_name == "bounded log" else np.asarray
    bounds = scale(parameter.bounds)
    gaps = abs(bounds - scale(parameter.median))
    span = gaps.sum() if np.isfinite(gaps).all() else 2 * gaps.min()
    edges = [_IMPOSED_EDGE if domain[0] < each < domain[1] else _EDGE for each in parameter.bounds]
    return [
        (abs(scale(values) - bound) < edge * span) & np.isfinite(bound)
        for bound, edge in zip(bounds, edges, strict=True)
    ]


def information(fit: "Fit") -> pd.DataFrame:
    """The posterior and prior sd of each group mean, or of a subject's value if there is none."""
    posterior, rows = fit._posterior, {}
    for name, tier in fit.model._tiers.items():
        parameter = tier.parameter
        if not parameter.sampled or posterior.sizes["draw"] < 2:
            continue
        prior_sd = parameter.top_width
        top = posterior[f"{name}_loc"] if f"{name}_loc" in posterior else posterior[name]
        if f"{name}_loc" not in posterior:
            top = top.copy(data=_on_link_scale(fit, parameter, top.to_numpy()))
        if parameter.distribution:
            natural = fit.model._prior_samples(500, 0)[f"{name}_natural_raw"].to_numpy()
            prior_sd = _on_link_scale(fit, parameter, natural).std()
        rows[name] = (float(top.std(("chain", "draw")).mean()), prior_sd)
    table = pd.DataFrame(list(rows.values()), list(rows), ["posterior_sd", "prior_sd"])
    return table.assign(ratio=table["posterior_sd"] / table["prior_sd"]).rename_axis("parameter")


def uninformed(information: pd.DataFrame) -> Iterator[Finding]:
    if len(vague := information[information["ratio"] > _UNINFORMED]):
        names = listed(f"{name} ({ratio:.0%})" for name, ratio in vague["ratio"].items())
        yield Finding(
            False,
            f"the data say little about {names}: the posterior keeps that much of the prior's sd",
            "These estimates mostly repeat the prior, so do not interpret them. Fixing one can "
            "make the others look surer than they are.",
        )


def distance_from_fixed_point(fit: "Fit") -> dict[str, float]:
    """How beliefs and the likelihood change at the posterior mean if the sweeps run to the end."""
    model, learner = fit.model, fit.model.learner
    inner = learner.learner if isinstance(learner, TwoStage) else learner
    if not isinstance(inner, HAFVF) or inner.levels == 1:
        return {}
    exact = replace(inner, sweeps=None)
    converged = model._with(
        model.trials,
        learner=replace(learner, learner=exact) if isinstance(learner, TwoStage) else exact,
    )
    mean = fit._samples().mean("sample").expand_dims("sample")
    try:
        tables = [trajectories(each, mean, True, 0.5) for each in (model, converged)]
        totals = [log_likelihood(each, mean).sum() for each in (model, converged)]
    except InputError:
        return {"sweeps_value_gap_max": math.nan}
    value, weight = (abs(tables[0][k] - tables[1][k]) for k in ("value_after", "expected_w"))
    return {
        "sweeps_value_gap_mean": float(value.mean() / model._units.scale),
        "sweeps_value_gap_max": float(value.max() / model._units.scale),
        "sweeps_weight_gap_max": float(weight.max()),
        "sweeps_log_likelihood_gap": float(totals[1] - totals[0]),
    }


def sweeps_finding(gap: dict[str, float]) -> Iterator[Finding]:
    if not gap:
        return
    advice = "The fit describes the filter with this number of sweeps; say so when you report it."
    if math.isnan(largest := gap["sweeps_value_gap_max"]):
        yield Finding(False, "the sweeps have no fixed point at the posterior mean", advice)
        return
    yield Finding(
        False,
        "at the posterior mean, running the sweeps to their fixed point moves beliefs by "
        f"{gap['sweeps_value_gap_mean']:.1g} outcome sds on average and {largest:.1g} at most, and "
        f"the log-likelihood by {gap['sweeps_log_likelihood_gap']:+.2f}",
        advice if largest > _LARGE_GAP else "The two are practically the same filter.",
    )
