"""A mixture of normals over each subject's own values, from which jumps between modes are drawn."""

import numpy as np

COMPONENTS = 6  # proposed equally often, so a rare mode is tried as often as a common one
_WIDENED = 2.0  # the last component is all draws' normal, with this many times their sd
_ROUNDS = 12


def fit_mixture(draws: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """From draws (subject, draw, column), by EM: means (subject, component, column), and the
    Cholesky factors of the covariances."""
    count, width = draws.shape[1:]
    whole = _moments(draws, np.ones((len(draws), 1, count)), 1e-8 * np.eye(width), 1)
    means = _far_apart(draws, np.linalg.inv(whole[1][:, 0]), rng)
    roots = np.broadcast_to(0.5 * whole[1], (*means.shape, width))
    sizes, floor = np.ones((*means.shape[:2], 1)), 0.02 * whole[1] @ whole[1].mT
    for _ in range(_ROUNDS):
        standard = (draws[:, None] - means[:, :, None]) @ np.linalg.inv(roots).mT
        volume = np.log(roots.diagonal(axis1=2, axis2=3)).sum(axis=-1, keepdims=True)
        score = np.log(sizes) - volume - 0.5 * np.einsum("skni,skni->skn", standard, standard)
        shares = np.exp(score - score.max(axis=1, keepdims=True)) + 1e-9
        shares /= shares.sum(axis=1, keepdims=True)
        means, roots = _moments(draws, shares, floor, width + 2)
        sizes = shares.sum(axis=-1, keepdims=True)
    return np.concatenate([means, whole[0]], 1), np.concatenate([roots, _WIDENED * whole[1]], 1)


def _moments(
    draws: np.ndarray, shares: np.ndarray, guess: np.ndarray, guess_count: int
) -> tuple[np.ndarray, np.ndarray]:
    sizes = shares.sum(axis=-1, keepdims=True)
    means = shares @ draws / sizes
    centred = draws[:, None] - means[:, :, None]
    scatter = (centred * shares[..., None]).mT @ centred + guess_count * guess
    return means, np.linalg.cholesky(scatter / (sizes[..., None] + guess_count))


def _far_apart(draws: np.ndarray, whitening: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """First means, as in k-means++."""
    standard, subjects = draws @ whitening.mT, np.arange(len(draws))
    distance, picked = np.full(draws.shape[:2], 1e6), []
    for _ in range(COMPONENTS - 1):
        picked.append((distance / rng.exponential(size=distance.shape)).argmax(axis=1))
        gaps = ((standard - standard[subjects, picked[-1], None]) ** 2).sum(axis=-1)
        distance = np.minimum(distance, gaps)
    return draws[subjects[:, None], np.transpose(picked)]
