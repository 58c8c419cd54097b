"""Several models side by side: in total, by subject, and at the trials where LOO is unsure."""

import math
import warnings
from collections.abc import Mapping

import arviz as az
import numpy as np
import pandas as pd
import xarray as xr
from arviz_stats.utils import ELPDData, ELPDDataLOOKFold
from scipy import stats

from hafvf_pymc.comparison import loo
from hafvf_pymc.comparison.scores import (
    PLACE,
    Scores,
    matching_order,
    refuse_mixed,
    reordered,
    responses,
)
from hafvf_pymc.errors import FitWarning, InputError
from hafvf_pymc.posterior.record import Posterior

type Candidates = Mapping[str, Posterior | Scores]


def compare(fits: Candidates) -> pd.DataFrame:
    """Rank models by how well they predict responses that they were not fitted to.

    Parameters
    ----------
    fits : dict
        Two or more fits by name, which are scored by leave-one-out cross-validation (LOO). Or
        their `Scores` on held-out data. All must explain the same responses.

    Returns
    -------
    DataFrame
        The table of `arviz.compare`, best first, in which a higher `elpd` is better. It has four
        more columns. `dse_subject` and `p_worse_subject` take subjects, not trials, as the
        independent units: report these for a claim about people. For LOO, `high_k` names the
        trials whose score is unreliable. `problems` says why a fit should not be trusted.

    Warns
    -----
    FitWarning
        If a fit has not converged, is approximate, or has unreliable scores.

    Examples
    --------
    >>> rival = hv.Model(trials, hv.RescorlaWagner()).fit(random_seed=1, progressbar=False)
    >>> table = hv.compare({"HAFVF": fit, "delta rule": rival})
    >>> table[["elpd", "elpd_diff", "dse_subject"]].shape
    (2, 3)
    """
    scores = aligned_scores(fits, fewest=2)
    table = az.compare({name: _as_arviz(each) for name, each in scores.items()}, round_to="none")
    best = scores[table.index[0]].pointwise
    errors = pd.Series(
        {
            name: clustered_se(each.pointwise["elpd"] - best["elpd"], best["subject"])
            for name, each in scores.items()
        }
    )
    ratio = -table["elpd_diff"] / errors[table.index]
    after = list(table.columns).index("p_worse") + 1
    table.insert(after, "dse_subject", errors)
    table.insert(after + 1, "p_worse_subject", stats.t.cdf(ratio, best["subject"].nunique() - 1))

    doubts = {name: list(each.problems) for name, each in scores.items()}
    problems = pd.Series({name: "; ".join(each) for name, each in doubts.items()})
    if scores[table.index[0]].method == loo.METHOD:
        table["high_k"] = pd.Series({name: loo.high_k_places(s) for name, s in scores.items()})
        doubts = {name: doubts[name] + loo.pareto_problem(s) for name, s in scores.items()}
    else:
        table = table.drop(columns="p")
    if lines := [f"{name}: {'; '.join(each)}." for name, each in doubts.items() if each]:
        message = "\n".join(["This comparison should not be trusted as it is.", *lines])
        warnings.warn(message, FitWarning, stacklevel=2)
    return table.assign(problems=problems).rename_axis("model")


def subject_scores(fits: Candidates) -> pd.DataFrame:
    """Score how well each model predicts each subject.

    Parameters
    ----------
    fits : dict
        Fits or `Scores` by name, as for `compare`.

    Returns
    -------
    DataFrame
        A row for each subject and a column for each model. Each cell is the log predictive
        density of that subject's responses, summed, so higher is better.

    Examples
    --------
    >>> hv.comparison.subject_scores({"HAFVF": fit}).index.tolist()
    ['s01', 's02', 's03', 's04']
    """
    columns = {name: each.by_subject() for name, each in aligned_scores(fits).items()}
    return pd.DataFrame(columns).rename_axis(columns="model")


def influential_trials(fits: Mapping[str, Posterior]) -> pd.DataFrame:
    """List the responses whose LOO score is unreliable, worst first.

    Each moves the posterior so much that LOO cannot tell what the fit would be without it, as
    a high Pareto k shows.

    Parameters
    ----------
    fits : dict
        One or more fits by name.

    Returns
    -------
    DataFrame
        A row for each such response of each model. `row` is its place in your table, from 0.

    Examples
    --------
    >>> hv.comparison.influential_trials({"HAFVF": fit}).columns.tolist()
    ['model', 'subject', 'trial', 'stage', 'row', 'elpd', 'pareto_k']
    """
    found = []
    for name, scores in aligned_scores(fits).items():
        if scores.method != loo.METHOD:
            raise InputError("Held-out scores have no Pareto k. Give the fits themselves.")
        high = scores.pointwise[loo.unreliable(scores)].assign(model=name)
        found.append(high[["model", *PLACE, "row", "elpd", "pareto_k"]])
    return pd.concat(found).sort_values("pareto_k", ascending=False, ignore_index=True)


def clustered_se(differences: pd.Series, subject: pd.Series) -> float:
    """The cluster-robust standard error of the sum; NaN for one subject."""
    residuals = (differences - differences.mean()).groupby(subject).sum()
    n = len(residuals)
    return math.sqrt(n / (n - 1) * (residuals**2).sum()) if n > 1 else math.nan


def aligned_scores(fits: Candidates, fewest: int = 1) -> dict[str, Scores]:
    """Each model's scores, response by response in one order. Refuses before it computes."""
    example = "such as {'hafvf': fit, 'delta': other}"
    if not isinstance(fits, Mapping) or len(fits) < fewest:
        raise InputError(f"Give a dict of {fewest} or more fits by name, {example}.")
    kinds, methods, tables = {}, {}, {}
    for name, each in fits.items():
        if isinstance(each, Posterior):
            kinds[name], methods[name] = each.model.response.kind, loo.METHOD
            tables[name] = responses(each.model)
        elif isinstance(each, Scores):
            kinds[name], methods[name], tables[name] = each.kind, each.method, each.pointwise
        else:
            raise InputError(
                f"{name!r} is a {type(each).__name__}. Give what Model.fit or hv.load returns, or "
                "held-out scores."
            )
    refuse_mixed(
        "explains",
        kinds,
        "Densities of different things cannot be compared. Use one kind of response for all.",
    )
    refuse_mixed("is scored on", methods, "Score every model in the same way.")
    return {
        name: reordered(_scores(name, fits[name]), order)
        for name, order in matching_order(tables).items()
    }


def _scores(name: str, candidate: Posterior | Scores) -> Scores:
    try:
        return loo.loo_scores(candidate) if isinstance(candidate, Posterior) else candidate
    except InputError as error:
        raise InputError(f"{name}: {error}") from None


def _as_arviz(scores: Scores) -> ELPDData:
    if scores.method == loo.METHOD:
        return loo.as_arviz(scores)
    elpd = scores.pointwise["elpd"]
    return ELPDDataLOOKFold(
        elpd=scores.elpd,
        se=math.sqrt(len(elpd) * elpd.var()),
        p=np.nan,
        n_samples=scores.fits[0].samples().sizes["sample"],
        n_data_points=len(elpd),
        scale="log",
        warning=False,
        good_k=None,  # type: ignore[arg-type]
        elpd_i=xr.DataArray(elpd.to_numpy(), dims="obs"),
        n_folds=len(scores.fits),
    )
