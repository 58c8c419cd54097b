"""How well subjects' values in one session agree with those in another."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
import xarray as xr

from hafvf_pymc.errors import InputError
from hafvf_pymc.model.correlations import Member
from hafvf_pymc.model.hierarchy import Hierarchy
from hafvf_pymc.model.names import CORRELATION
from hafvf_pymc.model.tier import Tier
from hafvf_pymc.posterior.record import Posterior
from hafvf_pymc.posterior.separate_sessions import separate_estimates

_FEWEST_SUBJECTS = 3  # any two points lie on a line


def reliability(fit: Posterior, prob: float) -> pd.DataFrame:
    hierarchy = fit.model.hierarchy
    sessions, joint = hierarchy.sessions, hierarchy.correlations
    if sessions is None:
        raise InputError(
            "This model has no sessions. Fit one with hv.Model(..., sessions='session'), naming "
            "the column that says which session each trial is from."
        )
    if not joint:
        raise InputError(
            "No parameter is hierarchical, so none has a reliability. That takes several subjects, "
            "and priors such as {'learning_rate': 'hierarchical'}."
        )
    if fit.run["method"] == "map":
        raise InputError("A mode has no intervals. Fit again without method='map'.")
    draws = fit.samples().transpose("sample", ...)
    means, sds = (joint.stacked(each)[:, 0] for each in _moments(hierarchy, draws))
    points = fit.remember("separate sessions", lambda: separate_estimates(fit))
    responded = _responded(fit)
    rows = {}
    for pair, (i, j), (a, b) in _retests(hierarchy):
        r = draws[CORRELATION].to_numpy()[:, pair]
        spread = sds[:, i] ** 2 + sds[:, j] ** 2 + (means[:, i] - means[:, j]) ** 2
        both = responded[:, a] & responded[:, b]
        rows[joint.members[i].quantity, f"{sessions.labels[a]}, {sessions.labels[b]}"] = {
            **_interval("correlation", r, prob),
            **_interval("icc", 2 * r * sds[:, i] * sds[:, j] / spread, prob),
            "point_correlation": _pearson(points[both, i], points[both, j]),
            "subjects": int(both.sum()),
        }
    index = pd.MultiIndex.from_tuples(list(rows), names=["parameter", "sessions"])
    table = pd.DataFrame(list(rows.values()), index)
    if fit.approximate:
        table["approximate"] = fit.run["method"]
    return table.droplevel("sessions") if len(sessions) == 2 else table


def _retests(hierarchy: Hierarchy) -> Iterator[tuple[int, tuple[int, int], tuple[int, int]]]:
    """Each pair that is one quantity in two sessions: its index, members and sessions."""
    joint, labels = hierarchy.correlations, hierarchy.coords()["session"]
    for pair, (i, j) in enumerate(joint.pairs.T):
        first: Member = joint.members[i]
        second: Member = joint.members[j]
        if first.quantity == second.quantity:
            yield pair, (i, j), (labels.index(first.session), labels.index(second.session))


def _responded(fit: Posterior) -> np.ndarray:
    """Whether any response was scored: (subject, session)."""
    sessions, made = fit.model.hierarchy.sessions, fit.model.observations
    assert sessions is not None
    responded = np.zeros_like(sessions.attended)
    responded[made.subject, sessions.of_row[made.row]] = True
    return responded


def _moments(hierarchy: Hierarchy, draws: xr.Dataset) -> list[dict[str, np.ndarray]]:
    """By variable, the sessions' means and their sds: (sample, 1, session[, term])."""
    means, sds = {}, {}
    for tier in hierarchy.values():
        names = tier.names
        if tier.hierarchical:
            means[names.raw] = tier.group_means(draws).mean(axis=1, keepdims=True)
            sds[names.raw] = draws[names.sd].to_numpy()[:, None]
        if tier.n_random:
            means[names.slope_raw] = _mean_slopes(tier, draws)[:, None]
            sds[names.slope_raw] = draws[names.slope_sd].to_numpy()[:, None]
    return [means, sds]


def _mean_slopes(tier: Tier, draws: xr.Dataset) -> np.ndarray:
    """Each random slope's mean in each session, with the interactions that add to it there."""
    assert tier.within is not None
    effects, found = draws[tier.names.effect_raw].to_numpy()[:, -tier.within.shape[1] :], []
    for session in range(tier.shape[1]):
        columns = tier.within[tier.session == session]
        random = np.column_stack([columns[:, : tier.n_random], np.ones(len(columns))])
        found.append(effects @ np.linalg.lstsq(random, columns)[0][:-1].T)
    return np.stack(found, axis=1)


def _interval(name: str, draws: np.ndarray, prob: float) -> dict[str, float]:
    ends = np.quantile(draws, [0.5, (1 - prob) / 2, (1 + prob) / 2])
    return dict(zip((name, f"{name}_lower", f"{name}_upper"), ends, strict=True))


def _pearson(first: np.ndarray, second: np.ndarray) -> float:
    return np.corrcoef(first, second)[0, 1] if len(first) >= _FEWEST_SUBJECTS else np.nan
