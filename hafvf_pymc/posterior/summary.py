"""Tables of estimates, with the convergence figures of each."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from arviz_stats.base.array import BaseArray
from scipy import special

from hafvf_pymc._util.threads import ignoring
from hafvf_pymc.model import names
from hafvf_pymc.model.spec import ModelSpec
from hafvf_pymc.posterior.record import Posterior

FORMATS: dict[str, Any] = {
    "float_format": lambda x: f"{x:.0f}" if 100 <= abs(x) < 1e7 else f"{x:#.3g}",
    "formatters": {"r_hat": "{:.3f}".format},  # its limit is 1.01
    "na_rep": "",
}
_FEWEST_DRAWS = 4  # for ArviZ's R-hat and ESS


class _Statistics(BaseArray):
    def _z_scale(self, ary: np.ndarray) -> np.ndarray:
        """ArviZ's normal scores of ranks, without the overhead of `scipy.stats`."""
        _, place, ties = np.unique(ary, return_inverse=True, return_counts=True)
        ranks = np.cumsum(ties) - (ties - 1) / 2
        return np.asarray(special.ndtri((ranks - 3 / 8) / (ary.size + 1 / 4))[place])


_MEASURES: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "r_hat": _Statistics().rhat,
    "ess_bulk": partial(_Statistics().ess, method="bulk"),
    "ess_tail": partial(_Statistics().ess, method="tail", prob=(0.05, 0.95)),
}


def reported_draws(model: ModelSpec, posterior: xr.Dataset) -> tuple[pd.DataFrame, np.ndarray]:
    """A row that names each reported number, and the draws of all: (number, chain, draw).

    `subject` is None for a number of the group level.
    """
    labels, draws = [], []
    for parameter in [*model.hierarchy, *[names.CORRELATION] * bool(model.hierarchy.correlations)]:
        for part in names.REPORTED:
            if (name := parameter + part) not in posterior or (part and name in model.hierarchy):
                continue
            variable = posterior[name].transpose(..., "chain", "draw")
            dims = variable.dims[:-2]
            axes = [variable[dim].to_numpy() for dim in dims]
            for index in np.ndindex(variable.shape[:-2]):
                place = {dim: str(axis[i]) for dim, axis, i in zip(dims, axes, index, strict=True)}
                subject = place.pop("subject", None)
                label = name + "".join(f"[{term}]" for term in place.values())
                labels.append((label, parameter, part, subject))
            draws.append(variable.to_numpy().reshape(-1, *variable.shape[-2:]))
    table = pd.DataFrame(labels, columns=["parameter", "of", "part", "subject"], dtype=object)
    return table, np.concatenate(draws)


def convergence(draws: np.ndarray, *only: str) -> pd.DataFrame:
    """Rank-normalised R-hat and the bulk and tail ESS; NaN where there are too few draws."""
    table = pd.DataFrame(np.nan, range(len(draws)), list(only or _MEASURES))
    if len(draws) and draws.shape[2] >= _FEWEST_DRAWS:
        with ignoring(RuntimeWarning):  # a chain that never moved
            for name in table.columns:
                if name != "r_hat" or draws.shape[1] > 1:
                    table[name] = _MEASURES[name](draws)
    return table


def summarise(fit: Posterior, level: str, prob: float) -> pd.DataFrame:
    labels, draws = reported_draws(fit.model, fit.posterior)
    wanted = labels["subject"].isna().to_numpy() == (level == "group")
    if not wanted.any() or len(fit.model.trials.subjects) == 1:
        wanted = np.ones(len(labels), bool)
    labels, draws = labels[wanted].reset_index(drop=True), draws[wanted]
    flat = draws.reshape(len(draws), -1)

    if fit.run["method"] == "map":
        table = pd.DataFrame({"mode": flat[:, 0]})
    else:
        lower, median, upper = np.quantile(flat, [(1 - prob) / 2, 0.5, (1 + prob) / 2], axis=1)
        estimates = {"mean": flat.mean(axis=1), "sd": flat.std(axis=1), "median": median}
        table = pd.DataFrame(estimates | {"lower": lower, "upper": upper})
        signed = labels["part"].isin([names.EFFECT, names.SLOPE])
        if (signed := signed | (labels["of"] == names.CORRELATION)).any():
            positive = (flat > 0).mean(axis=1)
            table["p_direction"] = np.where(signed, np.maximum(positive, 1 - positive), np.nan)
    if fit.approximate:
        table["approximate"] = fit.run["method"]
    else:
        table = table.join(convergence(draws))
    by_subject = level == "subject" or labels["subject"].nunique() > 1
    keys = ["parameter", "subject"] if by_subject else ["parameter"]
    return labels[keys].join(table).set_index(keys)
