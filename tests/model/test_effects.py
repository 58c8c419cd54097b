from pathlib import Path

import numpy as np
import pytest
from helpers import fit_from_draws
from numpy.testing import assert_allclose

import hafvf_pymc as hv
from hafvf_pymc.model.graph import draw_prior

INTERACTION = Path(__file__).parents[1] / "cases" / "interaction.csv"


def test_effects_between_subjects_are_per_unit_on_the_link_scale(study, study_trials):
    model = hv.Model(
        study_trials, priors={"stickiness": "shared"}, effects="stickiness ~ group + age"
    )
    draw = draw_prior(model, 1, 0).isel(sample=0)
    people = study.groupby("subject").first()
    columns = np.column_stack([people["group"] == "b", people["age"]])
    expected = (
        draw["stickiness_group"].item()
        + (columns - columns.mean(0)) @ draw["stickiness_effect"].data
    )
    assert_allclose(draw["stickiness"], expected)


def test_a_learners_parameter_changes_at_a_reset(study):
    model = hv.Model(hv.read_trials(study, reset={"half": "label"}), effects="phi0_mode ~ half")
    draw = draw_prior(model, 1, 0)
    mode = model.hierarchy.entries(draw)["phi0_mode"].reshape(8, 2)
    assert_allclose(np.diff(np.log(mode / (1 - mode))), draw["phi0_mode_slope"][0])


def test_a_responses_parameter_changes_by_trial(study_trials):
    model = hv.Model(study_trials, effects="stickiness ~ trial")
    draw = draw_prior(model, 1, 0)
    steps = np.diff(model.hierarchy.entries(draw)["stickiness"].reshape(8, 40))
    assert_allclose(steps, np.broadcast_to(draw["stickiness_slope"][0], steps.shape))


@pytest.fixture(scope="module")
def across_levels():
    trials = hv.read_trials(INTERACTION, reset="block")
    return hv.Model(trials, hv.RescorlaWagner(), effects="learning_rate ~ block * stai")


def test_an_interaction_is_the_same_model_as_with_a_centred_covariate(across_levels):
    centred = across_levels.with_trials(
        across_levels.trials, effects="learning_rate ~ block * stai_c"
    )
    ours, theirs = (m.hierarchy.entries(draw_prior(m, 3, 0)) for m in (across_levels, centred))
    assert_allclose(ours["learning_rate"], theirs["learning_rate"])


def test_only_the_effect_within_subjects_differs_between_them(across_levels):
    draws = draw_prior(across_levels, 3, 0)
    assert draws["learning_rate_slope_sd"].shape == (3, 1)
    for each in (draws, across_levels.hierarchy.new_subjects(draws, np.random.default_rng(0))):
        own, shared = each["learning_rate_slope"].to_numpy().T
        assert (own.std(axis=0) > 0.01).all()
        assert_allclose(shared - draws["learning_rate_effect"].to_numpy()[:, -1], 0, atol=1e-12)


def test_the_terms_are_listed_with_the_priors_that_are_drawn_from(across_levels):
    table = across_levels.prior_table().filter(like="_effect", axis=0)
    assert list(table["pooling"]) == ["between subjects", "random slope", "within subjects"]
    assert all(name in repr(across_levels) for name in table.index)
    drawn = draw_prior(across_levels, 1000, 0)["learning_rate_effect"]
    ends = [float(text.split()[-1]) for text in table["prior"]]
    assert_allclose(ends, abs(drawn).quantile(0.9, "sample"), rtol=0.1)


def test_the_summary_gives_the_probability_of_direction_after_loading(study_trials, tmp_path):
    model = hv.Model(study_trials, effects={"kappa0": "group"})
    draws = draw_prior(model, 100, 0)
    draws["kappa0_effect"][:] = np.arange(-90.5, 9)[:, None]
    fit_from_draws(model, draws).save(tmp_path / "fit.nc")
    row = hv.load(tmp_path / "fit.nc").summary().loc["kappa0_effect[group[T.b]]"]
    assert row["p_direction"] == 0.91 and row["median"] == -41


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("kappa0 ~ gruop", "Did you mean 'group'"),
        ("kappa0 ~ patchy", "'patchy' is missing"),
        ("kappa0 ~ site", "'site' is constant"),
        ("kappa0 ~ age + months", "'age', 'months' are collinear"),
        ("kappa0 ~ open('x')", "not allowed"),
        ("mu0 ~ age", "mu0 is fixed"),
        ("kappa0", "not a formula"),
    ],
)
def test_bad_formulas_are_refused_by_name(study, formula, message):
    age = study["age"]
    table = study.assign(site="one", months=12 * age, patchy=age.where(age < 50))
    with pytest.raises(hv.InputError, match=message):
        hv.Model(hv.read_trials(table), effects=formula)


@pytest.mark.xdist_group("effects")
@pytest.mark.filterwarnings("ignore::hafvf_pymc.errors.FitWarning")
@pytest.mark.parametrize(("modes", "differ"), [((0.4, 0.85), True), ((0.65, 0.65), False)])
def test_a_group_difference_is_found_only_where_there_is_one(modes, differ):
    fixed = {"kappa0": 0.7, "alpha0": 3, "beta0": 500, "phi0_weight": 10, "report_noise": 5}
    fixed["lapse"] = 0.02
    logit = np.log(np.repeat(modes, 8) / (1 - np.repeat(modes, 8)))
    scatter = np.tile(np.linspace(-0.5, 0.5, 8), 2)
    table = hv.simulate(
        "change-point",
        subjects=16,
        trials=30,
        parameters=fixed | {"phi0_mode": 1 / (1 + np.exp(-logit - scatter))},
        covariates={"group": np.repeat(["a", "b"], 8)},
        random_seed=1,
    )
    trials, response = hv.read_trials(table), hv.Report(limits=(-50, 150))
    model = hv.Model(
        trials, response=response, priors=fixed, effects="phi0_mode ~ group", outcome_scale=(50, 30)
    )
    fit = model.fit(draws=200, tune=100, chains=2, random_seed=1, progressbar=False)
    effect = fit.summary().loc["phi0_mode_effect[group[T.b]]"]
    assert effect["lower"] < logit[-1] - logit[0] < effect["upper"]
    assert effect["p_direction"] > 0.99 if differ else effect["p_direction"] < 0.9
