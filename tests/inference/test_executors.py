"""Fits on a real Dask cluster have the draws that they have here, whatever befalls a worker."""

import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import xarray as xr
from distributed import Client, LocalCluster
from pandas.testing import assert_frame_equal

import hafvf_pymc as hv
from hafvf_pymc._util.executors import side_by_side
from hafvf_pymc.cli import main
from hafvf_pymc.inference.guided import remote
from hafvf_pymc.inference.guided.status import Status

pytestmark = [
    pytest.mark.xdist_group("delta"),
    pytest.mark.filterwarnings("ignore::hafvf_pymc.FitWarning"),
]
SHORT = {"draws": 40, "tune": 40, "chains": 2, "random_seed": 3, "progressbar": False}


@pytest.fixture(scope="module")
def model(study_trials):
    return hv.Model(study_trials, hv.RescorlaWagner())


@pytest.fixture(scope="module")
def local(model):
    return model.fit(**SHORT)


@pytest.fixture(scope="module")
def client(local):
    cluster = LocalCluster(1, threads_per_worker=2, host="127.0.0.1", dashboard_address=None)
    with cluster, Client(cluster, set_as_default=False) as client:
        yield client


def test_a_killed_worker_changes_no_draw(model, local, client, monkeypatch):
    (worker,) = client.run(os.getpid).values()

    def show(status):
        if status._sampler.phase == "running" and status._sampler.round == 2:
            monkeypatch.undo()
            os.kill(worker, signal.SIGKILL)

    monkeypatch.setattr(remote, "JOB_SECONDS", 0.0)  # each chain comes back after every iteration
    monkeypatch.setattr(Status, "show", show)
    xr.testing.assert_equal(model.fit(**SHORT, executor=client).posterior, local.posterior)
    assert worker not in client.run(os.getpid).values()


def test_the_commands_take_a_scheduler(study, local, client, tmp_path):
    study.to_csv(table := tmp_path / "study.csv", index=False)
    (first := tmp_path / "first.toml").write_text('learner = "RescorlaWagner"')
    (second := tmp_path / "second.toml").write_text(
        'learner = "RescorlaWagner"\npriors.lapse = 0.1'
    )
    flags = f"--draws 40 --tune 40 --chains 2 --seed 3 --scheduler {client.scheduler.address}"
    models = ["--model", str(first), str(second)]
    assert main(["compare", str(table), *models, *flags.split(), "--out", str(tmp_path)]) == 0
    xr.testing.assert_equal(hv.load(tmp_path / "first/fit.nc").posterior, local.posterior)
    assert "lapse" not in hv.load(tmp_path / "second/fit.nc").posterior


def test_folds_run_side_by_side_each_with_its_checkpoint(model, client, tmp_path):
    def scores(**where):
        return hv.comparison.score_new_subjects(model, folds=2, samples=50, **SHORT, **where)

    there = scores(executor=client, checkpoint=tmp_path / "state.npz")
    assert_frame_equal(there.pointwise, scores().pointwise)
    assert {path.name for path in tmp_path.iterdir()} == {"state_0.npz", "state_1.npz"}


def test_when_one_fit_fails_the_others_save_and_stop(model, local, tmp_path, monkeypatch):
    begun, path = threading.Event(), tmp_path / "state.npz"
    monkeypatch.setattr(Status, "show", lambda _: begun.set())

    def fail(executor):
        assert begun.wait(60)
        raise RuntimeError("lost")

    fits = {"bad": fail, "good": lambda **where: model.fit(**SHORT, **where, checkpoint=path)}
    with ThreadPoolExecutor(1) as executor, pytest.raises(RuntimeError, match="lost"):
        side_by_side(fits, executor)
    monkeypatch.setattr(Status, "show", lambda status: phases.add(status._sampler.phase))
    phases = set()
    xr.testing.assert_equal(model.fit(**SHORT, checkpoint=path).posterior, local.posterior)
    assert "running" in phases


def test_a_lost_cluster_is_named_and_costs_nothing(model, local, tmp_path, monkeypatch):
    path, rounds = tmp_path / "state.npz", []
    with ThreadPoolExecutor(1) as executor:
        monkeypatch.setattr(Status, "show", lambda it: it._sampler.round and executor.shutdown())
        with pytest.raises(ConnectionError, match="can no longer be reached"):
            model.fit(**SHORT, executor=executor, checkpoint=path)
    monkeypatch.setattr(Status, "show", lambda it: rounds.append(it._sampler.round))
    xr.testing.assert_equal(model.fit(**SHORT, checkpoint=path).posterior, local.posterior)
    assert min(rounds) == 1


def test_a_fit_says_that_it_waits_for_its_workers(model, local, monkeypatch):
    lines, said = [], threading.Event()

    def update(_, stage, line):
        lines.append(line)
        said.set()

    monkeypatch.setattr(Status, "update", update)
    monkeypatch.setattr("hafvf_pymc.inference.guided.fitting._LONG_SILENCE", 1.0)
    with ThreadPoolExecutor(1) as executor:
        executor.submit(said.wait, 60)  # keeps its one worker away
        model.fit(**SHORT, executor=executor)
    assert "no worker has answered" in lines[0] and lines[-1].startswith("Sampling")


def test_what_cannot_run_elsewhere_is_refused(model):
    with pytest.raises(hv.InputError, match="Only the default"):
        model.fit(method="map", executor="tcp://127.0.0.1:1")
    with pytest.raises(hv.InputError, match="executor is 5"):
        model.fit(executor=5)
    with pytest.raises(hv.InputError, match="cannot name an executor"):
        hv.Analysis(sampling={"executor": "tcp://127.0.0.1:1"})
