import numpy as np
import pandas as pd
import pytest
from distributed import LocalCluster
from pandas.testing import assert_frame_equal

import hafvf_pymc as hv
from hafvf_pymc.recovery.scores import score

pytestmark = [
    pytest.mark.xdist_group("delta"),
    pytest.mark.filterwarnings("ignore::hafvf_pymc.errors.FitWarning"),
]
DELTA = hv.RescorlaWagner()
SMALL = {"subjects": 8, "random_seed": 1, "progressbar": False, "workers": 1}
SMALL["sampling"] = {"draws": 100, "tune": 70, "chains": 1}


def test_scores_are_what_their_names_say():
    true = np.array([1.0, 2, 3, 11, 12, 13])
    estimate = true + np.array([1, 1, 1, 3, 1, -1])
    rows = {"parameter": "x", "subjects": 3, "trials": 9, "replicate": [1, 1, 1, 2, 2, 2]}
    rows |= {"subject": list("abcabc"), "true": true, "estimate": estimate}
    found = score(pd.DataFrame(rows | {"lower": estimate - 2, "upper": estimate + 2})).iloc[0]
    assert list(found[["correlation", "bias", "coverage"]]) == pytest.approx([0, 1, 5 / 6])


def test_recovery_over_a_grid_finds_what_is_measured(tmp_path):
    truth = {"stickiness": np.linspace(-2, 2, 8)}
    found = hv.recover("reversal", DELTA, trials=[10, 150], parameters=truth, out=tmp_path, **SMALL)
    short, long = (found.table().loc[("stickiness", 8, n)] for n in (10, 150))
    assert long["correlation"] > 0.9 and long["rmse"] < short["rmse"]
    columns = set(pd.read_csv(tmp_path / "recovery.csv"))
    assert {"parameter", "correlation", "bias", "coverage"} <= columns
    assert np.diag(found.trade_offs()) == pytest.approx(1) and (tmp_path / "sizes.png").exists()


def test_results_do_not_depend_on_where_the_fits_run():
    def estimates(**where):
        return hv.recover("reversal", DELTA, trials=10, replicates=2, **SMALL | where).estimates

    # With empty caches, this process has compiled the model, and the others load it from disk.
    here = estimates()
    assert_frame_equal(estimates(workers=2), here)
    with LocalCluster(n_workers=1, host="127.0.0.1", dashboard_address=None) as cluster:
        assert_frame_equal(estimates(workers=None, executor=cluster.scheduler_address), here)


def test_calibration_passes_the_right_model(monkeypatch):
    # A seed gives other draws on each kind of machine, so the usual rate would fail on one in 20.
    monkeypatch.setattr("hafvf_pymc.recovery.calibration.FALSE_ALARMS", 0.005)
    assert hv.calibrate("reversal", DELTA, trials=10, replicates=16, **SMALL).ok


def test_calibration_flags_a_slightly_wrong_prior_and_draws_that_ignore_the_data(no_sampling):
    """Draws from the prior rank each parameter uniformly, unless the prior is wrong."""
    fixed = {"learning_rate": 0.4, "lapse": 0.02}
    wrong = fixed | {"stickiness": hv.Prior(median=0.75)}  # three quarters of an sd off
    design = SMALL | {"subjects": 2, "trials": 20, "replicates": 60}
    found = hv.calibrate("reversal", DELTA, priors=fixed, true_priors=wrong, **design)
    flagged = set(found.table().query("flagged").index) - {"stickiness"}
    assert flagged == {"stickiness_group", "log_likelihood"} and "Miscalibrated" in repr(found)
    assert len(found.plot().table) == found.ranks.shape[1]


def test_the_confusion_matrix_counts_the_winners(no_sampling):
    """Without sampling LOO scores the priors, which tells these two apart."""
    models = {
        name: {"learner": DELTA, "priors": {"stickiness": value, "inverse_temperature": 1}}
        for name, value in {"stays": 3, "switches": -3}.items()
    }
    found = hv.recover_models("reversal", models, trials=20, replicates=2, **SMALL)
    assert found.table("counts").to_numpy().tolist() == [[2, 0], [0, 2]]
    assert found.plot().table.loc["stays", "stays"] == 1


def test_a_run_resumes_after_an_upgrade_and_says_so(tmp_path, monkeypatch, no_sampling):
    design = {"trials": 5, "out": tmp_path, **SMALL}
    first = hv.recover("reversal", DELTA, **design).estimates
    monkeypatch.setattr("hafvf_pymc.recovery.replicate.__version__", "99")
    with pytest.warns(hv.FitWarning, match="several versions"):
        later = hv.recover("reversal", DELTA, replicates=2, **design)
    assert "from 2 fits" in repr(later) and "rough" in repr(later)
    assert list(later.fits["version"]) == [hv.__version__, "99"]
    assert_frame_equal(later.estimates.query("replicate == 1"), first)
