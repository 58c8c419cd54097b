"""A model's parameters as the sampler's columns, and the sampler's draws as the model's."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import xarray as xr
from pytensor.graph import vectorize_graph

from hafvf_pymc._util.eager import EAGER
from hafvf_pymc.inference.guided.group import Group
from hafvf_pymc.model.graph import build_pymc_model
from hafvf_pymc.model.spec import ModelSpec
from hafvf_pymc.model.tier import Tier

_GRID = np.linspace(-30, 30, 120_001)  # on the link scale, around a named distribution's median

type Key = tuple[str, int]  # a variable of the PyMC model, and the index of a term


@dataclass(frozen=True)
class _Column:
    mean: dict[Key, np.ndarray | float] = field(default_factory=dict)  # weights of common values
    offset: float = 0.0
    sd: Key | float | None = None  # None if tied


@dataclass(frozen=True)
class _NamedPrior:
    """A prior given as a PyMC distribution, tabulated on the link scale.

    The sampler's prior is the normal of the same mean and sd, and the likelihood makes up the rest.
    """

    links: np.ndarray
    log_density: np.ndarray
    mean: float
    sd: float

    def excess(self, link: np.ndarray) -> np.ndarray:
        exact = np.interp(link, self.links, self.log_density, left=-np.inf, right=-np.inf)
        return exact + 0.5 * ((link - self.mean) / self.sd) ** 2


class Columns:
    def __init__(self, model: ModelSpec) -> None:
        self._model, self._built = model, build_pymc_model(model, centre=True)
        self._tiers = {
            name: tier for name, tier in model.hierarchy.items() if tier.parameter.sampled
        }
        self._named = {
            name: self._tabulate(tier)
            for name, tier in self._tiers.items()
            if tier.parameter.distribution
        }
        self._priors: dict[Key, tuple[float, float]] = {}
        found = dict(each for tier in self._tiers.values() for each in self._columns_of(tier))
        ordered = sorted(found, key=lambda key: found[key].sd is None)
        self._column = {key: index for index, key in enumerate(ordered)}
        self._common = {key: index for index, key in enumerate(self._priors)}
        self.group = self._group([found[key] for key in ordered])

    def entries(self, tier: Tier, values: np.ndarray, keep: np.ndarray) -> np.ndarray:
        """A parameter's standardised value in these of its episodes or observations."""
        parameter, subject = tier.parameter, tier.subject[keep]
        if not parameter.sampled:
            return np.full(len(subject), float(parameter.median))
        link = values[:, self._column[tier.name, 0]]
        if shift := self._column.get((f"{tier.name}_shift", 0)):
            link = link + values[:, shift]
        if tier.within is None:
            return parameter.from_link(link)[subject]
        link = link[subject]
        for term, covariate in enumerate(tier.within[keep].T):
            link += covariate * values[:, self._column[tier.names.slope, term]][subject]
        return parameter.from_link(link)

    def excess_prior(self, values: np.ndarray) -> np.ndarray | float:
        """Each subject's share of what the named priors have over their normal stand-ins."""
        total: np.ndarray | float = 0.0
        for name, prior in self._named.items():
            shares = 1 if self._tiers[name].parameter.pooling == "independent" else len(values)
            total += prior.excess(values[:, self._top(name)]) / shares
        return total

    def posterior(self, common: np.ndarray, values: np.ndarray) -> xr.Dataset:
        """Draws (chain, draw, ...) as the named variables of `model.pymc`."""
        chains, draws = common.shape[:2]
        common, values = (x.reshape(chains * draws, *x.shape[2:]) for x in (common, values))
        built, dims = self._built, self._built.named_vars_to_dims
        free = {rv: self._free_variable(rv.name, common, values) for rv in built.free_RVs}
        inputs = {rv: pt.tensor(shape=(None, *rv.type.shape)) for rv in free}
        named = [*free, *built.deterministics]
        expand = pytensor.function([*inputs.values()], vectorize_graph(named, inputs), mode=EAGER)
        samples = xr.Dataset(
            {
                each.name: (("sample", *dims.get(each.name, ())), array)
                for each, array in zip(named, expand(*free.values()), strict=True)
            }
        )
        samples = self._model.hierarchy.uncentre(samples)
        variables = {
            name: (("chain", "draw", *x.dims[1:]), x.data.reshape(chains, draws, *x.shape[1:]))
            for name, x in samples.items()
        }
        coords = {dim: list(self._model.coords[str(dim)]) for dim in set(samples.dims) - {"sample"}}
        return xr.Dataset(variables, {"chain": range(chains), "draw": range(draws), **coords})

    def _top(self, name: str) -> int:
        """The column that a named prior is about."""
        return self._column.get((f"{name}_top", 0), self._column[name, 0])

    def _free_variable(self, label: str, common: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Draws of a free variable of the centred PyMC model."""
        name = max((name for name in self._tiers if label.startswith(f"{name}_")), key=len)
        tier, part = self._tiers[name], label.removeprefix(f"{name}_")
        parameter = tier.parameter
        terms = [index for key, index in self._common.items() if key[0] == label]
        match part:
            case "loc":
                return common[:, terms[0]]
            case "sd":
                return np.exp(common[:, terms[0]])
            case "effect_raw":
                return common[:, terms]
            case "slope_sd":
                return np.exp(common[:, terms])
            case "natural_raw":
                top = values[..., self._top(name)]
                top = top if parameter.pooling == "independent" else top[:, 0]
                return self._model.units.to_user(parameter.from_link(top), parameter.unit)
            case "slope_raw":
                count = sum(key[0] == tier.names.slope_sd for key in self._common)
                columns = [self._column[tier.names.slope, term] for term in range(count)]
            case _:
                columns = [self._column[name, 0]]
        found = values[..., columns]
        if not (tier.linear or (tier.hierarchical and tier.centred and part == "raw")):
            found = found - np.einsum("ikc,sc->sik", self.group.design[:, columns], common)
            found = found / np.exp(common @ self.group.spread[columns].T)[:, None]
        return found if part == "slope_raw" else found[..., 0]

    def _columns_of(self, tier: Tier) -> Iterator[tuple[Key, _Column]]:
        name, parameter, design = tier.name, tier.parameter, tier.design
        top = (float(parameter.to_link(parameter.median)), parameter.top_width)
        if name in self._named:
            top = (self._named[name].mean, self._named[name].sd)
        mean: dict[Key, np.ndarray | float] = {}
        offset, sd = 0.0, self._spread(tier.names.sd, 0, parameter.between, tier.hierarchical)
        if parameter.pooling == "independent":
            offset, sd = top
        else:
            self._priors[tier.names.loc, 0], mean[tier.names.loc, 0] = top, 1.0
            if name in self._named and (tier.hierarchical or design):
                yield (f"{name}_top", 0), _Column(dict(mean))
        for term in range(len(design.terms) if design else 0):
            assert design is not None
            effect, within = (tier.names.effect_raw, term), term - design.between.shape[1]
            self._priors[effect] = (0.0, parameter.effect)
            if within < 0:
                mean[effect] = design.between[:, term]
                continue
            random = tier.hierarchical and within < design.n_random
            slope_sd = self._spread(tier.names.slope_sd, within, parameter.between / 2, random)
            yield (tier.names.slope, within), _Column({effect: 1.0}, sd=slope_sd)
        if name in self._named and parameter.pooling == "independent" and mean:
            yield (f"{name}_shift", 0), _Column(mean)
            mean = {}
        yield (name, 0), _Column(mean, offset, sd)

    def _spread(self, label: str, term: int, scale: float, wanted: bool) -> Key | float | None:
        if not wanted:
            return None
        self._priors[label, term] = (math.log(scale), 0.64)
        return label, term

    def _group(self, columns: list[_Column]) -> Group:
        n_own, size = sum(each.sd is not None for each in columns), len(self._common)
        design = np.zeros((len(self._model.trials.subjects), len(columns), size))
        spread, spread_offset = np.zeros((n_own, size)), np.zeros(n_own)
        for index, column in enumerate(columns):
            for key, weight in column.mean.items():
                design[:, index, self._common[key]] = weight
            if isinstance(column.sd, tuple):
                spread[index, self._common[column.sd]] = 1
            elif column.sd is not None:
                spread_offset[index] = math.log(column.sd)
        centre, width = np.array([*self._priors.values()]).reshape(size, 2).T.copy()
        offset = np.array([each.offset for each in columns])
        return Group(
            design, offset, spread, spread_offset, np.full((n_own, n_own), -1), centre, width
        )

    def _tabulate(self, tier: Tier) -> _NamedPrior:
        parameter, links = tier.parameter, pt.vector()
        natural = self._model.units.to_user(parameter.from_link(links, pt), parameter.unit)
        variable = self._built[tier.names.natural_raw]
        logp = pm.logp(variable, natural[:, None] if variable.ndim else natural)
        logp = (logp[:, 0] if variable.ndim else logp) + pt.log(pt.grad(natural.sum(), links))
        evaluate = pytensor.function([links], logp, mode=EAGER)
        grid = parameter.to_link(parameter.median) + _GRID
        for _ in range(2):  # the second grid suits the distribution's own place and width
            with np.errstate(all="ignore"):
                density = np.nan_to_num(evaluate(grid), nan=-1e10, posinf=-1e10, neginf=-1e10)
            weights = np.exp(density - density.max())
            mean = float(np.average(grid, weights=weights))
            sd = max(float(np.average((grid - mean) ** 2, weights=weights)) ** 0.5, 1e-3)
            table, grid = _NamedPrior(grid, density, mean, sd), mean + sd * _GRID
        return table
