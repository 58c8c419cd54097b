import os
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest

import hafvf_pymc as hv
from hafvf_pymc.recovery.runner import run_jobs
from hafvf_pymc.recovery.store import Store

JOBS = {f"job{n}": partial(dict, square=n * n) for n in range(5)}
RESULTS = {f"job{n}": {"square": n * n} for n in range(5)}
run = partial(run_jobs, progressbar=False)


def test_a_killed_run_resumes_without_repeating(tmp_path):
    def killed():
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run(JOBS | {"job3": killed}, Store(tmp_path, {"design": 1}))
    done = dict.fromkeys(["job0", "job1", "job2"], killed)
    assert run(JOBS | done, Store(tmp_path, {"design": 1})) == RESULTS


def test_a_folder_keeps_its_seed_and_refuses_another_design(tmp_path):
    assert Store(tmp_path, {"size": 1}).random_seed == Store(tmp_path, {"size": 1}).random_seed
    with pytest.raises(hv.InputError, match="differs in its size"):
        Store(tmp_path, {"size": 2})


def test_a_folder_from_a_newer_version_is_explained(tmp_path):
    (tmp_path / "design.json").write_text('{"format": 99}')
    with pytest.raises(hv.InputError, match="Upgrade"):
        Store(tmp_path, {})


def test_a_failure_or_a_dead_process_ends_only_its_own_job():
    broken = {"job1": partial(int, "many"), "job2": partial(os._exit, 1)}
    results = run(JOBS | broken, Store(None, {}), workers=2)
    assert "many" in results.pop("job1")["error"] and "error" in results.pop("job2")
    assert results == {key: RESULTS[key] for key in ("job0", "job3", "job4")}


def test_any_executor_will_do():
    with ThreadPoolExecutor(2) as executor:
        assert run(JOBS, Store(None, {}), executor=executor) == RESULTS
