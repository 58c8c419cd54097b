"""`by=` in the plots."""

import numpy as np
import pandas as pd
import pytest
from check_helpers import stand_in
from numpy.testing import assert_allclose

import hafvf_pymc as hv
from hafvf_pymc import plots

pytestmark = [
    pytest.mark.xdist_group("clinic"),
    pytest.mark.filterwarnings("ignore:This fit should not be trusted"),
]


@pytest.fixture(scope="module")
def check(clinic):
    return hv.Fit(clinic.model, clinic.idata.copy()).posterior_predictive(draws=40, random_seed=1)


@pytest.mark.parametrize(
    "plot",
    [
        plots.stay_probability,
        plots.calibration,
        lambda f, **k: plots.learning_curve(f, bin_size=4, **k),
        lambda f, **k: plots.change_curve(f, target="best", **k),
        lambda f, **k: plots.statistic(f, lambda d: (d["choice"] == "A").mean(), **k),
    ],
)
def test_a_cells_panel_is_the_plot_of_its_trials_alone(check, plot):
    figure = plot(check, by={"subject": ["s05", "s02"]})
    pd.testing.assert_frame_equal(figure.table.loc["s02"], plot(check, subject="s02").table)
    assert figure.axes[1].get_title().startswith("subject = s02")


def test_cells_within_subjects_keep_their_history(check, clinic_table):
    last = clinic_table.groupby("subject")[["choice", "outcome"]].shift()
    stayed = (clinic_table["choice"] == last["choice"])[clinic_table["choice"].notna()]
    expected = stayed.groupby(
        [clinic_table["group"], clinic_table["block"], last["outcome"]]
    ).mean()
    assert_allclose(
        plots.stay_probability(check, by=["group", "block"]).table["observed"], expected
    )


def test_a_cell_without_trials_says_so(check):
    figure = plots.stay_probability(check, by={"trial": [1, 2]})
    assert figure.axes[0].texts[0].get_text() == "No trials"
    assert list(figure.table.index.unique("trial")) == [2]
    with pytest.raises(hv.InputError, match="room for 36"):
        plots.stay_probability(check, by=["subject", "best", "run"])


def test_a_missed_trial_leaves_no_spike_in_the_mean():
    """One subject's values are far above the other's, and all but constant."""
    table = pd.DataFrame({"subject": np.repeat(["a", "b"], 10), "choice": 1.0})
    table["outcome"] = np.repeat([100.0, 0.0], 10)
    table.loc[5, ["choice", "outcome"]] = None
    trials = hv.read_trials(table, options=[1, 2])
    fit = stand_in(hv.Model(trials, hv.RescorlaWagner(), priors={"learning_rate": 0.999}), 2)
    assert_allclose(plots.trajectories(fit).axes[0].lines[0].get_ydata()[1:], 50, atol=0.1)


def test_each_group_has_its_own_trajectory(clinic):
    rows = clinic.trajectories(keep="group", draws=4).query("group == 'patient'")
    line = plots.trajectories(clinic, by="group", draws=4).axes[0].lines[1]
    assert line.get_label() == "group = patient"
    assert_allclose(line.get_ydata(), rows.groupby("trial")["value"].mean())


def test_plots_of_parameters_show_the_means(clinic):
    means = clinic.means("learning_rate", ["block", "group"])
    figure = plots.effects(clinic, "learning_rate", by=["block", "group"])
    (line,) = (each for each in figure.axes[0].lines if each.get_label() == "group = patient")
    assert_allclose(line.get_ydata(), means.xs("patient", level="group")["median"])
    densities = plots.prior_posterior(clinic, by=["block", "group"]).table
    assert_allclose(densities.loc["learning_rate_group", "posterior_median"], means["median"])
    forest = plots.effects(clinic).table
    assert_allclose(forest["lower"], clinic.summary().loc[forest.index, "lower"])
    own = plots.estimates(clinic, parameters="stickiness", by="group").table
    assert list(own.loc["patient"].index.unique("subject")) == ["s08", "s09", "s10", "s11", "s12"]


def test_long_names_of_effects_do_not_overlap(clinic):
    figure = plots.prior_posterior(clinic, parameters="learning_rate")
    figure.draw_without_rendering()
    boxes = [panel.xaxis.label.get_window_extent() for panel in figure.axes]
    assert all(box.count_overlaps(boxes) == 1 for box in boxes)
