"""Coordinates in which a hierarchical posterior is close to a standard normal.

Centred variables suit well-measured values and non-centred ones suit the rest. A real study has
both, and a subject's parameters also trade off. So each subject's likelihood is approximated by a
normal one, and a subject's coordinates are its standardised distance from where that and the group
would put it. The Jacobian is exact: a poor approximation costs time, and never biases the draws.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from hafvf_pymc.inference.density import Density
from hafvf_pymc.inference.guided.correlation import pull_back
from hafvf_pymc.inference.guided.entry import entry_point
from hafvf_pymc.inference.guided.group import precision_and_volume
from hafvf_pymc.inference.normal_fit import fit_normal, of_eigenvalues
from hafvf_pymc.model.names import CORRELATION_RAW

type Array = np.ndarray

_DRAWS_PER_COLUMN = 3  # with fewer, a fitted frame is mostly noise


@dataclass(frozen=True)
class Layout:
    """The hierarchy in the density's flat vector. A column is one variable of every subject."""

    own: Array  # (subject, column): positions in the vector
    common: Array  # the other positions
    design: Array  # (subject, column, common): the group's mean is design @ common values
    spread: Array  # (column, common): ln sd is spread @ common values; zero where there is no group
    pairs: Array  # (column, column): the common values that are twice a partial correlation's atanh

    @classmethod
    def of(cls, density: Density) -> Self:
        subject, slices = density.compiled.subject, density.compiled.slices
        count = len(density.model.trials.subjects)
        own = np.array([np.flatnonzero(subject == each) for each in range(count)], int)
        common = np.flatnonzero(subject < 0)
        design, spread = np.zeros((*own.shape, len(common))), np.zeros((own.shape[1], len(common)))

        def among(positions: Array, name: str) -> Array:
            part = slices.get(name, slice(0, 0))
            return np.flatnonzero((positions >= part.start) & (positions < part.stop))

        for tier in density.model.hierarchy.values():
            names = tier.names
            effects = among(common, names.effect_raw)
            n = 0 if tier.design is None else tier.design.between.shape[1]
            if tier.linear or names.raw in tier.joined:
                columns = among(own[0], names.raw)
                design[:, columns[:, None], among(common, names.loc)] = 1
                spread[columns, among(common, names.sd)] = 1
                if tier.design is not None:
                    between = tier.design.between.reshape(count, len(columns), n)
                    design[:, columns[:, None], effects[:n]] = between
            if tier.n_random and (tier.linear or names.slope_raw in tier.joined):
                slopes = among(own[0], names.slope_raw)
                design[:, slopes.reshape(-1, tier.n_random), effects[n : n + tier.n_random]] = 1
                spread[slopes, among(common, names.slope_sd)] = 1
        joint = density.model.hierarchy.correlations
        members = [among(own[0], each.variable)[each.position] for each in joint.members]
        pairs = joint.placed(members, among(common, CORRELATION_RAW), own.shape[1])
        return cls(own, common, design, spread, pairs)

    @property
    def shared(self) -> Array:
        """For each common value, whether it has no part in `group`."""
        correlates = np.isin(np.arange(len(self.common)), self.pairs)
        return ~(self.design.any(axis=(0, 1)) | self.spread.any(axis=0) | correlates)

    def group(self, common: Array) -> tuple[Array, Array]:
        """The mean (subject, column) and the precision (column, column) that the group gives."""
        precision = precision_and_volume(self.pairs, common / 2, self.spread @ common)[0]
        return self.design @ common, precision

    def pull_back(self, common: Array, precision: Array, gradient: Array) -> Array:
        """A gradient in the group's precision, as one in the common values."""
        product, sd = (gradient + gradient.T) @ precision, np.exp(self.spread @ common)
        by_partials = _by_partials(self.pairs, common, product * sd / sd[:, None])
        return by_partials - product.diagonal() @ self.spread


@entry_point
def _by_partials(pairs: Array, common: Array, cotangent: Array) -> Array:
    gradient = np.zeros(len(common))
    pull_back(pairs, common / 2, cotangent, 0, gradient)
    return gradient / 2


@dataclass(frozen=True)
class Frame:
    """Maps the sampler's vector to the density's.

    A subject's approximate log-likelihood is −½ θᵀ precision θ + θᵀ (pull + coupling @ common).
    """

    layout: Layout
    precision: Array
    pull: Array
    coupling: Array
    # What is left is whitened in blocks: the common values, and each subject's.
    centre: Array
    common_stretch: Array
    own_stretch: Array

    @classmethod
    def first_guess(cls, density: Density) -> Self:
        layout, precision = Layout.of(density), np.zeros(density.size)
        centre = density.compiled.centre.copy()
        for tier in density.model.hierarchy.values():
            if tier.linear or tier.joined or tier.parameter.pooling == "independent":
                part = density.compiled.slices.get(tier.names.raw, slice(0))
                precision[part] = tier.parameter.precision
        means, prior = layout.group(centre[layout.common])
        (count, width), known = layout.own.shape, precision[layout.own]
        pull = known * means + (known + prior.diagonal()) * centre[layout.own]
        centre[layout.own] = 0
        return cls(
            layout,
            known[..., None] * np.eye(width),
            pull,
            np.zeros_like(layout.design),
            centre,
            np.eye(len(layout.common)),
            np.tile(np.eye(width), (count, 1, 1)),
        )

    def around(self, density: Density) -> Callable[[Array], tuple[float, Array]]:
        """The log-density and its gradient in these coordinates."""

        def framed(point: Array) -> tuple[float, Array]:
            with np.errstate(all="ignore"):
                try:
                    x, log_jacobian, pullback = self.place_with_pullback(point)
                except np.linalg.LinAlgError:  # a diverging path, far out
                    return -np.inf, np.zeros(len(point))
                logp, gradient = density(x)
                return logp + log_jacobian, pullback(gradient)

        return framed

    def place(self, points: Array) -> Array:
        """The density's vectors at points (..., coordinate) of this frame."""
        return np.apply_along_axis(lambda point: self.place_with_pullback(point)[0], -1, points)

    def locate(self, x: Array) -> Array:
        """The inverse of `place`, for one vector."""
        own, common = self.layout.own, self.layout.common
        _, _, root, expected = self._given(x[common])
        standard = np.linalg.solve(root.mT, x[own, None])[..., 0] - expected - self.centre[own]
        point = np.empty(len(x))
        point[own] = np.linalg.solve(self.own_stretch, standard[..., None])[..., 0]
        point[common] = np.linalg.solve(self.common_stretch, x[common] - self.centre[common])
        return point

    def fitted(self, density: Density, draws: Array) -> "Frame":
        """A frame for the region of these rough draws (draw, coordinate) of the density."""
        draws = draws[np.sort(np.unique(draws, axis=0, return_index=True)[1])]
        gradients = np.array([density(x)[1] for x in draws])
        finite = np.isfinite(gradients).all(axis=1)
        draws, gradients = draws[finite], gradients[finite]
        own, common = self.layout.own, self.layout.common
        if len(draws) < _DRAWS_PER_COLUMN * max(own.shape[1] + 1, 4):
            return self
        plain = replace(
            self,
            **_normal_likelihoods(self.layout, draws, gradients),
            centre=np.zeros(density.size),
            common_stretch=np.eye(len(common)),
            own_stretch=np.broadcast_to(np.eye(own.shape[1]), self.own_stretch.shape),
        )
        points = np.array([plain.locate(x) for x in draws])
        slopes = np.array(
            [plain.place_with_pullback(p)[2](g) for p, g in zip(points, gradients, strict=True)]
        )
        return replace(
            plain,
            centre=points.mean(axis=0),
            common_stretch=_whitening(points[:, common], slopes[:, common]),
            own_stretch=_whitening(*(each[:, own].swapaxes(0, 1) for each in (points, slopes))),
        )

    def _given(self, common: Array) -> tuple[Array, Array, Array, Array]:
        """The group's mean and precision; then R and y, where θ | group ~ N(Rᵀ y, Rᵀ R)."""
        means, prior = self.layout.group(common)
        root = np.linalg.inv(np.linalg.cholesky(self.precision + prior))
        return means, prior, root, _times(root, self.pull + self.coupling @ common + means @ prior)

    def place_with_pullback(self, point: Array) -> tuple[Array, float, Callable[[Array], Array]]:
        """The density's vector, ln |Jacobian| up to a constant, and the pullback of both."""
        layout, x = self.layout, np.empty(len(point))
        own, common = layout.own, layout.common
        x[common] = self.centre[common] + self.common_stretch @ point[common]
        standard = self.centre[own] + _times(self.own_stretch, point[own])
        means, prior, root, expected = self._given(x[common])
        x[own] = _times(root.mT, expected + standard)

        def pullback(gradient: Array) -> Array:
            g_standard = _times(root, gradient[own])
            g_pull = _times(root.mT, g_standard)
            # A Cholesky factor L moves by L Φ(L⁻¹ dP L⁻ᵀ), with Φ the lower triangle and half
            # of the diagonal.
            terms = root * g_standard[..., None]
            lower = (terms.cumsum(axis=1) - 0.5 * terms) * standard[..., None] + 0.5 * root
            g_prior = g_pull.T @ (means - _times(root.mT, expected))
            g_prior -= (root.mT @ lower).sum(axis=0)
            g_common = gradient[common] + layout.pull_back(x[common], prior, g_prior)
            g_common += (g_pull[:, None] @ self.coupling).sum(axis=(0, 1))
            g_common += ((g_pull @ prior)[:, None] @ layout.design).sum(axis=(0, 1))
            result = np.empty(len(gradient))
            result[common] = g_common @ self.common_stretch
            result[own] = _times(self.own_stretch.mT, g_standard)
            return result

        return x, float(np.log(root.diagonal(axis1=1, axis2=2)).sum()), pullback


def _times(matrices: Array, vectors: Array) -> Array:
    return (matrices @ vectors[..., None])[..., 0]


def _normal_likelihoods(layout: Layout, draws: Array, gradients: Array) -> dict[str, Any]:
    """Regress each subject's likelihood gradient on its values and on those that all share."""
    common, values = draws[:, layout.common], draws[:, layout.own]
    means, prior = map(np.array, zip(*map(layout.group, common), strict=True))
    slopes = (gradients[:, layout.own] + (values - means) @ prior).swapaxes(0, 1)
    shared, width = layout.shared, layout.own.shape[1]
    tied = np.broadcast_to(common[:, shared], (len(slopes), len(draws), shared.sum()))
    curvature, pull = fit_normal(np.concatenate([values.swapaxes(0, 1), tied], axis=-1), slopes)
    coupling = np.zeros_like(layout.design)
    coupling[..., shared] = -curvature[..., width:]
    return {"precision": curvature[..., :width], "pull": pull, "coupling": coupling}


def _whitening(points: Array, gradients: Array) -> Array:
    """The square root of the geometric mean of Cov(points) and Cov(gradients)⁻¹.

    Both are the covariance of a normal. Their mean is the best match to any other density.
    """
    count, width = points.shape[-2:]
    kept = np.where(np.eye(width), 1, count / (count + width))
    spread, steepness = (
        kept * (centred.mT @ centred) / count + 1e-12 * np.eye(width)
        for each in (points, gradients)
        for centred in [each - each.mean(axis=-2, keepdims=True)]
    )
    half = of_eigenvalues(spread, np.sqrt)
    middle = of_eigenvalues(half @ steepness @ half, lambda each: np.maximum(each, 1e-12) ** -0.5)
    return of_eigenvalues(half @ middle @ half, np.sqrt)
