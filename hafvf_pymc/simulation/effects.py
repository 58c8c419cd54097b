"""Effects of a known size in a simulated study."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import xarray as xr

from hafvf_pymc._util.arguments import check_names, check_number
from hafvf_pymc.core.units import Units
from hafvf_pymc.errors import InputError
from hafvf_pymc.model.tier import Tier


def with_slope_sd(samples: xr.Dataset, tier: Tier, sd: Any, rng: np.random.Generator) -> xr.Dataset:
    """The draws with subjects' effects scattered anew, by this sd for each random term."""
    assert tier.design is not None
    design, names = tier.design, tier.names
    random = design.within_terms[: design.n_random]
    if not random:
        raise InputError(f"{tier.name} has no effect within subjects. Leave out {names.slope_sd}.")
    slopes = samples[names.slope].copy(deep=True)
    for term, size in (sd if isinstance(sd, Mapping) else dict.fromkeys(random, sd)).items():
        check_names(f"random term of {tier.name}", [term], random)
        check_number(f"{names.slope_sd}[{term}]", size, 0)
        effect = samples[names.effect].to_numpy()[:, [design.terms.index(term)]]
        slopes[..., random.index(term)] = rng.normal(effect, size, slopes.shape[:2])
    return samples.drop_vars(names.slope_sd, errors="ignore").assign({names.slope: slopes})


def with_effects(
    samples: xr.Dataset, tier: Tier, sizes: Any, units: Units, given: Collection[str]
) -> xr.Dataset:
    """The draws as they would be with these effects, and each subject's deviations as they are.

    `sizes` is a number for a formula of one term, or a mapping by term. They are on the link
    scale, per unit of the term, as a summary shows them. Values that were `given` are those
    before any effect.
    """
    assert tier.design is not None
    design, names, parameter = tier.design, tier.names, tier.parameter
    if not isinstance(sizes, Mapping):
        if len(design.terms) > 1:
            raise InputError(f"Give {names.effect} by term, of {', '.join(design.terms)}.")
        sizes = {design.terms[0]: sizes}
    change, n = np.zeros(samples[names.effect].shape), design.between.shape[1]
    for term, size in sizes.items():
        check_names(f"term of {tier.name}", [term], design.terms)
        check_number(f"{names.effect}[{term}]", size)
        index = design.terms.index(term)
        change[:, index] = size - samples[names.effect][:, index]
    samples = samples.copy(deep=True)
    samples[names.effect] += change
    samples[names.effect_raw] += change * design.scale
    if design.within_terms:
        samples[names.slope] += change[:, None, n:]
    if n:
        values = samples[tier.name].to_numpy().reshape(len(change), -1)
        added = samples[names.effect].to_numpy() if tier.name in given else change
        link = parameter.to_link(units.to_standard(values, parameter.unit))
        link = link + (added * design.scale)[:, :n] @ design.between.T
        values = units.to_user(parameter.from_link(link), parameter.unit)
        samples[tier.name] = (("sample", "subject"), values)
    return samples
