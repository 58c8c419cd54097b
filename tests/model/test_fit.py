import arviz as az
import numpy as np
import pytest
import xarray as xr
from helpers import fit_from_draws
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import hafvf_pymc as hv
from hafvf_pymc.model.graph import draw_prior


@pytest.fixture(scope="module")
def fit(study):
    model = hv.Model(hv.read_trials(study.sample(frac=1, random_state=0)))
    return fit_from_draws(model, draw_prior(model, 100, 0))


@pytest.fixture(scope="module")
def saved(fit, tmp_path_factory):
    path = tmp_path_factory.mktemp("saved") / "fit.nc"
    fit.save(path)
    return path


def test_trajectories_are_the_filter_in_the_users_units_and_row_order(fit):
    table, trials = fit.trajectories(draws=1), fit.model.trials
    source = trials.table.sort_index()
    assert list(table["subject"]) == list(source["subject"])
    assert list(table["trial"]) == list(source["trial"])
    draw = fit.idata["posterior"].isel(chain=0, draw=0, subject=0)
    mode, weight = draw["phi0_mode"].item(), draw["phi0_weight"].item()
    beliefs = hv.HAFVF().filter(
        trials.outcomes[:40],
        mu0=0.5,
        phi0=(1 + mode * weight, 1 + (1 - mode) * weight),
        **{name: draw[name].item() for name in ("kappa0", "alpha0", "beta0")},
    )
    own = table[table["subject"] == trials.subjects[0]].sort_values("trial")
    for name in ("value", "uncertainty", "learning_rate", "update_error", "expected_w"):
        theirs = beliefs["prediction_error" if name == "update_error" else name]
        assert_allclose(own[name], theirs.data[np.arange(40), trials.choice[:40]])


def test_chunks_do_not_change_trajectories(fit, monkeypatch):
    whole = fit.trajectories("all", draws=20)
    monkeypatch.setattr("hafvf_pymc._util.chunks.MEMORY", 4_000_000)
    assert_frame_equal(fit.trajectories("all", draws=20), whole)
    assert (whole["value_lower"] <= whole["value_upper"]).all() and len(whole) == 640


def test_the_summary_agrees_with_arviz(fit):
    theirs = az.summary(fit.idata, var_names="kappa0_group", round_to="none").iloc[0]
    ours = fit.summary().loc["kappa0_group"]
    for column in ("mean", "r_hat", "ess_bulk"):
        assert ours[column] == pytest.approx(theirs[column])


def test_a_loaded_fit_does_what_a_fresh_one_does(fit, saved):
    loaded = hv.load(saved)
    assert repr(loaded) == repr(fit) and repr(loaded.model) == repr(fit.model)
    assert str(loaded.diagnose()) == str(fit.diagnose())
    assert_frame_equal(loaded.trajectories(draws=5), fit.trajectories(draws=5))
    assert az.from_netcdf(saved)["posterior"]["kappa0"].dims == ("chain", "draw", "subject")


@pytest.mark.xdist_group("hafvf")
def test_a_real_fit_survives_saving(real_fit, tmp_path):
    real_fit.save(tmp_path / "fit.nc")
    loaded = hv.load(tmp_path)
    assert loaded.run == real_fit.run
    assert loaded.diagnose().figures == real_fit.diagnose().figures
    assert loaded.loo().elpd == pytest.approx(real_fit.loo(store=False).elpd)


def test_nothing_is_overwritten_unless_asked(fit, tmp_path):
    path = tmp_path / "fit.nc"
    path.write_text("precious")
    with pytest.raises(hv.InputError, match="overwrite"):
        fit.save(path)
    assert path.read_text() == "precious"
    fit.save(path, overwrite=True)
    assert hv.load(path).model.trials.subjects == fit.model.trials.subjects


def test_truncated_foreign_and_newer_files_are_explained(saved, tmp_path):
    (tmp_path / "cut.nc").write_bytes(saved.read_bytes()[:20_000])
    (tmp_path / "text.nc").write_text("subject,choice")
    xr.Dataset({"x": 1}).to_netcdf(tmp_path / "foreign.nc", engine="h5netcdf")
    newer = xr.load_datatree(saved, engine="h5netcdf")
    newer.attrs["hafvf_format"] = 99
    newer.to_netcdf(tmp_path / "newer.nc", engine="h5netcdf")
    causes = {"cut": "truncated", "text": "not a saved fit", "foreign": "not a fit"}
    for name, cause in (causes | {"newer": "Upgrade", "absent": "Check the path"}).items():
        with pytest.raises(hv.InputError, match=cause):
            hv.load(tmp_path / f"{name}.nc")


def test_labels_stay_text_in_jupyter(study):
    model = hv.Model(hv.read_trials(study.head(40).assign(subject="<b>x</b>")))
    fit = fit_from_draws(model, draw_prior(model, 20, 0))
    for shown in (model.trials, model, fit, fit.diagnose()):
        assert "<b>x" not in shown._repr_html_()


@pytest.mark.parametrize("response", [hv.Thompson(), hv.Diffusion(), hv.Report(repeats=True)])
def test_every_response_survives_saving(response, tmp_path):
    task = "change-point" if isinstance(response, hv.Report) else hv.tasks.Restless(options=2)
    table = hv.simulate(task, response=response, subjects=3, trials=8, random_seed=1)
    model = hv.Model(hv.read_trials(table), response=response, priors={"psi0": (4, 2)})
    fit_from_draws(model, draw_prior(model, 4, 0)).save(tmp_path / "fit.nc")
    assert repr(hv.load(tmp_path / "fit.nc").model) == repr(model)
