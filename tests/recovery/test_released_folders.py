"""Folders that a released version began still resume, and mean what they meant."""

import json
import shutil
from pathlib import Path

import pytest
from helpers import fit_without_sampling
from reference.make_recovery_folders import CALLS

import hafvf_pymc as hv

REFERENCE = Path(__file__).parents[1] / "reference"
pytestmark = pytest.mark.filterwarnings("ignore::hafvf_pymc.errors.FitWarning")


def copy_of(version, name, tmp_path):
    return shutil.copytree(REFERENCE / f"recovery_format_{version}" / name, tmp_path / name)


@pytest.mark.parametrize(("version", "name"), [(v, name) for v in CALLS for name in CALLS[v]])
def test_a_lost_fit_is_made_again_as_it_was(version, name, tmp_path, monkeypatch):
    samplers = []

    def sample(model, settings):
        samplers.append(settings.sampler)
        return fit_without_sampling(model, settings)

    monkeypatch.setattr("hafvf_pymc.inference.run._draws", sample)
    monkeypatch.setattr("hafvf_pymc.recovery.batch.Batch.write", lambda *_: None)
    folder = copy_of(version, name, tmp_path)
    design, lost = (folder / "design.json").read_text(), min(folder.glob("replicates/*.json"))
    then = json.loads(lost.read_text())
    lost.unlink()
    CALLS[version][name](out=folder, replicates=2)
    now = json.loads(lost.read_text())
    assert samplers == [{1: "nutpie", 2: "auto"}[version]]
    assert (folder / "design.json").read_text() == design
    if name == "models":
        assert now["score"] == pytest.approx(then["score"])
    else:  # the truth is from the simulated model's priors, and the estimate from the fitted one's
        for column in ("true", "estimate"):
            assert now["estimates"][column] == pytest.approx(then["estimates"][column])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"sampling": {"sampler": "auto"}}, "differs in its sampling"),
        ({"priors": None}, "differs in its fitted model"),
        ({"priors": {"kappa0": hv.Prior(log=False)}}, "no `log`"),
    ],
)
def test_an_old_folder_still_refuses_another_call(change, message, tmp_path):
    options = {"priors": {"beta0": hv.Prior(median=2.0), "alpha0": "shared"}} | change
    with pytest.raises(hv.InputError, match=message):
        hv.recover("reversal", trials=8, out=copy_of(1, "parameters", tmp_path), **options)
