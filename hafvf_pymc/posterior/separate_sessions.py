"""The estimates that each session would have given if it had been fitted alone.

The fit's own estimates borrow from a subject's other sessions, so correlating them overstates the
agreement. Here each subject and session has only its own responses, and the fitted group of that
session as its prior. Its posterior mean is found by adaptive importance sampling.
"""

from typing import NamedTuple, Self

import numpy as np
import xarray as xr
from scipy import sparse, special, stats

from hafvf_pymc._util.chunks import chunks
from hafvf_pymc.model.replay import log_likelihood
from hafvf_pymc.model.spec import ModelSpec
from hafvf_pymc.posterior.record import Posterior

_ROUNDS = (250, 750)  # draws
_DEGREES = 8  # of freedom of the proposal, whose tails must outlast the posterior's
_WIDENING = 1.5  # of the fit's covariance: one session knows less than all do


class _Proposal(NamedTuple):
    """A multivariate t for each subject and session."""

    mean: np.ndarray  # (subject, session, value)
    covariance: np.ndarray

    @classmethod
    def fitted(cls, points: np.ndarray, weights: np.ndarray) -> Self:
        mean = np.einsum("nis,nisk->isk", weights, points)
        gaps = points - mean
        return cls(mean, np.einsum("nis,nisk,nisl->iskl", weights, gaps, gaps))

    def draw(self, count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Points (draw, subject, session, value), and their log density but for a constant."""
        size = self.mean.shape[-1]
        standard = stats.multivariate_t(np.zeros(size), df=_DEGREES)
        noise = standard.rvs(count * self.mean.size // size, rng).reshape(count, *self.mean.shape)
        root = np.linalg.cholesky(self.covariance + 1e-9 * np.eye(size))
        density = standard.logpdf(noise.reshape(-1, size)).reshape(noise.shape[:-1])
        return self.mean + (root @ noise[..., None])[..., 0], density


def separate_estimates(fit: Posterior) -> np.ndarray:
    """Each subject's deviation from the group, in sds on the link scale: (subject, member)."""
    model, draws = fit.model, fit.samples()
    hierarchy, joint = model.hierarchy, model.hierarchy.correlations
    group = draws.median("sample").expand_dims("sample")
    of_member = np.array([each.session for each in joint.members])
    members = np.array([np.flatnonzero(of_member == label) for label in model.coords["session"]])
    correlations = joint.matrices(draws).mean(axis=0)[members[..., None], members[:, None]]
    precision, in_order = np.linalg.inv(correlations), np.argsort(members.ravel())

    def flat(points: np.ndarray) -> np.ndarray:
        return points.reshape(*points.shape[:-2], -1)[..., in_order]

    points = joint.stacked(hierarchy.deviations(draws, group))[..., members]
    first = _Proposal.fitted(points, np.full(points.shape[:-1], 1 / len(points)))
    proposal = first._replace(covariance=_WIDENING * first.covariance)
    rng = np.random.default_rng(0)
    for count in _ROUNDS:
        points, proposed = proposal.draw(count, rng)
        copies = group.isel(sample=np.zeros(count, int))
        likelihood = _by_session(model, hierarchy.subjects_at(copies, joint.split(flat(points))))
        prior = -0.5 * np.einsum("nisk,skl,nisl->nis", points, precision, points)
        weights = special.softmax(likelihood + prior - proposed, axis=0)
        proposal = _moved(proposal, points, weights)
    return flat(_Proposal.fitted(points, weights).mean)


def _moved(proposal: _Proposal, points: np.ndarray, weights: np.ndarray) -> _Proposal:
    """To the weighted points; but few effective ones say little about the covariance."""
    found, effective = _Proposal.fitted(points, weights), 1 / (weights**2).sum(axis=0)
    share = (effective / (effective + 3 * points.shape[-1]))[..., None, None]
    return found._replace(covariance=share * found.covariance + (1 - share) * proposal.covariance)


def _by_session(model: ModelSpec, samples: xr.Dataset) -> np.ndarray:
    """The log-likelihood: (sample, subject, session)."""
    sessions, made = model.hierarchy.sessions, model.observations
    assert sessions is not None
    owner = made.subject * len(sessions) + sessions.of_row[made.row]
    places = (np.arange(len(made)), owner)
    add = sparse.csr_array((np.ones(len(made)), places), (len(made), sessions.attended.size))
    with np.errstate(all="ignore"):
        parts = chunks(samples.sizes["sample"], 16 * len(made))
        total = np.vstack([log_likelihood(model, samples.isel(sample=p)) @ add for p in parts])
    return np.where(np.isfinite(total), total, -1e300).reshape(-1, *sessions.attended.shape)
