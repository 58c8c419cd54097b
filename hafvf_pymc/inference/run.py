"""Runs the method that the settings ask for, and records how it went."""

import time
from dataclasses import replace
from functools import partial
from importlib.metadata import version

import pymc as pm
import xarray as xr

from hafvf_pymc._util.labels import joined
from hafvf_pymc._version import __version__
from hafvf_pymc.errors import InputError
from hafvf_pymc.inference import nuts
from hafvf_pymc.inference.additions import additions
from hafvf_pymc.inference.approximate import approximate
from hafvf_pymc.inference.density import Density
from hafvf_pymc.inference.guided import fitting
from hafvf_pymc.inference.settings import Result, Settings
from hafvf_pymc.model.graph import pymc_model
from hafvf_pymc.model.spec import ModelSpec
from hafvf_pymc.posterior.diagnostics import converged
from hafvf_pymc.posterior.record import as_idata

_FEWEST_PER_THREAD = 1000  # trials; below this, handing out the work costs what it saves
_PLAIN_TUNE = 500  # steps, for NUTS without our coordinates


def run(model: ModelSpec, settings: Settings) -> xr.DataTree:
    model.check_fittable()
    started, cpu = time.perf_counter(), time.process_time()
    terms, derived = additions(model)
    groups, events = _draws_with_terms(model, settings, terms) if terms else _draws(model, settings)
    if missing := [name for name in derived if name not in groups["posterior"]]:
        groups["posterior"] = pm.compute_deterministics(
            groups["posterior"],
            var_names=missing,
            model=pymc_model(model),
            merge_dataset=True,
            progressbar=False,
        )
    libraries = ("pymc", "pytensor", "nutpie", "arviz", "numba", "numpy", "scipy")
    record = vars(settings) | {
        "draws": groups["posterior"].sizes["draw"],
        "until_converged": settings.until_converged,
        "seconds": time.perf_counter() - started,
        "cpu_seconds": time.process_time() - cpu,
        "interrupted": False,
        "extra_tune": 0,
        "restarts": 0,
        "final_target_accept": settings.target_accept,
        "additions": terms,
        **events,
        "versions": {"hafvf_pymc": __version__} | {name: version(name) for name in libraries},
    }
    for name in ("progressbar", "checkpoint", "executor", "seed_was_given"):
        del record[name]
    return as_idata(model, groups, record)


def _draws(model: ModelSpec, settings: Settings) -> Result:
    if settings.method == "nuts" and settings.sampler == "auto":
        return fitting.sample(model, settings)
    model.learner.check_differentiable()
    if settings.method == "nuts" and settings.sampler == "pymc":
        return _by_pymc(model, settings, "pymc")

    settings.announce("Compiling, which is slow only the first time")
    spare = settings.cores // (settings.chains if settings.method == "nuts" else 1)
    threads = max(1, min(spare, len(model.trials) // _FEWEST_PER_THREAD))
    with Density(model, threads) as density:
        if settings.method != "nuts":
            return {"posterior": approximate(density, settings)}, {}
        return nuts.sample(density, settings, partial(converged, model))


def _draws_with_terms(model: ModelSpec, settings: Settings, terms: list[str]) -> Result:
    """Our samplers rest on subjects being independent given the group, which any term may undo."""
    if settings.method != "nuts" or (settings.checkpoint, settings.executor) != (None, None):
        raise InputError(
            f"model.pymc has additions ({joined(terms)}), which only plain NUTS can take into "
            "account. Leave out `method`, `checkpoint` and `executor`, or make the model again "
            "without them."
        )
    model.learner.check_differentiable()
    sampler = "pymc" if settings.sampler == "pymc" else "nutpie"
    tune = settings.tune if settings.sampler == "pymc" else max(settings.tune, _PLAIN_TUNE)
    groups, events = _by_pymc(model, replace(settings, tune=tune), sampler)
    return groups, events | {"sampler": sampler, "tune": tune, "until_converged": False}


def _by_pymc(model: ModelSpec, settings: Settings, sampler: str) -> Result:
    trace = pm.sample(
        settings.fixed_draws,
        tune=settings.tune,
        chains=settings.chains,
        cores=min(settings.cores, settings.chains),
        random_seed=settings.random_seed,
        target_accept=settings.target_accept,
        progressbar=settings.progressbar,
        nuts_sampler=sampler,
        compute_convergence_checks=False,
        model=pymc_model(model),
    )
    size = trace["posterior"].sizes
    groups = {name: trace[name].to_dataset() for name in ("posterior", "sample_stats")}
    short = size["chain"] * size["draw"] < settings.chains * settings.fixed_draws
    return groups, {"interrupted": short}
