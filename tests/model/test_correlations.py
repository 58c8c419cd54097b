"""Correlated parameters and sessions: the priors, and the forms that the samplers see."""

import numpy as np
import pytest
from helpers import without_numba
from numpy.testing import assert_allclose
from scipy import stats

import hafvf_pymc as hv
from hafvf_pymc._util.eager import EAGER
from hafvf_pymc.inference import density
from hafvf_pymc.inference.frame import Frame
from hafvf_pymc.inference.guided.columns import Columns
from hafvf_pymc.inference.guided.likelihood import Likelihood
from hafvf_pymc.model.graph import draw_prior
from hafvf_pymc.model.replay import as_samples, log_likelihood

RULE = hv.RescorlaWagner()
NAMED = {"name": "LogNormal", "mu": 1, "sigma": 1}


@pytest.fixture(scope="module")
def table(study):
    """Two sessions of four trials. The third subject missed the second."""
    table = study[study["trial"].between(17, 24) & (study["subject"] < "s6")]
    table = table.assign(visit=np.where(table["half"], "post", "pre"), odd=table["trial"] % 2)
    return table[(table["subject"] != "s3") | (table["visit"] == "pre")]


@pytest.fixture(scope="module")
def trials(table):
    return hv.read_trials(table, reset="visit")


@pytest.fixture(scope="module")
def mixed(trials):
    """Blocks that interleave, with every kind of pooling and effect."""
    return hv.Model(
        trials,
        RULE,
        priors={"mu0": "independent", "inverse_temperature": hv.Prior(distribution=NAMED)},
        effects=["learning_rate ~ group", "stickiness ~ odd + trial", "lapse ~ visit"],
        correlated=["stickiness", "learning_rate"],
        sessions="visit",
        lkj_eta=1.5,
    )


@pytest.fixture(scope="module")
def prior(mixed):
    return draw_prior(mixed, 400, 0)


def link_values(model, draws):
    """Each member on the link scale, its mean and its sd, read from the reported variables."""
    found = []
    for member in model.hierarchy.correlations.members:
        name, _, term = member.quantity.rstrip("]").partition("_slope[")
        tier, here = model.hierarchy[name], draws.sel(session=member.session)
        if term:
            scale = tier.design.scale[tier.design.terms.index(term)]
            value = scale * here[f"{name}_slope"].sel({f"{name}_within_term": term}).data
            mean = scale * here[f"{name}_effect"].sel({f"{name}_term": term}).data[:, None]
            sd = here[f"{name}_slope_sd"].sel({f"{name}_random_term": term}).data
        else:
            standard = model.units.to_standard(here[name].data, tier.parameter.unit)
            value, sd = tier.parameter.to_link(standard), here[f"{name}_sd"].data
            mean = tier.group_means(draws)[..., model.coords["session"].index(member.session)]
        found.append(np.broadcast_arrays(value, mean, sd[:, None]))
    return np.moveaxis(np.array(found), 0, -1)


def assert_standard_normal(model, draws):
    values, means, sds = link_values(model, draws)
    roots = np.linalg.cholesky(model.hierarchy.correlations.matrices(draws))
    white = np.linalg.solve(roots, ((values - means) / sds).mT).mT.reshape(-1, roots.shape[-1])
    assert_allclose(white.T @ white / len(white), np.eye(white.shape[1]), atol=0.12)


def test_the_prior_is_lkj_in_each_block(mixed, prior):
    joint = mixed.hierarchy.correlations
    assert sorted(map(len, joint.blocks)) == [2, 2, 2, 4]
    for pair, draws in zip(joint.pair_labels, prior["correlation"].data.T, strict=True):
        shape = 1.5 if "slope" in pair or "inverse" in pair else 2.5
        assert stats.kstest(draws, stats.beta(shape, shape, -1, 2).cdf).pvalue > 0.002, pair
    table = mixed.prior_table()
    assert table.loc["correlation[learning_rate, stickiness]", "prior"].endswith("-0.67 to 0.67")
    assert table.loc["learning_rate_effect[visit[T.post]]", "pooling"] == "between sessions"


def test_old_and_new_subjects_have_the_correlations_of_their_draw(mixed, prior):
    fresh = mixed.hierarchy.new_subjects(prior, np.random.default_rng(0))
    assert not np.isclose(fresh["stickiness"], prior["stickiness"]).any()
    assert_standard_normal(mixed, prior)
    assert_standard_normal(mixed, fresh)


def test_each_session_is_explained_by_its_own_values(table, trials):
    model = hv.Model(trials, RULE, sessions="visit")
    draws, row = draw_prior(model, 2, 0), model.observations.row
    for label in ("pre", "post"):
        alone = hv.read_trials(table[table["visit"] == label])
        scale = (model.units.centre, model.units.scale)
        own = draws.sel(session=label, subject=list(alone.subjects))
        assert_allclose(
            log_likelihood(model, draws)[:, trials.table["visit"].iloc[row] == label],
            log_likelihood(hv.Model(alone, RULE, outcome_scale=scale), own),
        )


def test_sessions_get_their_own_means_unless_the_formula_gives_them(trials, mixed):
    def terms(formula):
        model = hv.Model(trials, RULE, effects=f"stickiness ~ {formula}", sessions="visit")
        return model.hierarchy["stickiness"].design.terms

    assert terms("odd") == ("visit[T.post]", "odd", "odd:visit[T.post]")
    assert terms("half") == ("half",)
    assert terms("group * visit") == ("group[T.b]", "visit[T.post]", "group[T.b]:visit[T.post]")
    between = mixed.hierarchy["learning_rate"].design.between.reshape(5, 2, 2)
    assert_allclose(between[2], between[0])  # of one group, though one missed a session


def test_the_default_sampler_sees_the_same_model(mixed):
    columns, rng = Columns(mixed), np.random.default_rng(0)
    group, joint = columns.group, mixed.hierarchy.correlations
    common = rng.normal(group.centre, 0.5)
    values = group.means(common)
    values[:, : group.n_own] += rng.normal(0, 0.5, (5, group.n_own))
    draw = as_samples(columns.posterior(common[None, None], values[None, None]))
    draw = draw.transpose("sample", ...)
    for name, expected in mixed.hierarchy.entries(draw).items():
        tier = mixed.hierarchy[name]
        assert_allclose(columns.reader(tier, np.arange(len(tier.subject)))(values), expected[0])

    links, means, sds = (each[0] for each in link_values(mixed, draw))
    at = [np.isclose(values, each[:, None]).all(axis=0).argmax() for each in links.T]
    assert_allclose(group.means(common)[:, at], means)
    covariance = np.linalg.inv(group.precision(common))[np.ix_(at, at)]
    assert_allclose(covariance, joint.matrices(draw)[0] * np.outer(sds[0], sds[0]), atol=1e-12)
    assert_allclose(0.5 / group.width[group.is_correlation] ** 2, joint.partial_shapes)

    public = mixed.pymc  # its free variables must give the same subjects
    given = {rv: draw[rv.name].data[0] for rv in public.free_RVs}
    for name in ("stickiness", "stickiness_slope", "inverse_temperature", "correlation"):
        again = public[name].eval(given, mode=EAGER, on_unused_input="ignore")
        assert_allclose(again, draw[name].data[0])


@without_numba()
def test_each_session_is_a_part_of_the_likelihood_with_its_own_columns(mixed):
    columns, rng = Columns(mixed), np.random.default_rng(0)
    group, likelihood = columns.group, Likelihood(mixed, columns)
    common, values = group.placed(rng.normal(group.means(group.centre), 0.3))
    draw = as_samples(columns.posterior(common[None, None], values[None, None]))
    cell = 2 * mixed.observations.subject + mixed.hierarchy.sessions.of_row[mixed.observations.row]
    expected = np.bincount(cell, log_likelihood(mixed, draw)[0]).reshape(5, 2)
    found = likelihood(values)
    assert_allclose(found, expected + np.reshape(columns.excess_prior(values), (-1, 1)) / 2)
    for part, read in enumerate(group.part_columns):
        others = ~np.isin(np.arange(group.n_columns), read)
        assert others.any() and (likelihood(values + others)[:, part] == found[:, part]).all()
    # A walk tries many values for one subject at once.
    tried = rng.normal(values, 0.1, (8, *values.shape))
    alone = np.array([likelihood(x)[3].sum() for x in tried])
    assert_allclose(likelihood.of_subject(3, tried[:, 3]), alone)
    for first_enough, computed in [(2, 4), (5, 8)]:
        needed = alone + np.where(np.arange(8) == first_enough, -1, 1)
        expected = np.where(np.arange(8) < computed, alone, np.nan)
        assert_allclose(likelihood.of_subject(3, tried[:, 3], needed), expected)


@without_numba()
def test_nutpie_sees_the_same_model_through_an_exact_frame(mixed):
    found, rng = density.Density(mixed), np.random.default_rng(0)
    guess = Frame.first_guess(found)
    frame = guess.fitted(found, guess.place(rng.normal(0, 0.3, (45, found.size))))
    framed, gaps, public = frame.around(found), [], mixed.pymc
    for point in rng.normal(0, 0.3, (2, found.size)):
        x, step = frame.place(point), 1e-6 * rng.normal(size=found.size)
        change = (framed(point + step)[0] - framed(point - step)[0]) / 2
        assert framed(point)[1] @ step == pytest.approx(change, rel=1e-4)
        steps = 1e-6 * np.eye(found.size)
        jacobian = (frame.place(point + steps) - frame.place(point - steps)) / 2e-6
        gaps.append(framed(point)[0] - found(x)[0] - np.linalg.slogdet(jacobian)[1])
    assert gaps[0] == pytest.approx(gaps[1], abs=1e-4)

    draw, values = as_samples(found.posterior(x[None, None])).transpose("sample", ...), {}
    for variable in public.free_RVs:
        name, own = public.rvs_to_values[variable].name, draw[variable.name].data[0]
        part = x[found.compiled.slices[variable.name]].reshape(own.shape)
        values[name] = own if name == variable.name else part
    # The two differ by the Jacobian of centring.
    sds, matrix = link_values(mixed, draw)[2], mixed.hierarchy.correlations.matrices(draw)[0]
    volume = np.log(sds).sum() + 5 * np.linalg.slogdet(matrix)[1] / 2
    assert public.compile_logp(mode=EAGER)(values) - volume == pytest.approx(found(x)[0])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"correlated": "learning_rate"}, "a list of names"),
        ({"correlated": ["learning_rate"]}, "at least two"),
        ({"correlated": ["learning_rat", "stickiness"]}, "Did you mean 'learning_rate'"),
        ({"correlated": ["lapse", "stickiness"]}, "lapse is shared"),
        ({"correlated": True, "lkj_eta": 0}, "lkj_eta is 0"),
        ({"sessions": "day"}, "Unknown column"),
        ({"sessions": ["visit"]}, "one column"),
        ({"sessions": "group"}, "No subject has more than one"),
        ({"sessions": "odd"}, "trial 18 of subject 's1', but learning does not start anew"),
    ],
)
def test_what_cannot_be_meant_is_refused(trials, options, message):
    with pytest.raises(hv.InputError, match=message):
        hv.Model(trials, RULE, **options)


def test_a_slip_in_a_session_is_noticed(table):
    last = (table["subject"] == "s5") & (table["visit"] == "post")
    slipped = table.assign(day=table["visit"].mask(last, "Post"), blank=table["visit"].mask(last))
    trials = hv.read_trials(slipped, reset="visit")
    with pytest.warns(hv.DataWarning, match="Only one subject has session 'Post'"):
        hv.Model(trials, RULE, sessions="day")
    with pytest.raises(hv.InputError, match="no session at trial 21 of subject 's5'"):
        hv.Model(trials, RULE, sessions="blank")
