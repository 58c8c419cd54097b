import mpmath
import numpy as np
import pandas as pd
import pytest
from kernel.plain_filter import parameters_for, plain_filter
from numpy.testing import assert_allclose
from responses.harness import Case, assert_frequencies, integrals, scores

import hafvf_pymc as hv

BELIEFS = {"mean": [0.2, 5, 0.8], "mean_variance": [0.3, 7, 0.1], "noise_variance": [0.5, 3, 1.2]}
RULE = {"rate": 3.0, "boundary": 4.0, "non_decision": 0.3, "lapse": 0.1}
RESPONSE = hv.Diffusion(max_rt=5)


def between_first_and_last(**changes):
    return Case(RESPONSE, offered=[1, 0, 1], **BELIEFS | RULE | changes)


def pairs(choice, times):
    return np.stack([np.full(len(times), choice), times], axis=-1)


def chances(case, edges, options=(0, 2)):
    return np.array([integrals(lambda t, k=k: case.density(pairs(k, t)), edges) for k in options])


def counts(choice, time, edges):
    return [np.histogram(time[choice == k], edges)[0] for k in (0, 2)]


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"mean": [0, 0, 0], "mean_variance": [0, 0, 0]},
        {"mean": [4, 0, 0], "boundary": 9},
        {"mean_variance": [9, 0, 9], "lapse": 0.3},
    ],
)
def test_the_density_integrates_to_one_and_matches_draws(changes):
    case, edges = between_first_and_last(**changes), [0, 0.3, 0.45, 0.6, 0.8, 1, 1.5, 2.5, 5]
    expected = chances(case, [*edges, 12, 60])
    assert_allclose(expected.sum(), 1, atol=1e-7)
    expected[:, -3] += expected[:, -2:].sum(axis=1)
    found = counts(*case.draw(200_000).T, [*edges[:-1], np.inf])
    assert_frequencies(found, expected[:, :-2])
    assert case.density([[1, 1.0], [0, -0.1]]).sum() == 0


def test_against_summing_imagined_outcomes():
    rng, n, dt = np.random.default_rng(0), 40_000, 2e-3
    means = rng.normal([0.2, 0.8], np.sqrt([0.3, 0.1]), (n, 2))
    per_step, step_sd = 3.0 * dt * (means[:, 0] - means[:, 1]), np.sqrt(3.0 * dt * (0.5 + 1.2))
    # Checking only at steps misses crossings between them; this shift makes up for it.
    edge = 4.0 / 2 - 0.5826 * step_sd
    lead, time, running = np.zeros(n), np.full(n, 0.3 - dt / 2), np.arange(n)
    while len(running):
        lead[running] += rng.normal(per_step[running], step_sd)
        time[running] += dt
        running = running[abs(lead[running]) < edge]
    edges = [0.3, 0.45, 0.6, 0.8, 1, 1.5, 2.5, 20]
    expected = chances(between_first_and_last(lapse=0), edges)
    assert_frequencies(counts(np.where(lead > 0, 0, 2), time, edges), expected)


@mpmath.workdps(60)
def series_density(time, drift, gap):
    """For a fixed drift, by the long-time series alone, with digits enough for short times."""
    scaled = mpmath.mpf(time) / gap**2
    terms = (
        (-1) ** (k // 2) * k * mpmath.exp(-((k * mpmath.pi) ** 2) * scaled / 2)
        for k in range(1, 200, 2)
    )
    return float(mpmath.pi / gap**2 * sum(terms) * np.exp(drift * gap / 2 - drift**2 * time / 2))


def test_both_series_and_their_join():
    gap, drift = 4 / np.sqrt(3 * 1.7), np.sqrt(3 / 1.7) * 0.6
    times = gap**2 * np.array([0.003, 0.05, 0.5 / np.pi - 1e-9, 0.5 / np.pi + 1e-9, 0.5, 20])
    case = between_first_and_last(mean_variance=[0, 0, 0], non_decision=0, lapse=0)
    assert_allclose(
        case.density(pairs(2, times)), [series_density(t, drift, gap) for t in times], 1e-12
    )


def test_gradient():
    times = [0.1, 0.3, 0.35, 0.5, 0.3 + 16 / 5.1 / (2 * np.pi), 1.5, 4.9]
    between_first_and_last().check_gradient([*pairs(0, times), *pairs(2, times)])


def test_very_fast_and_slow_responses_fall_to_the_lapse_part():
    case = between_first_and_last(boundary=0.5)
    assert_allclose(
        case.density(pairs(0, [0, 1e-3, 0.299, 0.3, 4.9, 5])), 0.1 / (2 * 5), rtol=1e-12
    )


@pytest.mark.parametrize(
    "extreme",
    [
        {},
        {"boundary": 1e-6},
        {"boundary": 1e5},
        {"rate": 1e-8},
        {"rate": 1e8},
        {"non_decision": 50},
        {"mean": [1e4, 0, 0], "boundary": 1e3},
        {"noise_variance": [1e-9] * 3},
        {"mean_variance": [1e9] * 3},
    ],
)
def test_extremes(extreme):
    times = [0, 0.1, 0.3, 0.3 + 1e-12, 0.31, 1, 5]
    between_first_and_last().check_finite([*pairs(0, times), *pairs(2, times)], **extreme)


def test_a_worse_option_becomes_likelier_as_its_ignored_belief_widens():
    outcomes = np.array([[np.nan, 0.0]] * 20 + [[1.0, np.nan]] * 60)
    # The prior mean is the worse option's own, so that waning changes only the belief's width.
    p = {"mu0": 0, "kappa0": 0.05, "alpha0": 3, "beta0": 0.5, "phi0": (6, 2)}
    read = hv.HAFVF().filter(outcomes, **p).isel(trial=[21, 35, 79])
    assert_allclose(read.value[:, 1], 0, atol=1e-12)
    worse = []
    for width in read.uncertainty.data[:, 1]:
        beliefs = {"mean": [1, 0], "mean_variance": [0.02, width**2], "noise_variance": [0.2, 0.2]}
        case = Case(RESPONSE, **beliefs, **RULE)
        worse.append(chances(case, [0, 0.3, 0.6, 1, 2, 5, 20, 90], options=[1]).sum())
    assert worse[0] + 0.01 < worse[1] < worse[2] - 0.01 < 0.49


def study(**columns):
    table = {
        "choice": list("abbab"),
        "outcome": [1, 0.2, -1, 2, 0],
        "rt": [0.9, 0.5, None, 1.4, 2.2],
    }
    return hv.read_trials(pd.DataFrame(table | columns))


def test_in_a_model_with_the_users_units_and_a_missing_time():
    trials, p = study(), parameters_for(3)
    read = plain_filter(trials.outcomes, p, unobserved="frozen")
    noise = np.vstack([[0.4, 0.4], read["beta"] / (read["alpha"] - 1)])
    expected = [
        Case(
            RESPONSE,
            mean=read["value"][t],
            mean_variance=read["uncertainty"][t] ** 2,
            noise_variance=noise[t],
            **RULE,
        ).logp([[trials.choice[t], trials.rt[t]]])[0]
        for t in (0, 1, 3, 4)
    ]
    assert_allclose(
        scores(trials, RESPONSE, p | RULE, hv.HAFVF(unobserved="frozen")), expected, 1e-8
    )


def test_unsuitable_data_are_refused():
    assert hv.Diffusion().bind(study()).max_rt == 3
    with pytest.raises(hv.InputError, match=r"trial 5 .* longer than max_rt=2"):
        hv.Diffusion(max_rt=2).bind(study())
    with pytest.raises(hv.InputError, match="exactly 2 options"):
        hv.Diffusion().bind(study(choice=list("abcab")))
    with pytest.raises(hv.InputError, match="no response times"):
        hv.Diffusion().bind(hv.read_trials(study().table.drop(columns="rt")))
    for bad in (0, np.inf, "3", True):
        with pytest.raises(hv.InputError, match="positive number of seconds"):
            hv.Diffusion(max_rt=bad)
    assert hv.Diffusion(max_rt=np.int64(3)) == hv.Diffusion(max_rt=3.0)
