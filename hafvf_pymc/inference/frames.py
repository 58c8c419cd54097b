"""Fits each subject's sampling coordinate to how well the data measure that subject.

Centred coordinates suit well-measured values and non-centred ones suit the rest; a real study has
both, in the same parameter. See `hierarchy.subject_frame`.
"""

from typing import TYPE_CHECKING

import numpy as np
import xarray as xr

from hafvf_pymc.eager import Arrays
from hafvf_pymc.hierarchy import Tier, subject_frame

if TYPE_CHECKING:
    from hafvf_pymc.inference.density import Density


def _on_link_scale(
    density: "Density", tier: Tier, samples: xr.Dataset
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The subjects' values, the group's means and its sd, each (sample, subject or 1)."""
    name = f"{tier.name}_evidence"
    means, sd = tier.group_means(samples), samples[f"{tier.name}_sd"].to_numpy()[:, None]
    shift, stretch = subject_frame(means, sd, density.evidence.get(name, density.data[name]))
    return shift + stretch * samples[f"{tier.name}_raw"].to_numpy(), means, sd


def estimate_evidence(density: "Density", samples: xr.Dataset) -> Arrays:
    """The normal likelihood of each subject's value that would explain these rough draws."""
    evidence = {}
    for tier in density.model._tiers.values():
        if not tier.hierarchical:
            continue
        values, means, sd = _on_link_scale(density, tier, samples)
        # The spread around the group's mean would hide a well-measured value, and the plain spread
        # would count the group's own uncertainty, so the group's mean is regressed out.
        x, y = means - means.mean(axis=0), values - values.mean(axis=0)
        slope = np.clip((x * y).sum(axis=0) / ((x * x).sum(axis=0) + 1e-300), 0, 1)
        variance = (y - slope * x).var(axis=0) + 1e-12
        prior_precision = 1 / np.mean(sd**2)
        precision = np.maximum(1 / variance - prior_precision, 0)
        offset = values.mean(axis=0) - means.mean(axis=0)
        weighted = precision * values.mean(axis=0) + prior_precision * offset
        trust = precision / (precision + prior_precision)
        # A pull that comes with no precision is mostly the noise of a short run.
        weighted -= (1 - np.sqrt(trust)) * prior_precision * offset
        evidence[f"{tier.name}_evidence"] = np.stack([precision, weighted])
    return evidence


def in_frame(density: "Density", samples: xr.Dataset, evidence: Arrays) -> Arrays:
    """The `_raw` variables of these draws in other coordinates; the defaults for no evidence."""
    raw = {}
    for tier in density.model._tiers.values():
        if tier.hierarchical:
            name = f"{tier.name}_evidence"
            values, means, sd = _on_link_scale(density, tier, samples)
            shift, stretch = subject_frame(means, sd, evidence.get(name, density.data[name]))
            raw[f"{tier.name}_raw"] = (values - shift) / stretch
    return raw


def adapt(density: "Density", rough: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Fit the density's coordinates to rough draws, and return `points` in the new ones."""
    evidence = estimate_evidence(density, density.expand(rough))
    moved = points.copy()
    for name, raw in in_frame(density, density.expand(points), evidence).items():
        moved[:, density.compiled.slices[name]] = raw
    density.evidence = evidence
    return moved


def posterior(density: "Density", points: np.ndarray) -> xr.Dataset:
    """Points (chain, draw, coordinate) as variables of `model.pymc`, in its own coordinates."""
    samples = density.expand(points.reshape(-1, density.size))
    for name, raw in in_frame(density, samples, {}).items():
        samples[name] = samples[name].copy(data=raw)
    chains, draws = points.shape[:2]
    variables = {
        name: (("chain", "draw", *each.dims[1:]), each.data.reshape(chains, draws, *each.shape[1:]))
        for name, each in samples.items()
    }
    return xr.Dataset(variables, {"chain": range(chains), "draw": range(draws), **samples.coords})
