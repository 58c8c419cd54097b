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

type Array = np.ndarray

_DRAWS_PER_COLUMN = 3  # with fewer, a fitted frame is mostly noise


@dataclass(frozen=True)
class Layout:
    """The hierarchy in the density's flat vector. A column is one variable of every subject."""

    own: Array  # (subject, column): positions in the vector
    common: Array  # the other positions
    design: Array  # (subject, column, common): the group's mean is design @ common values
    spread: Array  # (column, common): ln sd is spread @ common values; zero where there is no group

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
            if not tier.linear:
                continue
            column, slopes = among(own[0], tier.names.raw), among(own[0], tier.names.slope_raw)
            design[:, column, among(common, tier.names.loc)] = 1
            spread[column, among(common, tier.names.sd)] = 1
            if tier.design is not None:
                effects, n = among(common, tier.names.effect_raw), tier.design.between.shape[1]
                design[:, column, effects[:n]] = tier.design.between
                design[:, slopes, effects[n : n + len(slopes)]] = 1
                spread[slopes, among(common, tier.names.slope_sd)] = 1
        return cls(own, common, design, spread)

    def group(self, common: Array) -> tuple[Array, Array]:
        """The mean (subject, column) and the precision (column,) that the group gives."""
        return self.design @ common, np.exp(-2 * (self.spread @ common))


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
            if tier.linear or tier.parameter.pooling == "independent":
                part = density.compiled.slices.get(tier.names.raw, slice(0))
                precision[part] = tier.parameter.precision
        means, prior = layout.group(centre[layout.common])
        (count, width), known = layout.own.shape, precision[layout.own]
        pull = known * means + (known + prior) * centre[layout.own]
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
        root = np.linalg.inv(np.linalg.cholesky(self.precision + np.diag(prior)))
        return means, prior, root, _times(root, self.pull + self.coupling @ common + prior * means)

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
            g_prior = (g_pull * (means - _times(root.mT, expected))).sum(axis=0)
            g_prior -= (root * lower).sum(axis=(0, 1))
            g_common = gradient[common] - 2 * (g_prior * prior) @ layout.spread
            g_common += (g_pull[:, None] @ self.coupling).sum(axis=(0, 1))
            g_common += ((g_pull * prior)[:, None] @ layout.design).sum(axis=(0, 1))
            result = np.empty(len(gradient))
            result[common] = g_common @ self.common_stretch
            result[own] = _times(self.own_stretch.mT, g_standard)
            return result

        return x, float(np.log(root.diagonal(axis1=1, axis2=2)).sum()), pullback


def _times(matrices: Array, vectors: Array) -> Array:
    return (matrices @ vectors[..., None])[..., 0]


def _normal_likelihoods(layout: Layout, draws: Array, gradients: Array) -> dict[str, Any]:
    """Regress each subject's likelihood gradient on its values and on those that all share.

    For a normal likelihood this is exact, however badly the draws have mixed.
    """
    common, values = draws[:, layout.common], draws[:, layout.own]
    means, prior = map(np.array, zip(*map(layout.group, common), strict=True))
    slopes = (gradients[:, layout.own] + prior[:, None] * (values - means)).swapaxes(0, 1)
    values = values.swapaxes(0, 1)
    shared = ~(layout.design.any(axis=(0, 1)) | layout.spread.any(axis=0))
    others = np.column_stack([np.ones(len(draws)), common[:, shared]])
    project = np.linalg.pinv(others)
    x, y = (each - others @ (project @ each) for each in (values, slopes))

    scale = x.std(axis=1, keepdims=True) + 1e-12
    x, y = x / scale, y * scale
    # Least squares over symmetric matrices is a Lyapunov equation.
    variances, axes = np.linalg.eigh(x.mT @ x)
    cross = axes.mT @ (x.mT @ y + y.mT @ x) @ axes
    fitted = -axes @ (cross / (variances[:, None] + variances[..., None] + 1e-9)) @ axes.mT
    precision = _of_eigenvalues(fitted, lambda each: np.maximum(each, 0)) / (scale.mT * scale)

    rest = (project @ (slopes + values @ precision)).mT
    coupling = np.zeros_like(layout.design)
    coupling[..., shared] = rest[..., 1:]
    return {"precision": precision, "pull": rest[..., 0], "coupling": coupling}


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
    half = _of_eigenvalues(spread, np.sqrt)
    middle = _of_eigenvalues(half @ steepness @ half, lambda each: np.maximum(each, 1e-12) ** -0.5)
    return _of_eigenvalues(half @ middle @ half, np.sqrt)


def _of_eigenvalues(matrices: Array, function: Callable[[Array], Array]) -> Array:
    values, axes = np.linalg.eigh(matrices)
    return (axes * function(values)[..., None, :]) @ axes.mT
