"""Runs one response on given beliefs, with no learner around it."""

import numpy as np
import pytensor.tensor as pt
from numpy.testing import assert_allclose
from scipy import stats

import hafvf_pymc as hv
from hafvf_pymc._util.eager import Eager
from hafvf_pymc.core.units import Units
from hafvf_pymc.model.graph import draw_prior
from hafvf_pymc.model.replay import log_likelihood
from hafvf_pymc.responses.base import Situation

STANDARD = Units()


class Case:
    """One situation. Keywords are beliefs, with a value for each option, or parameters."""

    def __init__(self, response, *, offered=None, last=None, units=STANDARD, **inputs):
        self.response, self.inputs = response, {k: np.array(v, float) for k, v in inputs.items()}
        n = len(inputs["mean"])
        self.known = {
            "offered": np.ones(n) if offered is None else np.array(offered, float),
            "previous_choice": 1.0 * (np.arange(n) == last),
            "previous_report": float(last or 0),
            "has_reported": float(last is not None),
        }

        def law(x, known):
            x, known = (
                {k: pt.specify_shape(v, (None, n)[: v.ndim]) for k, v in each.items()}
                for each in (x, known)
            )
            beliefs = {name: x[name] for name in response.reads}
            return response.law(Situation(beliefs=beliefs, units=units, **known), x)

        def logp(x, known, observed):
            return {"logp": response.logp(observed["value"], *law(x, known))}

        def gradient(x, known, observed):
            cost = logp(x, known, observed)["logp"].sum()
            return dict(zip(x, pt.grad(cost, list(x.values())), strict=True))

        self._law = Eager(lambda *groups: dict(enumerate(law(*groups))))
        self._logp, self._gradient = Eager(logp), Eager(gradient)

    def _repeated(self, count, changes):
        return [
            {k: np.repeat(np.array(v, float)[None], count, axis=0) for k, v in group.items()}
            for group in (self.inputs | changes, self.known)
        ]

    def _run(self, function, values, changes):
        values = np.asarray(values, self.response.dtype)
        with np.errstate(all="ignore"):
            return function(*self._repeated(len(values), changes), {"value": values})

    def logp(self, values, **changes):
        return self._run(self._logp, values, changes)["logp"]

    def density(self, values, **changes):
        return np.exp(self.logp(values, **changes))

    def draw(self, count):
        law = [np.repeat(v, count, axis=0) for v in self._law(*self._repeated(1, {})).values()]
        return self.response.draw(np.random.default_rng(0), *law)

    def check_gradient(self, values, tolerance=1e-6):
        for name, found in self._run(self._gradient, values, {}).items():
            point = self.inputs[name]
            moves = 1e-6 * np.eye(point.size).reshape(-1, *point.shape)
            expected = [
                (self.logp(values, **{name: point + h}) - self.logp(values, **{name: point - h}))
                for h in moves
            ]
            expected = np.transpose(expected).reshape(found.shape) / 2e-6
            assert_allclose(found, expected, rtol=tolerance, atol=tolerance, err_msg=name)

    def check_finite(self, values, **changes):
        assert np.isfinite(self.logp(values, **changes)).all()
        for name, found in self._run(self._gradient, values, changes).items():
            assert np.isfinite(found).all(), name


def assert_frequencies(counts, chances):
    counts, chances = np.ravel(counts), np.ravel(chances)
    assert_allclose(chances.sum(), 1, atol=1e-5)
    possible = chances > 0
    assert counts[~possible].sum() == 0
    expected = chances[possible] / chances.sum() * counts.sum()
    assert stats.chisquare(counts[possible], expected).pvalue > 1e-3


def integrals(density, edges, nodes=40):
    """Over each interval between the edges, by Gauss–Legendre."""
    x, w = np.polynomial.legendre.leggauss(nodes)
    half = np.diff(edges)[:, None] / 2
    points = np.asarray(edges)[:-1, None] + half * (1 + x)
    return (density(points.ravel()).reshape(points.shape) * half * w).sum(axis=1)


def scores(trials, response, fixed, learner=None, outcome_scale=(0.3, 2.0)):
    """A whole model's log-likelihood of each response, with `fixed` in the user's units."""
    model = hv.Model(trials, learner, response, priors=fixed, outcome_scale=outcome_scale)
    return log_likelihood(model, draw_prior(model, 1, 0))[0]
