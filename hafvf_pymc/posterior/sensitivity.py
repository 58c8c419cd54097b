"""How much the group's estimates owe to their priors, and where the data contradict those."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr
from arviz_stats import psense
from scipy import stats

from hafvf_pymc._util.arguments import check_names
from hafvf_pymc._util.eager import EAGER
from hafvf_pymc._util.labels import joined
from hafvf_pymc._util.threads import exclusive, ignoring
from hafvf_pymc.core.findings import Finding
from hafvf_pymc.errors import InputError
from hafvf_pymc.model.graph import pymc_model
from hafvf_pymc.model.names import CORRELATION, CORRELATION_RAW
from hafvf_pymc.model.replay import as_samples, log_likelihood
from hafvf_pymc.model.tier import Tier
from hafvf_pymc.posterior.record import Posterior, cores_for
from hafvf_pymc.posterior.summary import reported_draws

SENSITIVE = 0.05  # ArviZ's threshold
_TAIL = 0.01  # of the prior, beyond a posterior median that is in conflict with it
_LIKE_THE_PRIOR = 0.75  # of its mass, within a posterior's 90% interval
FEWEST_DRAWS = 100


def prior_sensitivity(fit: Posterior, parameters: list[str], draws: int) -> pd.DataFrame:
    """`parameters` are those whose priors are scaled; all, if none is named."""
    model, posterior = fit.model, fit.posterior
    sampled = [name for name, tier in model.hierarchy.items() if tier.parameter.sampled]
    sampled += [CORRELATION] * bool(model.hierarchy.correlations)
    check_names("sampled parameter", parameters, sampled)
    every = -(-posterior.sizes["chain"] * posterior.sizes["draw"] // draws)
    posterior = posterior.isel(draw=slice(None, None, every))
    labels, values = reported_draws(model, posterior)
    if fit.approximate or values[0].size < FEWEST_DRAWS:
        raise InputError(
            f"Power scaling needs {FEWEST_DRAWS} draws or more of a fit by the default method."
        )
    group = labels["subject"].isna().to_numpy()
    if group.any() and len(model.trials.subjects) > 1:
        labels, values = labels[group], values[group]
    samples = as_samples(posterior)
    totals = {
        "prior": _log_prior(fit, samples, parameters or sampled),
        "likelihood": log_likelihood(model, samples, cores_for(fit)).sum(axis=1),
    }
    groups = {"posterior": xr.Dataset({"x": (("row", "chain", "draw"), values)})}
    for name, total in totals.items():
        by_chain = total.reshape(values.shape[1:])
        groups[f"log_{name}"] = xr.Dataset({"total": (("chain", "draw"), by_chain)})
    tree = xr.DataTree.from_dict(groups)
    with ignoring(RuntimeWarning), ignoring(FutureWarning):  # ArviZ's own use of xarray
        table = pd.DataFrame({name: psense(tree, group=name)["x"].to_numpy() for name in totals})
    keys = ["parameter", *["subject"] * int(labels["subject"].nunique() > 1)]
    table = table.join(labels[keys].reset_index(drop=True)).set_index(keys)
    # The slope of a mean in the prior's power is its covariance with the log-prior.
    centred = totals["prior"] - totals["prior"].mean()
    table["shift_if_weaker"] = -0.5 * values.reshape(len(values), -1) @ centred / len(centred)
    names = table.index.get_level_values("parameter")
    low, table["prior_below"], high = (names.map(prior_shares(fit, q)) for q in (0.05, 0.5, 0.95))
    sensitive = table["prior"] >= SENSITIVE
    table["diagnosis"] = np.select(
        [
            _in_conflict(table["prior_below"]),
            sensitive & (high - low > _LIKE_THE_PRIOR),
            sensitive,
        ],
        ["prior-data conflict", "strong prior, weak data", "sensitive to the priors"],
        "",
    )
    return table


@exclusive()
def _log_prior(fit: Posterior, samples: xr.Dataset, parameters: list[str]) -> np.ndarray:
    """Of the top level only: the subjects' distribution is part of the model, not a prior."""
    built, total = pymc_model(fit.model), np.zeros(samples.sizes["sample"])
    joint = fit.model.hierarchy.correlations
    if CORRELATION in parameters and joint:
        # On Fisher's z scale. Over matrices LKJ(1) is flat, which would hide its pull to zero.
        raw = samples[CORRELATION_RAW].transpose("sample", ...).to_numpy()
        total += np.log(raw * (1 - raw)) @ joint.partial_shapes
    for tier in (tier for name, tier in fit.model.hierarchy.items() if name in parameters):
        names = tier.names
        top = names.raw if tier.parameter.pooling == "independent" else names.loc
        top = names.natural_raw if tier.parameter.distribution else top
        for name in (top, names.sd, names.slope_sd, names.effect_raw):
            if name in samples:
                values = samples[name].transpose("sample", ...).to_numpy()
                density = pm.logp(built[name], values).eval(mode=EAGER)
                total += density.reshape(len(total), -1).sum(axis=1)
    return total


def prior_shares(fit: Posterior, quantile: float = 0.5) -> dict[str, float]:
    """The share of each prior below this quantile of the posterior, by the name in a summary."""
    points = fit.posterior.quantile(quantile, ("chain", "draw"))
    tiers = (tier for tier in fit.model.hierarchy.values() if tier.parameter.sampled)
    shares = {name: float(share) for tier in tiers for name, share in _shares(fit, tier, points)}
    if joint := fit.model.hierarchy.correlations:
        below = stats.beta.cdf(points[CORRELATION], *[joint.marginal_shapes] * 2, -1, 2)
        shares |= {f"{CORRELATION}[{k}]": v for k, v in zip(joint.pair_labels, below, strict=True)}
    return shares


def _shares(fit: Posterior, tier: Tier, points: xr.Dataset) -> Iterator[tuple[str, float]]:
    parameter, names = tier.parameter, tier.names
    label = names.group if names.group in points else tier.name
    if names.loc in points or tier.shape == (1,):
        if parameter.distribution:
            with exclusive():
                prior = pymc_model(fit.model)[names.natural_raw]
                drawn = pm.draw(prior, 1000, random_seed=0, mode=EAGER)
            yield label, np.mean(drawn < points[names.natural_raw].item())
        else:
            link = points[names.loc if names.loc in points else names.raw].item()
            yield (
                label,
                stats.norm.cdf(link, parameter.to_link(parameter.median), parameter.top_width),
            )
    for name, scale in {names.sd: parameter.between, names.slope_sd: parameter.between / 2}.items():
        for index in np.ndindex(points[name].shape) if name in points else ():
            sd = points[name][index]
            place = "".join(f"[{sd[dim].item()}]" for dim in points[name].dims)
            yield name + place, stats.weibull_min.cdf(sd.item(), 2, scale=scale)
    if tier.design is not None:
        for term, size in zip(tier.design.terms, points[names.effect_raw].data, strict=True):
            yield f"{names.effect}[{term}]", stats.norm.cdf(size / parameter.effect)


def _in_conflict(share: Any) -> Any:
    return abs(share - 0.5) > 0.5 - _TAIL


def conflicts(fit: Posterior) -> Iterator[Finding]:
    """For `diagnose`. It needs no replay of the trials, as power scaling does."""
    if fit.run["method"] == "map":
        return
    shares = {k: share for k, share in prior_shares(fit).items() if _in_conflict(share)}
    if shares:
        labels, draws = reported_draws(fit.model, fit.posterior)
        row = dict(zip(labels["parameter"], labels.index, strict=True))
        places = joined(
            f"{name} ({np.median(draws[row[name]]):.3g}, {'above' if share > 0.5 else 'below'} "
            f"{min(max(share, 1 - share), 0.999):.1%} of its prior)"
            for name, share in shares.items()
        )
        yield Finding(
            False,
            f"the prior and the data conflict on {places}",
            "The prior pulls such an estimate towards itself. Fit again with a wider prior, set "
            "by hv.Prior or under [priors] in an analysis file, and report whether your "
            "conclusions hold. In Python, fit.prior_sensitivity() shows what else moves.",
        )
