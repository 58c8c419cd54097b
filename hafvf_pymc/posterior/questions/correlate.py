"""The correlation of a parameter with a measure of the subjects, free of shrinkage."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from hafvf_pymc._util.arguments import check_probability
from hafvf_pymc._util.labels import as_text, listed
from hafvf_pymc.core.strays import strays
from hafvf_pymc.errors import DataWarning, InputError
from hafvf_pymc.posterior.cells import By, Cells, as_levels, as_names, column_of
from hafvf_pymc.posterior.questions import evidence
from hafvf_pymc.posterior.questions.intervals import as_region, intervals, labelled
from hafvf_pymc.posterior.questions.subjects import subject_columns
from hafvf_pymc.posterior.record import Posterior

_FEWEST = 5  # subjects, beyond one for each control


def correlate(
    fit: Posterior,
    parameter: Any,
    column: Any,
    *,
    control: Any = None,
    by: By = None,
    negligible: Any = None,
    prob: float = 0.9,
) -> pd.DataFrame:
    prob, region, levels = check_probability(prob), as_region(negligible), as_levels(by)
    trials, names = fit.model.trials, as_names("parameter", parameter)
    measures = _measures(fit, column)
    controls = subject_columns(trials, as_names("control", control))
    if not names or measures.columns.empty:
        raise InputError("Name a parameter, and a column to correlate it with.")
    cells = Cells.of(subject_columns(trials, list(levels)), np.arange(len(measures)), levels)
    rows, draws, naive, counts = [], [], [], []
    for name in names:
        known = evidence.Evidence.of(fit, name)
        for label, measure in measures.items():
            complete = (measure.notna() & controls.notna().all(axis=1)).to_numpy()
            for index, cell in enumerate(cells.levels):
                kept = np.flatnonzero(complete & (cells.code == index))
                basis = _basis(controls.iloc[kept])
                x = _standard_residual(measure.iloc[kept], basis)
                rows.append((name, label, *cell))
                draws.append(_correlation(known.select(kept), x, basis))
                point = known.means[kept] - basis @ (basis.T @ known.means[kept]) / len(kept)
                naive.append(np.corrcoef(point, x)[0, 1])
                counts.append(len(kept))
    index = labelled(rows, ["parameter", "column", *levels])
    table = intervals(np.array(draws), index, prob, True, region)
    return table.assign(of_point_estimates=naive, subjects=counts)


def _correlation(known: evidence.Evidence, x: np.ndarray, basis: np.ndarray) -> np.ndarray:
    """Draws under a normal group around a line in `x`, with a uniform prior on the correlation."""

    def log_density(points: np.ndarray) -> np.ndarray:
        z, log_sd, coefficients = points[:, 0], points[:, 1], points[:, 2:]
        sd = np.exp(log_sd)
        mean = known.centre + coefficients @ basis.T + (np.tanh(z) * sd)[:, None] * x
        prior = known.log_prior_of_sd(log_sd) - 2 * np.log(np.cosh(z))
        prior -= ((coefficients / known.width) ** 2).sum(axis=1) / 2
        return prior + known.log_likelihood(mean, sd / np.cosh(z))

    start = [0, np.log(known.between), *(basis.T @ (known.means - known.centre) / len(x))]
    z = evidence.draw(log_density, np.array(start))[:, 0]
    # The measure's sd in the population is itself an estimate.
    free = len(x) - basis.shape[1]
    slope = np.sinh(z) * np.sqrt(free / stats.chi2.rvs(free, size=len(z), random_state=0))
    return slope / np.hypot(1, slope)


def _basis(controls: pd.DataFrame) -> np.ndarray:
    """Orthogonal columns with a mean square of 1, which span a constant and the controls."""
    constant = np.ones((len(controls), 1))
    if controls.empty:
        return constant
    coded = pd.get_dummies(controls).to_numpy(float)
    coded = coded[:, np.ptp(coded, axis=0) > 0]
    directions, strengths, _ = np.linalg.svd(stats.zscore(coded), full_matrices=False)
    return np.hstack([constant, directions[:, strengths > 1e-8] * np.sqrt(len(controls))])


def _standard_residual(measure: pd.Series, basis: np.ndarray) -> np.ndarray:
    if len(measure) < _FEWEST + basis.shape[1] - 1:
        raise InputError(
            f"Only {len(measure)} subjects have {measure.name!r}"
            + " and the controls" * (basis.shape[1] > 1)
            + f". A correlation needs {_FEWEST}, and one more for each control."
        )
    values = measure.to_numpy(float)
    residual = values - basis @ (basis.T @ values) / len(values)
    if np.ptp(values) == 0 or residual.std() <= 1e-8 * values.std():
        raise InputError(
            f"{measure.name!r} is constant among these subjects, or follows from the controls. "
            "Name another column."
        )
    return residual / np.sqrt((residual**2).sum() / (len(values) - basis.shape[1]))


def _from_trials(fit: Posterior, names: list[str]) -> pd.DataFrame:
    """A measure that was taken once in each session is averaged, as the parameter is."""
    trials, sessions = fit.model.trials, fit.model.hierarchy.sessions
    table = trials.table.copy()
    for name in names:
        if name in fit.model.hierarchy and name not in table:
            raise InputError(f"{name} is a parameter. Relate two with Model(correlated=[...]).")
        if sessions and pd.api.types.is_numeric_dtype(values := column_of(table, name)):
            by_visit = values.groupby([trials.subject, sessions.of_row])
            if by_visit.nunique().max() == 1:
                table[name] = by_visit.first().groupby(level=0).mean().to_numpy()[trials.subject]
    return subject_columns(replace(trials, table=table), names)


def _measures(fit: Posterior, column: Any) -> pd.DataFrame:
    """A row for each subject, from the trials' table or from the user's own."""
    subjects = fit.model.trials.subjects
    if isinstance(column, pd.Series | pd.DataFrame):
        table = column.to_frame(column.name or "measure") if column.ndim == 1 else column
        table = table.set_index("subject") if "subject" in table else table
        # The rows' numbers would pass for the labels of subjects 1, 2, 3.
        unlabelled = table.index.dtype.kind in "iu" and table.index.name is None
        table = table.set_axis(table.index.map(as_text))
        if unlabelled or table.index.has_duplicates or not table.index.isin(subjects).any():
            raise InputError(
                "Index the measures by subject, with one row for each and a named index, as in "
                f"table.set_index('subject'). The fit's subjects are {listed(subjects, 4)}."
            )
        if absent := [label for label in subjects if label not in table.index]:
            message = f"The measures have no row for subject {listed(absent)}, who is left out."
            warnings.warn(message, DataWarning, stacklevel=4)
        table = table.reindex(subjects)
    else:
        table = _from_trials(fit, as_names("column", column))
    for name, values in table.items():
        if not pd.api.types.is_numeric_dtype(values) or np.isinf(values.astype(float)).any():
            raise InputError(
                f"Column {name!r} does not hold finite numbers only. Correct its cells, or compare "
                "its levels with fit.contrast."
            )
        numbers = values.to_numpy(float, na_value=np.nan)
        if (far := strays(numbers, reach=5)).any():
            warnings.warn(
                f"Column {name!r} is far from its other values for subject "
                f"{listed(table.index[far])}. That would decide the correlation, so blank it if "
                "it is a code for a missing value.",
                DataWarning,
                stacklevel=4,
            )
    return table
