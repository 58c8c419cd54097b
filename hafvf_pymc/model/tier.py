"""One parameter's prior as PyMC variables: subject = group mean + effects + sd × deviation."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import xarray as xr

from hafvf_pymc.core.units import Units
from hafvf_pymc.learners.base import Tensor, Tensors
from hafvf_pymc.model.distributions import truncated
from hafvf_pymc.model.effects import Design
from hafvf_pymc.model.names import Names
from hafvf_pymc.model.priors import Settled

_WELL_MEASURED = 2.0  # a subject's precision, over that which the group gives


@dataclass(frozen=True)
class Tier:
    """One parameter, from its group down to the episodes or observations that use it."""

    parameter: Settled
    n_subjects: int
    subject: np.ndarray  # of each episode, or of each observation
    design: Design | None = None
    within: np.ndarray | None = None  # the design's rows for the same entries

    @property
    def name(self) -> str:
        return self.parameter.name

    @property
    def names(self) -> Names:
        return Names(self.name)

    @property
    def hierarchical(self) -> bool:
        return self.parameter.pooling == "hierarchical"

    @property
    def centred(self) -> bool:
        """Whether `x_raw` is a subject's value on the link scale, or its deviation in sds."""
        return self.parameter.precision * self.parameter.between**2 >= _WELL_MEASURED

    @property
    def linear(self) -> bool:
        """Whether it is hierarchical, with a mean that is linear in the sampler's coordinates."""
        return self.hierarchical and not self.parameter.distribution

    @property
    def n_random(self) -> int:
        """How many of its terms within subjects have a slope that differs between subjects."""
        return self.design.n_random if self.design is not None and self.hierarchical else 0

    def coords(self) -> dict[str, tuple[str, ...]]:
        if self.design is None:
            return {}
        within = self.design.within_terms
        labels = {self._random_dim: within[: self.n_random], self.names.within_term: within}
        return {self.names.term: self.design.terms} | {k: v for k, v in labels.items() if v}

    @property
    def _random_dim(self) -> str:
        some = self.design is not None and self.n_random < len(self.design.within_terms)
        return self.names.random_term if some else self.names.within_term

    def data(self, keep: Any = slice(None)) -> dict[str, np.ndarray]:
        """Its arrays for `pm.Data`, for the entries in `keep`."""
        data: dict[str, np.ndarray] = {}
        if self.design is not None:
            data |= {
                self.names.between: self.design.between,
                self.names.term_scale: self.design.scale,
            }
        if self.within is not None:
            data[self.names.within] = self.within[keep]
        return data

    def build(self, data: Tensors, subject: Tensor, units: Units, centre: bool) -> Tensor:
        """Add its variables to the open PyMC model, and return its value for each entry.

        `centre` asks for centred variables throughout; `uncentre` converts their draws.
        """
        parameter, names = self.parameter, self.names
        centre = centre and self.linear
        if not parameter.sampled:
            return pt.alloc(np.float64(parameter.median), subject.shape[0])

        def publish(label: str, link: Tensor) -> Tensor:
            value = parameter.from_link(link, pt)
            dims = "subject" if link.ndim else None
            pm.Deterministic(label, units.to_user(value, parameter.unit), dims=dims)
            return value

        link = self._top_level(units)
        if self.hierarchical or (self.design is not None and not link.ndim and self._n_between):
            publish(names.group, link)
        slopes = None
        if self.design is not None:
            shift, slopes = self._effects(data, centre)
            link = link + shift if self._n_between else link
        if self.hierarchical:
            sd = pm.Weibull(names.sd, alpha=2.0, beta=parameter.between)
            link = _scattered(names.raw, link, sd, "subject", centre or self.centred)
        value = publish(self.name, link)
        if slopes is None:
            return value[subject] if value.ndim else pt.alloc(value, subject.shape[0])
        change = (data[names.within] * slopes[subject]).sum(axis=-1)
        return parameter.from_link((link[subject] if link.ndim else link) + change, pt)

    @property
    def _n_between(self) -> int:
        return 0 if self.design is None else self.design.between.shape[1]

    def _top_level(self, units: Units) -> Tensor:
        """The group's mean on the link scale; each subject's value if they are independent."""
        parameter, names = self.parameter, self.names
        alone = parameter.pooling == "independent"
        dims = "subject" if alone else None
        if parameter.distribution:
            natural = truncated(parameter, units, dims)
            link = parameter.to_link(units.to_standard(natural, parameter.unit), pt)
            return link if alone else pm.Deterministic(names.loc, link)
        label = names.raw if alone else names.loc
        return pm.Normal(label, parameter.to_link(parameter.median), parameter.top_width, dims=dims)

    def _effects(self, data: Tensors, centre: bool) -> tuple[Tensor, Tensor | None]:
        """Each subject's shift by the terms between subjects, and slopes for those within."""
        assert self.design is not None
        names, n = self.names, self._n_between
        scale = data[names.term_scale]
        raw = pm.Normal(names.effect_raw, 0.0, self.parameter.effect, dims=names.term)
        pm.Deterministic(names.effect, raw / scale, dims=names.term)
        shift = (data[names.between] * raw[:n]).sum(axis=-1)
        if self.within is None:
            return shift, None

        count, random = len(self.design.within_terms), self.n_random
        slopes = pt.alloc(raw[n:], self.n_subjects, count)
        if random:
            # Without these, subjects who differ in an effect would make it look surer than it is.
            dims = ("subject", self._random_dim)
            sd = pm.Weibull(names.slope_sd, 2.0, self.parameter.between / 2, dims=dims[1])
            means = pt.alloc(raw[n : n + random], self.n_subjects, random)
            own = _scattered(names.slope_raw, means, sd, dims, centre)
            slopes = own if random == count else pt.concatenate([own, slopes[:, random:]], axis=1)
        pm.Deterministic(names.slope, slopes / scale[n:], dims=("subject", names.within_term))
        return shift, slopes

    def typical_coordinates(self) -> dict[str, float]:
        """Where the sampler's unconstrained variables start, if not at zero."""
        parameter, names = self.parameter, self.names
        if not parameter.sampled:
            return {}
        top = names.raw if parameter.pooling == "independent" else names.loc
        spread = math.log(parameter.between / 2)
        sds = {names.sd: spread, names.slope_sd: spread - math.log(2)}
        return {top: float(parameter.to_link(parameter.median)), **sds}

    def values(self, draws: xr.Dataset, units: Units) -> np.ndarray:
        """What `build` returns, for draws along the dim `sample`: (sample, entry)."""
        parameter, n_draws = self.parameter, draws.sizes["sample"]
        if not parameter.sampled:
            return np.full((n_draws, len(self.subject)), float(parameter.median))
        stored = draws[self.name].transpose("sample", ...).to_numpy().reshape(n_draws, -1)
        standard = units.to_standard(stored, parameter.unit)
        value = np.broadcast_to(standard, (n_draws, self.n_subjects))[:, self.subject]
        if self.design is None or self.within is None:
            return value
        slopes = draws[self.names.slope].transpose("sample", "subject", ...).to_numpy()
        per_unit = self.within * self.design.scale[self._n_between :]
        change = (slopes[:, self.subject] * per_unit).sum(axis=-1)
        return parameter.from_link(parameter.to_link(value) + change)

    def group_means(self, draws: xr.Dataset) -> np.ndarray:
        """Each subject's expected value on the link scale: (sample, subject)."""
        means = np.repeat(draws[self.names.loc].to_numpy()[:, None], self.n_subjects, axis=1)
        if self.design is None:
            return means
        effects = draws[self.names.effect_raw].transpose("sample", ...).to_numpy()
        return means + effects[:, : self._n_between] @ self.design.between.T

    def uncentre(self, draws: xr.Dataset) -> dict[str, xr.DataArray]:
        """From draws of a model built with `centre`, the `_raw` variables that differ without."""
        names, raw = self.names, {}
        if self.linear and not self.centred:
            deviation = draws[names.raw] - self.group_means(draws)
            raw[names.raw] = deviation / draws[names.sd]
        if self.linear and self.n_random:
            random = slice(self._n_between, self._n_between + self.n_random)
            means = draws[names.effect_raw].to_numpy()[:, None, random]
            deviation = draws[names.slope_raw] - means
            raw[names.slope_raw] = deviation / draws[names.slope_sd]
        return raw

    def new_subjects(
        self, draws: xr.Dataset, units: Units, rng: np.random.Generator
    ) -> dict[str, Any]:
        """Fresh subject-level variables, drawn from the group of each draw."""
        if not self.hierarchical:
            return {}
        names, parameter = self.names, self.parameter
        link = rng.normal(self.group_means(draws), draws[names.sd].to_numpy()[:, None])
        value = units.to_user(parameter.from_link(link), parameter.unit)
        fresh: dict[str, Any] = {self.name: (("sample", "subject"), value)}
        if self.design is not None and self.n_random:
            n = self._n_between
            effect = draws[names.effect].transpose("sample", ...).to_numpy()[:, None, n:]
            sd = draws[names.slope_sd].transpose("sample", ...).to_numpy()[:, None]
            sd = np.pad(sd, [(0, 0), (0, 0), (0, effect.shape[-1] - self.n_random)])
            noise = rng.normal(size=(*link.shape, sd.shape[-1]))
            dims = ("sample", "subject", names.within_term)
            fresh[names.slope] = (dims, effect + sd * noise / self.design.scale[n:])
        return fresh


def _scattered(name: str, mean: Tensor, sd: Tensor, dims: Any, centred: bool) -> Tensor:
    if centred:
        return pm.Normal(name, mean, sd, dims=dims)
    return mean + sd * pm.Normal(name, dims=dims)
