"""Refits are replaced by exact draws, so that scores can be checked against quadrature."""

import numpy as np
import pytest
import xarray as xr
from helpers import fit_from_draws
from numpy.testing import assert_allclose
from scipy import special

import hafvf_pymc as hv
from hafvf_pymc.comparison import score_last_trials, score_new_subjects


@pytest.fixture
def exact_refits(grid, monkeypatch):
    monkeypatch.setattr(hv.Model, "fit", lambda model, **_: grid.fit(model))


@pytest.mark.parametrize(
    ("last", "counts"), [(5, [5] * 8), (0.2, [4, 5, 5, 6, 6, 6, 7, 7]), (1, [1] * 8)]
)
def test_last_trials_are_predicted_from_the_earlier_ones(grid, exact_refits, last, counts):
    scores = score_last_trials(grid.model, last=last)
    from_end = grid.table.groupby("subject").cumcount(ascending=False)
    held = (from_end < np.repeat(counts, grid.table.groupby("subject").size())).to_numpy()
    assert scores.pointwise["row"].tolist() == np.flatnonzero(held).tolist()
    assert_allclose(scores.pointwise["elpd"], grid.predict(~held, held), atol=5e-4)


def test_rows_that_the_user_left_out_stay_out(grid, exact_refits):
    wanted = grid.table.index % 2 == 0
    model = grid.model_of(hv.read_trials(grid.table.assign(scored=wanted)), scored="scored")
    scores = score_last_trials(model, last=6)
    rows = [*scores.pointwise["row"], *scores.fits[0].model.observations.row]
    assert sorted(rows) == np.flatnonzero(wanted).tolist()


def test_each_subject_is_predicted_by_a_fit_of_others(grid, exact_refits):
    scores = score_new_subjects(grid.model, folds=3, samples=1000)
    fold = grid.table["subject"].str[1].astype(int).to_numpy() % 3
    assert scores.pointwise["fold"].tolist() == fold.tolist()
    for each in range(3):
        expected = grid.predict(fold != each, fold == each)
        assert_allclose(scores.pointwise["elpd"][fold == each], expected, atol=5e-4)


def test_new_subjects_come_from_the_group(grid, monkeypatch):
    prior = hv.Prior("hierarchical", bounds=(0, np.inf))
    parts = (grid.model.trials, grid.model.learner, grid.model.response)
    model = hv.Model(*parts, priors=grid.priors | {"inverse_temperature": prior})
    # The group is the grid's prior. The subjects' own values are far off, and must not be used.
    draws = xr.Dataset(
        {
            "inverse_temperature_loc": ("sample", np.full(10, np.log(0.5))),  # standardised
            "inverse_temperature_sd": ("sample", np.ones(10)),
            "inverse_temperature": (("sample", "subject"), np.full((10, 8), 50.0)),
        },
        {"subject": list(model.trials.subjects)},
    )
    monkeypatch.setattr(hv.Model, "fit", lambda model, **_: fit_from_draws(model, draws))
    monkeypatch.setattr("hafvf_pymc.comparison.held_out.sampling_problems", lambda fit: [])
    rows = np.arange(len(grid.table))
    apart = score_new_subjects(model, folds=2)
    assert_allclose(apart.pointwise["elpd"], grid.predict([], rows), atol=0.05)

    log_prior = special.log_softmax(grid.log_prior)
    marginal = [
        special.logsumexp(log_prior + grid.log_likelihood[:, own].sum(axis=1))
        for own in grid.table.groupby("subject").indices.values()
    ]
    joint = score_new_subjects(model, folds=2, adapt=True, samples=20_000)
    assert_allclose(joint.by_subject(), marginal, atol=0.07)
    with pytest.warns(hv.FitWarning, match="raise `samples`"):
        assert score_new_subjects(model, folds=2, adapt=True, samples=10).problems


def test_scores_compare_only_with_scores_of_the_same_kind(grid, make_grid, exact_refits):
    models = {"true": grid.model, "slow": make_grid(grid.table, 0.05).model}
    scores = {name: score_last_trials(model) for name, model in models.items()}
    table = hv.compare(scores)
    assert table.loc["slow", "elpd_diff"] == pytest.approx(
        scores["slow"].elpd - scores["true"].elpd
    )
    assert table.loc["slow", "dse_subject"] > 0
    assert "46 choices of 8 subjects" in repr(scores["true"])
    with pytest.raises(hv.InputError, match="in the same way"):
        hv.compare(scores | {"loo": grid.fit()})
    with pytest.raises(hv.InputError, match="different data"):
        hv.compare(scores | {"fewer": score_last_trials(grid.model, last=2)})


@pytest.mark.parametrize(
    ("score", "options", "cause"),
    [
        (score_last_trials, {"last": 0}, "last is 0"),
        (score_last_trials, {"last": 1.5}, "last is 1.5"),
        (score_last_trials, {"last": 22}, "nothing to fit for subject s0, s1"),
        (score_new_subjects, {"folds": 9}, "for 8 subjects"),
        (score_new_subjects, {"samples": 0}, "samples is 0"),
    ],
)
def test_bad_splits_are_refused_before_any_fit(grid, monkeypatch, score, options, cause):
    monkeypatch.delattr(hv.Model, "fit")
    with pytest.raises(hv.InputError, match=cause):
        score(grid.model, **options)
