import numpy as np
import pandas as pd
import pytest
from kernel.plain_filter import parameters_for, plain_filter
from numpy.testing import assert_allclose
from responses.harness import Case, assert_frequencies, integrals, scores
from scipy import stats
from scipy.special import expit

import hafvf_pymc as hv
from hafvf_pymc.core.units import Units

RULE = {"report_noise": 0.3, "lapse": 0.1}
REPEATS = {"repeat_bias": 0.5, "repeat_slope": 2.0}
LAST = 63.0


def on_a_slider(repeats, last=LAST):
    response, rule = (
        hv.Report(repeats=repeats, limits=(0, 100)),
        RULE | (REPEATS if repeats else {}),
    )
    return Case(response, last=last, units=Units(50.0, 20.0), mean=[0.4], **rule)


@pytest.mark.parametrize(("repeats", "last"), [(False, LAST), (True, LAST), (True, None)])
def test_the_density_integrates_to_one_and_matches_draws(repeats, last):
    case, edges = on_a_slider(repeats, last), [-2000, 0, 30, 45, 52, 58, 61, 70, 85, 100, 2000]
    drawn = case.draw(200_000)
    mass = case.density([LAST])[0] if repeats and last else 0
    found = [*np.histogram(drawn[drawn != LAST], edges)[0], (drawn == LAST).sum()]
    assert_frequencies(found, [*integrals(case.density, edges), mass])


def test_with_no_last_report_nothing_is_a_repeat():
    assert_allclose(on_a_slider(True, None).logp([0.0]), on_a_slider(False).logp([0.0]))


@pytest.mark.parametrize("repeats", [False, True])
def test_gradient(repeats):
    on_a_slider(repeats).check_gradient([-40, 0, 57, 58, LAST, 100])


@pytest.mark.parametrize(
    "extreme",
    [
        {"report_noise": 1e-12},
        {"report_noise": 1e9},
        {"mean": [1e8]},
        {"mean": [0.65]},
        {"repeat_bias": 900},
        {"repeat_slope": 1e6},
    ],
)
def test_extremes(extreme):
    on_a_slider(True).check_finite([-1e6, 0, 58, LAST, 100], **extreme)


@pytest.mark.parametrize("repeats", [False, True])
@pytest.mark.parametrize("timing", ["before", "after"])
def test_in_a_model_with_missing_reports_repeats_and_a_reset(timing, repeats):
    outcome = np.array([1.0, 1.4, 0.7, np.nan, 1.1, -1.0, -0.6, -1.2])
    report = np.array([0.8, 0.8, np.nan, 0.8, 1.0, 1.0, -0.5, -0.5])
    last = np.array([np.nan, 0.8, 0.8, 0.8, 0.8, np.nan, 1.0, -0.5])
    table = pd.DataFrame({"outcome": outcome, "report": report, "block": [1] * 5 + [2] * 3})
    p = parameters_for(3)
    read = plain_filter(outcome[:, None], p, unobserved="frozen", reset=np.arange(8) == 5)
    centre = read["value" if timing == "before" else "mu"][:, 0]
    expected = 0.9 * stats.t.pdf(report, 4, centre, 0.3) + 0.1 / 4
    if repeats:
        chance = np.nan_to_num(0.9 * expit(0.5 - 2 * abs(last - centre)) + 0.1 / 2)
        expected = np.where(report == last, chance, (1 - chance) * expected)
    found = scores(
        hv.read_trials(table, reset="block"),
        hv.Report(timing=timing, repeats=repeats, limits=(-2, 2)),
        p | RULE | (REPEATS if repeats else {}),
        hv.HAFVF(unobserved="frozen"),
    )
    assert_allclose(found, np.log(expected[~np.isnan(report)]), rtol=1e-8)


@pytest.mark.parametrize(
    ("reports", "limits"),
    [
        ([0, 100], (0, 100)),
        ([3, 97], (0, 100)),
        ([0, 1], (0, 1)),
        ([-180, 180], (-200, 200)),
        ([5, 5], (5, 6)),
    ],
)
def test_default_limits(reports, limits):
    trials = hv.read_trials(pd.DataFrame({"outcome": [1.0, 2.0], "report": reports}))
    assert hv.Report().bind(trials).limits == limits


def test_unsuitable_settings_and_data_are_refused():
    for options in ({"timing": "during"}, {"limits": (1, 0)}, {"limits": 5}, {"repeats": "yes"}):
        with pytest.raises(hv.InputError, match=str(*options)):
            hv.Report(**options)
    table = pd.DataFrame({"choice": list("abab"), "outcome": [1, 0, 1, 1]})
    with pytest.raises(hv.InputError, match="needs estimates"):
        hv.Report().bind(hv.read_trials(table))
    with pytest.raises(hv.InputError, match="single stream"):
        hv.Report().bind(hv.read_trials(table.assign(report=0.5)))
