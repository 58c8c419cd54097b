"""A whole fit by the default sampler: from a model, or from its checkpoint, to ArviZ's groups."""

import hashlib
import json
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import astuple
from typing import Any

import numpy as np
import xarray as xr

from hafvf_pymc._util.executors import connected
from hafvf_pymc._util.signals import terminating_raises, uninterrupted
from hafvf_pymc.errors import InputError
from hafvf_pymc.inference.guided.chain import DRAW_STATISTICS, Draw
from hafvf_pymc.inference.guided.checkpoint import Checkpoint
from hafvf_pymc.inference.guided.columns import Columns
from hafvf_pymc.inference.guided.driver import drive
from hafvf_pymc.inference.guided.likelihood import Likelihood
from hafvf_pymc.inference.guided.remote import JOB_SECONDS, drive_remotely
from hafvf_pymc.inference.guided.sampler import Sampler, Target
from hafvf_pymc.inference.guided.status import Status
from hafvf_pymc.inference.settings import Result, Settings
from hafvf_pymc.model.graph import model_data
from hafvf_pymc.model.spec import ModelSpec
from hafvf_pymc.posterior.diagnostics import converged

_LONG_SILENCE = 1.5 * JOB_SECONDS
_TYPES = {"diverging": bool, "maxdepth_reached": bool, "accepted": bool}
_TYPES |= dict.fromkeys(("n_steps", "depth", "pinned"), int)  # type: ignore[arg-type]


def sample(model: ModelSpec, settings: Settings) -> Result:
    columns, checkpoint, sampler = Columns(model), None, None
    if settings.checkpoint is not None:
        checkpoint = Checkpoint(settings.checkpoint, _identity(model, columns, settings))
        sampler = checkpoint.load(settings.random_seed if settings.seed_was_given else None)
    resumed = sampler is not None
    sampler = sampler or Sampler.start(
        settings.random_seed, settings.chains, settings.tune, settings.draws, settings.target_accept
    )
    stopwatch = _Stopwatch(sampler)
    with ExitStack() as stack:
        remote = settings.executor is not None
        executor = stack.enter_context(connected(settings.executor)) if remote else None
        if checkpoint and resumed:
            settings.announce(f"Going on from {checkpoint.path}")
        elif checkpoint:  # at once, so that no other fit can take the place
            checkpoint.save(sampler)
        if checkpoint:
            stack.enter_context(terminating_raises(SystemExit(143)))
        spare = settings.cores > settings.chains
        pool = stack.enter_context(ThreadPoolExecutor(settings.cores)) if spare else None
        settings.announce("Compiling, which is slow only the first time")
        likelihood = Likelihood(model, columns, pool)
        if checkpoint and not sampler.is_of(likelihood):
            raise checkpoint.refusal("was made with another model")
        sampler.resumptions += resumed

        def is_enough(draws: Draw) -> bool:
            return converged(model, columns.posterior(draws.common, draws.values))

        status = stack.enter_context(Status(sampler, settings.progressbar))

        def between(workers_cpu: float = 0.0, silence: float = 0.0) -> None:
            stopwatch.add(workers_cpu)
            if silence > _LONG_SILENCE:
                status.show_silence(silence)
            else:
                status.show()
            if checkpoint and checkpoint.is_due:
                checkpoint.save(stopwatch.read())

        target = Target(columns.group, likelihood, is_enough)
        try:
            if executor is None:
                drive(sampler, target, settings.cores, between)
            else:
                drive_remotely(sampler, target, model, executor, between)
        except (KeyboardInterrupt, SystemExit, ConnectionError) as interruption:
            if checkpoint:
                with uninterrupted():
                    checkpoint.save(stopwatch.read())
            if not (isinstance(interruption, KeyboardInterrupt) and sampler.has_draws):
                raise
        else:
            if checkpoint:
                checkpoint.save(stopwatch.read())
    groups, events = _result(model, columns, stopwatch.read())
    return groups, events | {"drafted": likelihood.draft is not likelihood}


class _Stopwatch:
    """Keeps count of a sampler's time over all the processes that it has run in."""

    def __init__(self, sampler: Sampler) -> None:
        self._sampler = sampler
        self._start = time.perf_counter() - sampler.seconds
        self._cpu_start = time.process_time() - sampler.cpu_seconds

    def add(self, cpu_seconds: float) -> None:
        self._cpu_start -= cpu_seconds

    def read(self) -> Sampler:
        self._sampler.seconds = time.perf_counter() - self._start
        self._sampler.cpu_seconds = time.process_time() - self._cpu_start
        return self._sampler


def _identity(model: ModelSpec, columns: Columns, settings: Settings) -> dict[str, Any]:
    """Each key finishes "It was made with ..."."""
    data, study = model_data(model), ("feedback", "observed", "obs_subject")
    names = ("draws", "tune", "chains", "target_accept")
    return {
        "other data": _digest([model.trials.subjects, *(data[name] for name in study)]),
        "another model": _digest([repr(model), *astuple(columns.group), *data.values()]),
        **{f"another setting of `{name}`": getattr(settings, name) for name in names},
    }


def _digest(parts: list[Any]) -> str:
    digest = hashlib.sha256()
    for part in parts:
        if isinstance(part, np.ndarray):  # rounded, as another machine may resume
            digest.update(np.ascontiguousarray(part, np.float32).tobytes())
        else:
            digest.update(json.dumps(part, sort_keys=True, default=str).encode())
    return digest.hexdigest()


def _result(model: ModelSpec, columns: Columns, sampler: Sampler) -> Result:
    draws, moves = sampler.history(), sampler.moves
    assert moves is not None
    if len(stuck := np.flatnonzero(~np.isfinite(draws.log_likelihood[:, -1]).all(axis=0))):
        raise InputError(
            f"No values that were tried make the responses of subject "
            f"{model.trials.subjects[stuck[0]]} possible. Let the model have lapses, or check "
            "its fixed parameters and that subject's data."
        )
    posterior = columns.posterior(draws.common, draws.values)
    statistics = {
        name: (("chain", "draw"), draws.statistics[..., index].astype(_TYPES.get(name, float)))
        for index, name in enumerate(DRAW_STATISTICS)
    }
    coords = {dim: posterior[dim] for dim in ("chain", "draw")}
    rough = {*moves.rough, *(walk.subject for walk in moves.walks)}
    events = {
        "random_seed": sampler.seed,
        "seconds": sampler.seconds,
        "cpu_seconds": sampler.cpu_seconds,
        "interrupted": sampler.phase != "done",
        "extra_tune": max(sampler.warm_up - sampler.tune, 0),
        "refinements": sampler.refinements,
        "final_target_accept": sampler.target_accept,
        "thin": sampler.thin,
        "trajectories": moves.repeats,
        "rough_subjects": [model.trials.subjects[index] for index in sorted(rough)],
        "group_peaks": len(moves.leaps.peaks) if moves.leaps else 1,
        "resumptions": sampler.resumptions,
    }
    return {"posterior": posterior, "sample_stats": xr.Dataset(statistics, coords)}, events
