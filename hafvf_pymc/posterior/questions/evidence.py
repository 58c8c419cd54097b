"""What each subject's own data say about a parameter, with the pull of the group taken out.

A subject's draws follow their likelihood times the group that the other subjects predict. Dividing
by the latter leaves the likelihood, on which a new model of the group can be fitted in a second.
"""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import xarray as xr
from scipy import optimize, stats
from scipy.special import softmax

from hafvf_pymc._util.arguments import check_names
from hafvf_pymc._util.chunks import chunks
from hafvf_pymc.errors import FitWarning, InputError
from hafvf_pymc.model.priors import Settled
from hafvf_pymc.model.spec import ModelSpec
from hafvf_pymc.model.tier import Tier
from hafvf_pymc.posterior.questions.formula_means import Formula
from hafvf_pymc.posterior.record import Posterior

DRAWS = 4000
_BINS = 48
_GROUP_DRAWS = 500
_FEWEST_EFFECTIVE = 100
_TINY = 1e-300


class TooManyGroups(InputError):
    """The new model of the group could not be sampled well."""


@dataclass(frozen=True)
class Evidence:
    """Each subject's likelihood on the link scale, as weights on narrow normal kernels."""

    nodes: np.ndarray  # (subject, bin)
    weights: np.ndarray  # (subject, bin)
    kernel: np.ndarray  # (subject, 1): its variance
    means: np.ndarray  # (subject,): the shrunken posterior means
    # The priors of a new group.
    centre: float
    width: float
    between: float

    @classmethod
    def of(cls, fit: Posterior, name: str) -> "Evidence":
        """`name` is a parameter's, or a slope's as a summary has it.

        With sessions, it stands for each subject's average over them.
        """
        tier, term = _find(fit.model, name)
        parameter, samples = tier.parameter, fit.samples()
        if term is None:
            own, mean, sd = _values(fit.model, tier, samples)
            centre = float(parameter.to_link(parameter.median))
            priors = centre, parameter.width, parameter.between
        else:
            own, mean, sd = _slopes(fit.model, tier, samples, term)
            priors = 0.0, parameter.effect, parameter.between / 2
        joint = fit.model.hierarchy.correlations
        if tier.sessions:
            own, mean = own.mean(axis=-1), mean.mean(axis=-1)
            apart = sd / np.sqrt(len(tier.sessions))
            sd = joint.sd_of_average(samples, name, sd) if tier.hierarchical else apart
        if any(each.quantity == name and not each.block for each in joint.members):
            warnings.warn(
                f"{name} is correlated with other parameters, so what holds of those leaks into "
                "this answer. Put the column in the formulas of all of them, or ask a fit that "
                "was made without `correlated`.",
                FitWarning,
                stacklevel=2,
            )
        some = slice(None, None, -(-len(own) // _GROUP_DRAWS))
        parts = [_likelihood(own[:, i], mean[some, i], sd[some]) for i in range(own.shape[1])]
        nodes, weights, kernel = map(np.array, zip(*parts, strict=True))
        return cls(nodes, weights, kernel[:, None], own.mean(axis=0), *priors)

    def select(self, subjects: np.ndarray) -> "Evidence":
        arrays = ("nodes", "weights", "kernel", "means")
        return replace(self, **{name: getattr(self, name)[subjects] for name in arrays})

    def log_likelihood(self, mean: np.ndarray, sd: np.ndarray) -> np.ndarray:
        """Of normal groups with means (group, subject) and sds (group,)."""
        result = np.empty(len(sd))
        for part in chunks(len(sd), 200 * self.nodes.size):
            variance = sd[part, None, None] ** 2 + self.kernel
            density = _normal(self.nodes, mean[part, :, None], variance)
            result[part] = np.log((density * self.weights).sum(axis=-1) + _TINY).sum(axis=-1)
        return result

    def log_prior_of_sd(self, log_sd: np.ndarray) -> np.ndarray:
        """The model's Weibull prior, as a density of the logarithm."""
        return 2 * log_sd - (np.exp(log_sd) / self.between) ** 2


def draw(log_density: Callable[[np.ndarray], np.ndarray], start: np.ndarray) -> np.ndarray:
    """From a density of a few numbers, (draw, number), by adaptive importance sampling."""
    rng = np.random.default_rng(0)
    with np.errstate(over="ignore", invalid="ignore", divide="ignore"):
        mode = optimize.minimize(lambda x: -log_density(x[None])[0], start)
        centre, spread = mode.x, mode.hess_inv + 1e-4 * np.eye(len(start))
        for count in (DRAWS // 4, DRAWS // 4, DRAWS):
            proposal = stats.multivariate_t(centre, spread, df=5)
            points = proposal.rvs(count, rng)
            ratios = np.nan_to_num(log_density(points), nan=-np.inf) - proposal.logpdf(points)
            weights = softmax(ratios)
            centre = weights @ points
            spread = 0.9 * np.cov(points.T, aweights=weights, ddof=0) + 0.1 * spread
    if 1 / (weights**2).sum() < _FEWEST_EFFECTIVE:
        raise TooManyGroups(
            "The fit's draws cannot answer this for so many groups or columns at once. Name fewer, "
            "or put them in the parameter's `effects` and fit again."
        )
    return rng.permutation(
        points[np.searchsorted(weights.cumsum(), (np.arange(DRAWS) + 0.5) / DRAWS)]
    )


def _normal(x: np.ndarray, mean: np.ndarray, variance: np.ndarray) -> np.ndarray:
    return np.exp((x - mean) ** 2 / (-2 * variance)) / np.sqrt(variance)


def _likelihood(
    own: np.ndarray, mean: np.ndarray, sd: np.ndarray
) -> tuple[np.ndarray, np.ndarray, float]:
    counts, edges = np.histogram(own, _BINS)
    nodes, kernel = (edges[1:] + edges[:-1]) / 2, (edges[1] - edges[0]) ** 2 / 4
    groups = _normal(nodes, mean[:, None], sd[:, None] ** 2 + kernel) + _TINY
    others = groups.mean(axis=0)
    for _ in range(10):  # the draws of the group have seen this subject too, so weigh that out
        others = (groups / (groups @ (counts / others))[:, None]).mean(axis=0)
    weights = counts / others
    return nodes, weights / weights.sum(), kernel


def _find(model: ModelSpec, name: str) -> tuple[Tier, int | None]:
    known: dict[str, tuple[Tier, int | None]] = {}
    for tier in model.hierarchy.values():
        known[tier.name] = tier, None
        for index, term in enumerate(tier.design.within_terms if tier.design else ()):
            if index < tier.n_random:
                known[f"{tier.names.slope}[{term}]"] = tier, index
    check_names("parameter", [name], known)
    parameter = known[name][0].parameter
    if not differs_between_subjects(parameter):
        raise InputError(
            f"{name} is {parameter.pooling}, so it does not differ between subjects. Fit with "
            f"priors={{{name!r}: 'hierarchical'}}."
        )
    if parameter.pooling == "independent" and parameter.distribution:
        raise InputError(f"{name} has no group. Fit with priors={{{name!r}: 'hierarchical'}}.")
    return known[name]


def differs_between_subjects(parameter: Settled) -> bool:
    return parameter.pooling in ("hierarchical", "independent")


type _Draws = tuple[np.ndarray, np.ndarray, np.ndarray]  # subjects' values, their prior mean and sd


def _values(model: ModelSpec, tier: Tier, samples: xr.Dataset) -> _Draws:
    parameter, names = tier.parameter, tier.names
    values = samples[tier.name].transpose("sample", "subject", ...).to_numpy()
    own = parameter.to_link(model.units.to_standard(values, parameter.unit))
    if tier.hierarchical:
        return own, tier.group_means(samples), samples[names.sd].transpose("sample", ...).to_numpy()
    mean = np.full(own.shape, parameter.to_link(parameter.median))
    if tier.design is not None:
        effects = samples[names.effect_raw].transpose("sample", ...).to_numpy()
        between = tier.design.between
        mean += (effects[:, : between.shape[1]] @ between.T).reshape(own.shape)
    return own, mean, np.full(len(own), parameter.top_width)


def _slopes(model: ModelSpec, tier: Tier, samples: xr.Dataset, term: int) -> _Draws:
    """With the share that interactions such as `block:group` add to a subject's slope."""
    assert tier.design is not None
    design, names, random = tier.design, tier.names, tier.n_random
    n, owner = design.between.shape[1], Formula.of(model, tier.name).owner
    slopes = samples[names.slope].transpose("sample", "subject", ...).to_numpy() * design.scale[n:]
    effects = samples[names.effect_raw].transpose("sample", ...).to_numpy()[:, n:]
    added = np.zeros((len(slopes), len(design.between)))
    for each in np.unique(owner):
        rows = design.within[owner == each] - design.within[owner == each].mean(axis=0)
        shares = np.linalg.lstsq(rows[:, :random], rows[:, random:], rcond=1e-10)[0][term]
        added[:, each] = effects[:, random:] @ shares
    sd = samples[names.slope_sd].transpose("sample", ...).to_numpy()[..., term]
    own, mean = slopes[..., term], effects[:, [term]] + added
    return own + added.reshape(own.shape), mean.reshape(own.shape), sd
