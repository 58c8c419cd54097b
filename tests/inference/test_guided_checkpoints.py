"""A fit that is ended at any moment goes on from its checkpoint, to the very same draws."""

import re
import signal
import subprocess
import sys
import time

import pytest
import xarray as xr

import hafvf_pymc as hv
from hafvf_pymc._util.signals import handling
from hafvf_pymc.errors import CheckpointError
from hafvf_pymc.inference.guided import checkpoint, driver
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
def unbroken(model, tmp_path_factory):
    path = tmp_path_factory.mktemp("unbroken") / "state.npz"
    return model.fit(**SHORT, cores=1, checkpoint=path), path


def interrupt(monkeypatch, when, how):
    def show(status):
        if when(status._sampler):
            monkeypatch.undo()
            how()

    monkeypatch.setattr(driver, "_WAVE_SECONDS", 0.01)
    monkeypatch.setattr(Status, "show", show)


def test_breaks_in_every_phase_and_other_cores_change_no_draw(
    model, unbroken, tmp_path, monkeypatch
):
    path = tmp_path / "state.npz"
    breaks = [
        (lambda s: s.phase == "exploring", signal.SIGINT, KeyboardInterrupt),
        (lambda s: s.phase == "learning", signal.SIGTERM, SystemExit),
        (lambda s: s.phase == "running" and s.round == 2, signal.SIGTERM, SystemExit),
        (lambda s: s.phase == "climbing", signal.SIGTERM, SystemExit),
        (lambda s: s.phase == "ascending", signal.SIGTERM, SystemExit),
    ]
    for when, number, error in breaks:
        interrupt(monkeypatch, when, lambda number=number: signal.raise_signal(number))
        # A shell starts its background jobs with SIGINT ignored.
        with handling(signal.SIGINT, signal.default_int_handler), pytest.raises(error):
            model.fit(**SHORT, cores=2, checkpoint=path)
    resumed = model.fit(**SHORT | {"random_seed": None}, cores=3, checkpoint=path)
    xr.testing.assert_equal(resumed.posterior, unbroken[0].posterior)
    assert (resumed.run["resumptions"], resumed.run["random_seed"]) == (5, 3)


def test_the_same_command_resumes_after_sigkill(study, tmp_path, capsys):
    from hafvf_pymc.cli import main

    table, out = tmp_path / "study.csv", tmp_path / "out"
    study.to_csv(table, index=False)
    command = f"fit {table} --learner RescorlaWagner --draws 40 --tune 40 --chains 2 --seed 3"
    command = [*command.split(), "--out", str(out)]
    often = (
        "import sys; from hafvf_pymc.inference.guided import checkpoint, driver; "
        "checkpoint.SECONDS, driver._WAVE_SECONDS = 0, 0.01; "
        "from hafvf_pymc.cli import main; main(sys.argv[1:])"
    )
    saved = out / "checkpoint.npz"
    with subprocess.Popen([sys.executable, "-c", often, *command]) as process:
        while process.poll() is None and not (saved.exists() and saved.stat().st_size > 20_000):
            time.sleep(0.005)
        process.kill()
    assert saved.exists() and not (out / "fit.nc").exists()

    assert main(command) == 0
    assert "Going on from" in capsys.readouterr().err and not saved.exists()
    resumed = hv.load(out / "fit.nc")
    xr.testing.assert_equal(resumed.posterior, resumed.model.fit(**SHORT).posterior)


def test_a_checkpoint_of_anything_else_is_refused_and_kept(model, study, unbroken):
    path, learner = unbroken[1], hv.RescorlaWagner()
    before = path.read_bytes()
    flipped = study.assign(outcome=study["outcome"].mask(study.index == 5, 1 - study["outcome"]))
    others = [
        ("other data", hv.Model(hv.read_trials(flipped), learner), {}),
        ("another model", hv.Model(model.trials, learner, priors={"lapse": 0.1}), {}),
        ("another model", hv.Model(model.trials), {}),
        ("another setting of `chains`", model, {"chains": 3}),
        ("another seed", model, {"random_seed": 4}),
    ]
    for reason, other, settings in others:
        with pytest.raises(CheckpointError, match=reason):
            other.fit(**SHORT | settings, checkpoint=path)
    assert path.read_bytes() == before


def test_a_file_that_is_no_whole_checkpoint_is_refused(model, unbroken, tmp_path, monkeypatch):
    path = tmp_path / "state.npz"
    for content in (b"", b"subject,choice\n", unbroken[1].read_bytes()[:5000]):
        path.write_bytes(content)
        with pytest.raises(CheckpointError, match="damaged"):
            model.fit(**SHORT, checkpoint=path)
    monkeypatch.setattr(checkpoint, "FORMAT", 0)
    with pytest.raises(CheckpointError, match="later version"):
        model.fit(**SHORT, checkpoint=unbroken[1])


def test_progress_names_each_stage_and_the_time_left(model, monkeypatch, capsys):
    monkeypatch.setattr(driver, "_WAVE_SECONDS", 0.01)
    monkeypatch.setattr("hafvf_pymc._util.progress._LOG_SECONDS", 0)
    model.fit(**SHORT | {"progressbar": True})
    shown = capsys.readouterr().err
    assert "for its peaks" in shown and "again for subjects' peaks: stage 1 of" in shown
    assert re.search(r"Sampling: \d+ iterations a chain, R-hat .*, perhaps \d+ s left", shown)
