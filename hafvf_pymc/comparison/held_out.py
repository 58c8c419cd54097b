"""Scores on responses that a refit never saw: subjects' last trials, or whole subjects.

A refit keeps every trial and masks the likelihood, so all folds share one compiled model.
"""

import math
import warnings
from dataclasses import replace
from functools import partial
from numbers import Integral, Real
from pathlib import Path
from typing import Any, Protocol, cast

import numpy as np
import pandas as pd
from scipy.special import logsumexp

from hafvf_pymc._util.arguments import check_choice, check_count
from hafvf_pymc._util.executors import side_by_side
from hafvf_pymc._util.labels import joined
from hafvf_pymc.comparison.scores import Scores, refuse_impossible, responses
from hafvf_pymc.errors import FitWarning, InputError
from hafvf_pymc.model.replay import log_likelihood
from hafvf_pymc.model.spec import ModelSpec
from hafvf_pymc.posterior.diagnostics import sampling_problems
from hafvf_pymc.posterior.record import Posterior

_FEWEST_EFFECTIVE = 20  # below this, a subject's log score is off by more than about 0.2


class _Fittable(Protocol):
    def fit(self, **settings: Any) -> Posterior: ...


def score_last_trials(model: ModelSpec, *, last: int | float = 0.2, **settings: Any) -> Scores:
    """Fit a model without each subject's last trials, and score how well it predicts those.

    Each trial is predicted one step ahead: the learner sees the subject's real history, while the
    parameters stay as they were fitted to the earlier trials.

    Parameters
    ----------
    model : Model
        The model to fit. If you have a fit, pass `fit.model`.
    last : int or float, default 0.2
        The number of trials to hold out, or their share of each subject's trials, rounded up.
    **settings
        Passed to `Model.fit`, such as `random_seed`.

    Returns
    -------
    Scores
        Pass those of several models to `compare`.

    Examples
    --------
    >>> hv.comparison.score_last_trials(model, last=10, random_seed=1, progressbar=False)
    elpd ... for 40 choices of 4 subjects, scored on last trials...
    """
    trials = _checked(model).trials
    lengths = np.bincount(trials.subject)
    if isinstance(last, Integral) and not isinstance(last, bool) and last >= 1:
        left_out = np.full(len(lengths), last)
    elif isinstance(last, Real) and 0 < last < 1:
        left_out = np.ceil(np.round(last * lengths, 9))
    else:
        raise InputError(f"last is {last!r}. Give a number of trials, or a share such as 0.2.")
    if (short := left_out >= lengths).any():
        raise InputError(
            f"last={last} leaves nothing to fit for subject "
            f"{joined(np.array(trials.subjects)[short])}. Hold out fewer trials, or drop them."
        )
    held = trials.trial > (lengths - left_out)[trials.subject]
    test = masked(model, held)
    fit = _refit(model, ~held, **settings)
    with np.errstate(divide="ignore"):
        elpd = _log_mean(log_likelihood(test, fit.samples()))
    problems = tuple(sampling_problems(fit))
    return Scores(_pointwise(test, elpd), "last trials", model.response.kind, (fit,), problems)


def score_new_subjects(
    model: ModelSpec, *, folds: int = 5, adapt: bool = False, samples: int = 4000, **settings: Any
) -> Scores:
    """Score how well a model predicts people whom it was not fitted to.

    The subjects are split into folds. Each fold in turn is left out of a fit, and predicted from
    the group of the others.

    Parameters
    ----------
    model : Model
        The model to fit. If you have a fit, pass `fit.model`.
    folds : int, default 5
        The number of fits. Subjects are dealt to the folds in order of their labels, so every
        model gets the same folds.
    adapt : bool, default False
        Let a new subject's earlier responses inform their parameters. Their total is then the
        marginal likelihood of their whole sequence, which takes many more `samples`.
    samples : int, default 4000
        How many possible subjects to draw from the group, for each one who is left out.
    **settings
        Passed to `Model.fit`, such as `random_seed`. With an `executor` the folds run side by
        side. A `checkpoint` gets the number of each fold added to its name.

    Returns
    -------
    Scores
        Pass those of several models to `compare`.

    Examples
    --------
    >>> scores = hv.comparison.score_new_subjects(model, folds=2, samples=200, progressbar=False)
    >>> len(scores.fits), len(scores.pointwise)
    (2, 160)
    """
    trials, present = _checked(model).trials, np.unique(model.observations.subject)
    check_choice("setting of adapt", adapt, (True, False))
    if not (isinstance(folds, Integral) and 2 <= folds <= len(present)):
        raise InputError(
            f"folds is {folds!r}, for {len(present)} subjects. Give from 2 folds up to one for "
            "each subject. For a single subject, use score_last_trials."
        )
    check_count("samples", samples)
    dealt = sorted(present, key=trials.subjects.__getitem__)
    held = [np.isin(trials.subject, dealt[fold::folds]) for fold in range(folds)]
    executor, refits = settings.pop("executor", None), {}
    for fold, rows in enumerate(held):
        refits[f"fold {fold}"] = partial(_refit, model, ~rows, **_for_fold(settings, fold))
    fits, tables, effective = list(side_by_side(refits, executor).values()), [], {}
    for fold, rows in enumerate(held):
        test = masked(model, rows)
        values = _as_strangers(test, fits[fold], samples, fold)
        elpd, owner = _log_mean(values), test.observations.subject
        for subject in np.unique(owner) if adapt else ():
            own = owner == subject
            elpd[own], effective[trials.subjects[subject]] = _in_sequence(values[:, own])
        tables.append(_pointwise(test, elpd).assign(fold=fold, order=owner))

    problems = [f"fold {i}: {each}" for i, f in enumerate(fits) for each in sampling_problems(f)]
    if few := [name for name, count in effective.items() if count < _FEWEST_EFFECTIVE]:
        problems.append(
            f"fewer than {_FEWEST_EFFECTIVE} of the {samples} samples count for subject "
            f"{joined(few)}, whose scores are noisy and too low (raise `samples`, or set "
            "adapt=False)"
        )
        warnings.warn(f"These scores should not be trusted: {problems[-1]}.", FitWarning, 2)
    pointwise = pd.concat(tables).sort_values("order", kind="stable", ignore_index=True)
    method = f"new subjects ({folds} folds{', adapting' * adapt})"
    kind = model.response.kind
    return Scores(pointwise.drop(columns="order"), method, kind, tuple(fits), tuple(problems))


def masked(model: ModelSpec, rows: np.ndarray) -> ModelSpec:
    """The model with a likelihood of only those of its responses that are in these rows."""
    table, column = model.trials.table, "scored"
    while column in table:
        column += "_"
    keep = rows & np.isin(np.arange(len(table)), model.observations.row)
    return model.with_trials(
        replace(model.trials, table=table.assign(**{column: keep})), scored=column
    )


def _refit(model: ModelSpec, rows: np.ndarray, /, **settings: Any) -> Posterior:
    # The caller's own model does the fitting, so the scores hold whole fits, with all their verbs.
    return cast(_Fittable, masked(model, rows)).fit(**settings)


def _for_fold(settings: dict[str, Any], fold: int) -> dict[str, Any]:
    if not isinstance(path := settings.get("checkpoint"), str | Path):
        return settings
    return settings | {"checkpoint": Path(path).with_stem(f"{Path(path).stem}_{fold}")}


def _checked(model: ModelSpec) -> ModelSpec:
    if not isinstance(model, ModelSpec):
        raise InputError("Held-out scoring refits, so it takes a Model. For a fit, give fit.model.")
    return model


def _as_strangers(test: ModelSpec, fit: Posterior, count: int, fold: int) -> np.ndarray:
    """The log-likelihood under `count` fresh subjects from the fitted group: (sample, obs)."""
    draws = fit.samples(count)
    draws = draws.isel(sample=np.arange(count) % draws.sizes["sample"])
    rng = np.random.default_rng([fit.run["random_seed"], fold])
    with np.errstate(divide="ignore"):
        return log_likelihood(test, test.hierarchy.new_subjects(draws, rng))


def _log_mean(values: np.ndarray) -> np.ndarray:
    parts = np.array_split(values, math.ceil(values.shape[1] / 1000), axis=1)
    return np.hstack([logsumexp(part, axis=0) for part in parts]) - math.log(len(values))


def _in_sequence(values: np.ndarray) -> tuple[np.ndarray, float]:
    """Each response's log density given the earlier ones, and the effective number of samples."""
    running = np.cumsum(values, axis=1)
    weights = np.exp(running[:, -1] - running[:, -1].max())
    return np.diff(_log_mean(running), prepend=0.0), weights.sum() ** 2 / (weights**2).sum()


def _pointwise(test: ModelSpec, elpd: np.ndarray) -> pd.DataFrame:
    refuse_impossible(test, np.isfinite(elpd))
    return responses(test).assign(elpd=elpd)
