"""The equations of docs/model.md, one number at a time, sharing no code with the package."""

import math

import mpmath
import numpy as np
from scipy.special import betaln, digamma, zeta

D = [digamma, lambda x: zeta(2, x), lambda x: -2 * zeta(3, x)]


def forget(theta, prior, u):
    """Mixes the natural parameters as they stand, which the kernel never forms."""

    def natural(mu, kappa, alpha, beta):
        return np.array([kappa * mu, kappa, alpha, beta + kappa * mu**2 / 2])

    moment, kappa, alpha, squares = u * natural(*theta) + (1 - u) * natural(*prior)
    return moment / kappa, kappa, alpha, squares - moment**2 / kappa / 2


def observe(theta, x, v):
    mu, kappa, alpha, beta = theta
    squares = kappa * (x - mu) ** 2 / (kappa + 1) + v
    return (kappa * mu + x) / (kappa + 1), kappa + 1, alpha + 0.5, beta + squares / 2


def predict(theta):
    mu, kappa, alpha, beta = theta
    return mu, beta / (alpha - 1) * (1 + 1 / kappa)


def log_partition(theta):
    _, kappa, alpha, beta = theta
    return math.lgamma(alpha) - alpha * math.log(beta) - math.log(kappa) / 2


def partition_slopes(theta, prior, at):
    (mu, kappa, alpha, beta), (mu0, kappa0, alpha0, beta0), (m, k, a, b) = theta, prior, at
    d, q = alpha - alpha0, (kappa - kappa0) / k
    b1 = (beta - beta0 + (kappa * (mu - m) ** 2 - kappa0 * (mu0 - m) ** 2) / 2) / b
    b2 = -((kappa * (mu - m) - kappa0 * (mu0 - m)) ** 2) / (k * b)
    l2, l3 = b2 - b1**2, -3 * q * b2 - 3 * b1 * b2 + 2 * b1**3
    return (
        d * (D[0](a) - math.log(b)) - a * b1 - q / 2,
        d**2 * D[1](a) - 2 * d * b1 - a * l2 + q**2 / 2,
        d**3 * D[2](a) - 3 * d * l2 - a * l3 - q**3,
    )


@mpmath.workdps(30)
def moments(p, n):
    """The mean and variance of wⁿ and their gradients, with digits to spare for cancelling."""
    a, total = mpmath.mpf(p[0]), mpmath.mpf(p[0]) + p[1]

    def power(k):
        by_total = mpmath.digamma(total) - mpmath.digamma(total + k)
        by_a = mpmath.digamma(a + k) - mpmath.digamma(a) + by_total
        return np.array([1, by_a, by_total]) * (mpmath.rf(a, k) / mpmath.rf(total, k))

    if n == 1:  # only to save time
        u, v = a / total, a * p[1] / (total**2 * (total + 1))
        fall = 2 / total + 1 / (total + 1)
        mean = [u, (1 - u) / total, -u / total]
        variance = [v, v * (1 / a - fall), v * (1 / mpmath.mpf(p[1]) - fall)]
    else:
        mean = power(n)
        variance = power(2 * n) - mean * mean[0] * np.array([1, 2, 2])
    mean, variance = np.array(mean, float), np.array(variance, float)
    return mean[0], variance[0], mean[1:], variance[1:]


def fisher(p):
    return np.diag(D[1](p)) - D[1](p.sum())


def along(order, at, d, power):
    return d**power @ D[order](at) - d.sum() ** power * D[order](at.sum())


def divergence(p, q):
    return betaln(*q) - betaln(*p) + along(0, p, p - q, 1)


def damped(p, target):
    r = target / p - 1
    z = r / np.sqrt(4 + r**2)
    return p * (2 + z) / (2 - z)


class PlainFilter:
    """Any number of options that share one belief about stability."""

    def __init__(self, n_options, unobserved, levels, parameters):
        self.unobserved, self.levels, self.p = unobserved, levels, parameters
        self.prior = tuple(parameters[name] for name in ("mu0", "kappa0", "alpha0", "beta0"))
        self.theta, self.lag = [self.prior] * n_options, [1] * n_options
        self.phi = self.phi0 = np.array(parameters.get("phi0", (1, 1)), float)
        self.psi = np.array(parameters.get("psi0", (5, 1)), float)

    def weight(self, phi, n):
        return (self.p["w"] ** n, 0.0) if self.levels == 1 else moments(phi, n)

    def carry(self, psi):
        return (self.p["c"], 0.0) if self.levels == 2 else moments(psi, 1)

    def read(self):
        return [
            forget(theta, self.prior, self.weight(self.phi, n - 1)[0]) if n > 1 else theta
            for theta, n in zip(self.theta, self.lag, strict=True)
        ]

    def targets(self, phi, psi, updates):
        force = np.zeros(2)
        for k, outcome in updates.items():
            u, v, by_u, by_v = moments(phi, self.lag[k])
            star = forget(self.theta[k], self.prior, u)
            first, second, third = partition_slopes(self.theta[k], self.prior, star)
            after = partition_slopes(self.theta[k], self.prior, observe(star, *outcome))[0]
            force += (after - first - v * third / 2) * by_u - second / 2 * by_v
        d, (c, w, *gradients) = self.phi - self.phi0, self.carry(psi)
        carried = self.phi0 + c * d
        phi_target = carried + np.linalg.solve(fisher(phi), force)
        if self.levels == 2:
            return phi_target, psi
        by_c = along(0, phi, d, 1) - along(0, carried, d, 1) - w * along(2, carried, d, 3) / 2
        force = by_c * gradients[0] - along(1, carried, d, 2) / 2 * gradients[1]
        return phi_target, self.psi + np.linalg.solve(fisher(psi), force)

    def step(self, outcomes, variance=0.0, settled=None):
        """Returns the bound. `settled` is a (φ, ψ) to take in place of six sweeps."""
        updates = {}
        for k, x in enumerate(outcomes):
            if not math.isnan(x):
                updates[k] = x, variance
            elif self.unobserved == "delayed":
                self.lag[k] += 1
            elif self.unobserved != "frozen":
                u = {"optimistic": 1, "pessimistic": 0, "mixed": self.weight(self.phi, 1)[0]}
                updates[k] = predict(forget(self.theta[k], self.prior, u[self.unobserved]))

        bound, phi, psi = 0.0, self.phi, self.psi
        if updates and self.levels > 1:
            if settled is None:
                for _ in range(6):
                    phi, psi = map(damped, (phi, psi), self.targets(phi, psi, updates))
            else:
                phi, psi = settled
                self.residual = np.divide(self.targets(phi, psi, updates), settled) - 1
            d, (c, w, *_) = self.phi - self.phi0, self.carry(psi)
            bound -= divergence(phi, self.phi0 + c * d) + divergence(psi, self.psi)
            bound -= w * along(1, self.phi0 + c * d, d, 2) / 2
        for k, outcome in updates.items():
            u, v, *_ = self.weight(phi, self.lag[k])
            star = forget(self.theta[k], self.prior, u)
            bound -= v * partition_slopes(self.theta[k], self.prior, star)[1] / 2
            self.theta[k], self.lag[k] = observe(star, *outcome), 1
            bound += log_partition(self.theta[k]) - log_partition(star) - math.log(2 * math.pi) / 2
        self.phi, self.psi = phi, psi
        return bound


def plain_filter(outcomes, parameters, *, unobserved, stability="shared", levels=3, reset=None):
    """Arrays by the names that `HAFVF.filter` uses."""
    n = outcomes.shape[1]
    groups = [list(range(n))] if stability == "shared" else [[k] for k in range(n)]
    rows, bounds = [], []
    for t, shown in enumerate(outcomes):
        if t == 0 or (reset is not None and reset[t]):
            filters = [PlainFilter(len(group), unobserved, levels, parameters) for group in groups]
        read = [(mu, (b / (k * (a - 1))) ** 0.5) for f in filters for mu, k, a, b in f.read()]
        bounds.append(sum(f.step(shown[group]) for f, group in zip(filters, groups, strict=True)))
        after = [(*each, predict(each)[1], *f.phi, *f.psi) for f in filters for each in f.theta]
        rows.append(np.hstack([read, after]))
    names = ["value", "uncertainty", "mu", "kappa", "alpha", "beta", "predictive_variance"]
    names += ["phi1", "phi2", "psi1", "psi2"][: 2 * (levels - 1)]
    return dict(zip(names, np.transpose(rows, (2, 0, 1)), strict=False), elbo=np.array(bounds))


def parameters_for(levels, **changes):
    upper = {
        1: {"w": 0.85},
        2: {"phi0": (4.5, 1.5), "c": 0.8},
        3: {"phi0": (4.5, 1.5), "psi0": (4, 2)},
    }
    return {"mu0": 0.2, "kappa0": 0.4, "alpha0": 3.0, "beta0": 0.8} | upper[levels] | changes


def simulated_outcomes(seed, trials=16, options=3, subjects=()):
    """With a reversal halfway. A trial may show any number of outcomes, or none."""
    rng, shape = np.random.default_rng(seed), (*subjects, trials, options)
    means = np.linspace(1, -1, options) * np.where(np.arange(trials) < trials / 2, 1, -1)[:, None]
    return np.where(rng.random(shape) < 0.45, rng.normal(means, 0.4, shape), np.nan)
