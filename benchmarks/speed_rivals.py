"""The JAX contenders of speed.py, which runs this file in an environment that has pyhgf.

    python speed_rivals.py {pyhgf,jax} STUDY.npz

Both score the same reports as `Report` does, in double precision, with a gradient in each
subject's parameters. Neither has a hierarchy to pay for. The first line printed is the
log-likelihood; each line then read is answered with the CPU seconds of one evaluation.
"""

import sys
import time

# Before JAX: pyhgf selects XLA's faster CPU runtime for scans, which both contenders then get.
from pyhgf.model import Network

# isort: split
import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import digamma, polygamma

jax.config.update("jax_enable_x64", True)

SWEEPS = 6


def forget(theta, prior, u):
    (mu, kappa, alpha, beta), (mu0, kappa0, alpha0, beta0) = theta, prior
    mixed = u * kappa + (1 - u) * kappa0
    between = 0.5 * u * (1 - u) * kappa * kappa0 * (mu - mu0) ** 2 / mixed
    mean = (u * kappa * mu + (1 - u) * kappa0 * mu0) / mixed
    return mean, mixed, u * alpha + (1 - u) * alpha0, u * beta + (1 - u) * beta0 + between


def observe(theta, x):
    mu, kappa, alpha, beta = theta
    squares = 0.5 * kappa * (x - mu) ** 2 / (kappa + 1)
    return mu + (x - mu) / (kappa + 1), kappa + 1, alpha + 0.5, beta + squares


def partition_slopes(theta, prior, at):
    """A′, A″ and A‴ in the weight. XLA drops those that are not used."""
    (mu, kappa, alpha, beta), (mu0, kappa0, alpha0, beta0), (m, k, a, b) = theta, prior, at
    d, q = alpha - alpha0, (kappa - kappa0) / k
    b1 = (beta - beta0 + 0.5 * (kappa * (mu - m) ** 2 - kappa0 * (mu0 - m) ** 2)) / b
    b2 = -((kappa * (mu - m) - kappa0 * (mu0 - m)) ** 2) / (k * b)
    l2, l3 = b2 - b1**2, 2 * b1**3 - 3 * (q + b1) * b2
    return (
        d * (digamma(a) - jnp.log(b)) - a * b1 - q / 2,
        d**2 * polygamma(1, a) - 2 * d * b1 - a * l2 + q**2 / 2,
        d**3 * polygamma(2, a) - 3 * d * l2 - a * l3 - q**3,
    )


def moments(p):
    total = p[0] + p[1]
    return p[0] / total, p[0] * p[1] / (total**2 * (total + 1))


def natural_gradient(p, by_mean, by_variance):
    force = jax.vjp(moments, p)[1]((by_mean, by_variance))[0]
    a, b, s = polygamma(1, p[0]), polygamma(1, p[1]), polygamma(1, p[0] + p[1])
    scale = a * b - s * (a + b)
    return ((b - s) * force[0] + s * force[1]) / scale, (s * force[0] + (a - s) * force[1]) / scale


def damped(p, start, move):
    r = (start + move) / p - 1
    z = r / jnp.sqrt(4 + r**2)
    return p * (2 + z) / (2 - z)


def hafvf_means(p, outcomes):
    prior = (p["mu0"], p["kappa0"], p["alpha0"], p["beta0"])
    phi0 = (1 + p["phi0_mode"] * p["phi0_weight"], 1 + (1 - p["phi0_mode"]) * p["phi0_weight"])

    def step(state, x):
        theta, phi, psi = state
        d = (phi[0] - phi0[0], phi[1] - phi0[1])

        def along(order, at, power):
            f = digamma if order == 0 else lambda value: polygamma(order, value)
            parts = d[0] ** power * f(at[0]) + d[1] ** power * f(at[1])
            return parts - (d[0] + d[1]) ** power * f(at[0] + at[1])

        def sweep(_, now):
            phi, psi = now
            (u, v), (c, w) = moments(phi), moments(psi)
            star, carried = forget(theta, prior, u), (phi0[0] + c * d[0], phi0[1] + c * d[1])
            first, second, third = partition_slopes(theta, prior, star)
            gain = partition_slopes(theta, prior, observe(star, x))[0] - first
            phi_move = natural_gradient(phi, gain - v * third / 2, -second / 2)
            by_c = along(0, phi, 1) - along(0, carried, 1) - w * along(2, carried, 3) / 2
            psi_move = natural_gradient(psi, by_c, -along(1, carried, 2) / 2)
            phi = tuple(map(damped, phi, carried, phi_move))
            return phi, tuple(map(damped, psi, state[2], psi_move))

        phi, psi = jax.lax.fori_loop(0, SWEEPS, sweep, (phi, psi))  # unrolled, XLA takes minutes
        theta = observe(forget(theta, prior, moments(phi)[0]), x)
        return (theta, phi, psi), theta[0]

    return jax.lax.scan(step, (prior, phi0, (p["psi0_1"], p["psi0_2"])), outcomes)[1]


def hgf_means_function():
    network = Network().add_nodes().add_nodes(value_children=0).add_nodes(volatility_children=1)
    network.create_belief_propagation_fn()

    def means(p, outcomes):
        nodes = jax.tree.map(lambda leaf: leaf, network.attributes)
        nodes[0]["precision"] = nodes[0]["expected_precision"] = p["input_precision"]
        nodes[1]["tonic_volatility"], nodes[2]["tonic_volatility"] = p["omega1"], p["omega2"]
        count = len(outcomes)
        inputs = (outcomes[:, None],), (np.ones(count, int),), np.ones(count), None
        return jax.lax.scan(network.scan_fn, nodes, inputs)[1][1]["mean"]

    return means


def main(which, path):
    study = dict(np.load(path))
    outcomes, reports, (low, high) = (study.pop(k) for k in ("outcomes", "reports", "limits"))
    means = hafvf_means
    if which == "pyhgf":
        means = hgf_means_function()
        own = {"input_precision": 10.0, "omega1": -3.0, "omega2": -4.0}
        study = {name: study[name] for name in ("report_noise", "lapse")}
        study |= {name: np.full(len(outcomes), value) for name, value in own.items()}

    def of_subject(p, seen, stated):
        density = jax.scipy.stats.t.pdf(stated, 4, means(p, seen), p["report_noise"])
        return jnp.log((1 - p["lapse"]) * density + p["lapse"] / (high - low)).sum()

    evaluate = jax.jit(jax.value_and_grad(lambda *data: jax.vmap(of_subject)(*data).sum()))
    arguments = jax.device_put((study, outcomes, reports))
    value, gradient = evaluate(*arguments)
    if not all(np.isfinite(part).all() for part in [value, *gradient.values()]):
        raise SystemExit(f"{which} gave a value or a gradient that is not finite.")
    print(float(value), flush=True)
    for _ in sys.stdin:
        start = time.process_time()  # JAX computes on threads of its own
        jax.block_until_ready(evaluate(*arguments))
        print(time.process_time() - start, flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
