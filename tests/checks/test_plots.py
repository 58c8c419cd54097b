import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from check_helpers import bandit, stand_in
from scipy import stats

import hafvf_pymc as hv
from hafvf_pymc import plots
from hafvf_pymc.plots.parameters import _density

SUBJECT = r"$\nothing$"  # matplotlib cannot typeset these


@pytest.fixture(scope="module")
def fit():
    trials = bandit(("s1", SUBJECT, "s3"), options=("$1_$", "$2^$"))
    return stand_in(hv.Model(trials))


@pytest.mark.parametrize("subject", [None, SUBJECT])
@pytest.mark.parametrize(
    "plot",
    [
        plots.learning_curve,
        plots.stay_probability,
        plots.calibration,
        plots.trajectories,
        lambda f, **k: plots.change_curve(f, target="best", **k),
        lambda f, **k: plots.statistic(f, lambda d: d["choice"].value_counts(), **k),
        lambda f, **k: plots.prior_posterior(f, parameters="kappa0", **k),
    ],
)
def test_plots_are_labelled_and_leave_no_trace(fit, plot, subject):
    settings, figures = dict(matplotlib.rcParams), plt.get_fignums()
    figure = plot(fit, subject=subject)
    assert figure._repr_png_().startswith(b"\x89PNG")
    assert figure.axes[0].get_ylabel()
    assert figure.axes[-1].get_xlabel()
    assert ("3 subjects" if subject is None else "nothing") in figure.get_suptitle()
    assert (dict(matplotlib.rcParams), plt.get_fignums()) == (settings, figures)
    assert "posterior_predictive" not in fit.idata.children


def test_lines_show_the_table(fit):
    figure = plots.change_curve(fit, target="best")
    lines = {line.get_label().lower(): line.get_xydata() for line in figure.axes[0].lines}
    for name in ("observed", "predicted"):
        np.testing.assert_array_equal(lines[name], figure.table[name].reset_index())


def test_one_subjects_trajectories_are_those_of_the_whole_fit(fit):
    whole = fit.trajectories("all")
    figure = plots.trajectories(fit, subject="s3")
    pd.testing.assert_frame_equal(
        figure.table, whole.loc[whole["subject"] == "s3", list(figure.table)]
    )
    taken = figure.table[figure.table["chosen"]]
    for panel, name in zip(figure.axes[1:], ("expected_w", "learning_rate"), strict=True):
        np.testing.assert_allclose(panel.lines[0].get_ydata(), taken[name])


def test_parameter_plots_agree_with_the_summary(fit):
    table = plots.estimates(fit).table
    summary = fit.summary("subject").loc[table.index, table.columns]
    np.testing.assert_allclose(table, summary)
    both = plots.prior_posterior(fit).table
    np.testing.assert_allclose(both["posterior_median"], fit.summary()["median"])
    median = fit.model.hierarchy["kappa0"].parameter.median
    assert both.loc["kappa0_group", "prior_median"] == pytest.approx(median, rel=0.2)
    with pytest.raises(hv.InputError, match="Did you mean 'kappa0'"):
        plots.estimates(fit, parameters=["kapa0"])


def test_the_density_does_not_sag_at_a_bound():
    x, density = _density(abs(np.random.default_rng(0).normal(size=50_000)))
    np.testing.assert_allclose(density, stats.halfnorm.pdf(x), atol=0.03)
