"""Containers and clusters."""

import os
import subprocess
import sys

import pytest

import hafvf_pymc as hv
from hafvf_pymc._util.caches import check_caches


@pytest.mark.filterwarnings("ignore::hafvf_pymc.errors.FitWarning")
def test_a_fit_keeps_to_a_containers_quota(study_trials, monkeypatch, no_sampling):
    monkeypatch.setattr(os, "cpu_count", lambda: 64)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    monkeypatch.setattr("loky.backend.context._cpu_count_cgroup", lambda _: 3)
    assert hv.Model(study_trials, hv.RescorlaWagner()).fit(progressbar=False).run["cores"] == 3


@pytest.mark.skipif(sys.platform == "win32", reason="has its caches elsewhere")
def test_a_home_that_cannot_be_written_gets_one_line_with_the_remedy(study, tmp_path):
    """A file stands in the way, since permissions do not hold for root."""
    study.to_csv(table := tmp_path / "study.csv", index=False)
    environment = os.environ | {"HOME": str(table / "home"), "PYTENSOR_FLAGS": ""}
    command = [sys.executable, "-m", "hafvf_pymc", "fit", table, "--dry-run"]
    ended = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert ended.returncode == 2 and "Traceback" not in ended.stderr
    assert "set PYTENSOR_FLAGS=base_compiledir=FOLDER" in ended.stderr


def test_no_place_for_numbas_cache_is_explained(monkeypatch):
    def refuse(_):
        raise PermissionError

    monkeypatch.setattr("numba.core.caching._CacheLocator.ensure_cache_path", refuse)
    with pytest.raises(hv.InputError, match="set NUMBA_CACHE_DIR=FOLDER in"):
        check_caches()
