"""Fits and checkpoints that released versions saved. These files are never made again."""

import json
import shutil
import warnings
from pathlib import Path

import pytest
from numpy.testing import assert_allclose

import hafvf_pymc as hv
from hafvf_pymc.inference.guided import checkpoint
from hafvf_pymc.posterior.storage import FORMAT_VERSION


@pytest.mark.filterwarnings("ignore::hafvf_pymc.errors.FitWarning")
@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_a_saved_fit_gives_what_it_gave_when_fresh(version):
    path = Path(__file__).parents[1] / "reference" / f"fit_format_{version}.nc"
    fit, expected = hv.load(path), json.loads(path.with_suffix(".json").read_text())
    assert fit.model.trials.describe().splitlines()[:5] == expected["description"]
    assert fit.model.prior_table()["prior"].to_dict().items() >= expected["priors"].items()
    assert fit.summary()["mean"].to_dict() == pytest.approx(expected["means"])
    assert list(fit.trajectories("all", draws=5)["value"]) == pytest.approx(expected["values"])
    assert fit.loo().elpd == pytest.approx(expected["elpd"])
    stays = hv.plots.stay_probability(fit).table
    assert list(stays["predicted"]) == pytest.approx(expected["predicted"])


@pytest.mark.filterwarnings("ignore::hafvf_pymc.errors.FitWarning")
@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_an_interaction_keeps_the_coding_that_it_was_fitted_with(version, tmp_path):
    path = Path(__file__).parents[1] / "reference" / f"interaction_format_{version}.nc"
    expected = json.loads(path.with_suffix(".json").read_text())
    hv.load(path).save(tmp_path / "again.nc")
    for each in (path, tmp_path / "again.nc"):
        with warnings.catch_warnings(record=True, action="always") as said:
            fit = hv.load(each)
        assert any("before centring" in str(w.message) for w in said) == (version == 1)
        assert ("uncentred" in repr(fit)) == (version == 1)
        assert fit.summary()["mean"].to_dict() == pytest.approx(expected["means"])
        assert list(fit.trajectories(draws=5)["value"]) == pytest.approx(expected["values"])
        assert fit.loo().elpd == pytest.approx(expected["elpd"])


@pytest.mark.filterwarnings("ignore::hafvf_pymc.errors.FitWarning")
@pytest.mark.parametrize("version", range(1, checkpoint.FORMAT + 1))
def test_a_checkpoint_goes_on_from_the_draws_that_it_holds(version, tmp_path):
    path = Path(__file__).parents[1] / "reference" / f"checkpoint_format_{version}.npz"
    expected = json.loads(path.with_suffix(".json").read_text())
    model = hv.load(path.with_name("fit_format_2.nc")).model
    fit = model.fit(**expected["settings"], checkpoint=shutil.copy(path, tmp_path))
    draws = fit.posterior["learning_rate"]
    assert (fit.run["resumptions"], fit.run["interrupted"], draws.sizes["draw"]) == (1, False, 40)
    assert_allclose(draws[:, :20], expected["draws"])
