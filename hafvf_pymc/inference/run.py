"""Runs the method that the settings ask for, and records how it went."""

import time
from dataclasses import asdict
from functools import partial
from importlib.metadata import version

import pymc as pm
import xarray as xr

from hafvf_pymc._version import __version__
from hafvf_pymc.inference import nuts
from hafvf_pymc.inference.approximate import approximate
from hafvf_pymc.inference.density import Density
from hafvf_pymc.inference.settings import Settings
from hafvf_pymc.model.graph import pymc_model
from hafvf_pymc.model.spec import ModelSpec
from hafvf_pymc.posterior.diagnostics import converged
from hafvf_pymc.posterior.record import as_idata

_FEWEST_PER_THREAD = 1000  # trials; below this, handing out the work costs what it saves


def run(model: ModelSpec, settings: Settings) -> xr.DataTree:
    model.check_fittable()
    started, cpu = time.perf_counter(), time.process_time()
    groups, events = _draws(model, settings)
    libraries = ("pymc", "pytensor", "nutpie", "arviz", "numba", "numpy", "scipy")
    record = asdict(settings) | {
        "draws": groups["posterior"].sizes["draw"],
        "until_converged": settings.draws is None and settings.by_nutpie,
        "seconds": time.perf_counter() - started,
        "cpu_seconds": time.process_time() - cpu,
        "interrupted": False,
        "extra_tune": 0,
        "restarts": 0,
        "final_target_accept": settings.target_accept,
        **events,
        "versions": {"hafvf_pymc": __version__} | {name: version(name) for name in libraries},
    }
    del record["progressbar"]
    return as_idata(model, groups, record)


def _draws(model: ModelSpec, settings: Settings) -> nuts.Result:
    if settings.method == "nuts" and settings.sampler == "pymc":
        trace = pm.sample(
            settings.fixed_draws,
            tune=settings.tune,
            chains=settings.chains,
            cores=min(settings.cores, settings.chains),
            random_seed=settings.random_seed,
            target_accept=settings.target_accept,
            progressbar=settings.progressbar,
            nuts_sampler="pymc",
            compute_convergence_checks=False,
            model=pymc_model(model),
        )
        size = trace["posterior"].sizes
        groups = {name: trace[name].to_dataset() for name in ("posterior", "sample_stats")}
        short = size["chain"] * size["draw"] < settings.chains * settings.fixed_draws
        return groups, {"interrupted": short}

    settings.announce("Compiling, which is slow only the first time")
    spare = settings.cores // (settings.chains if settings.method == "nuts" else 1)
    density = Density(model, threads=max(1, min(spare, len(model.trials) // _FEWEST_PER_THREAD)))
    if settings.method != "nuts":
        return {"posterior": approximate(density, settings)}, {}
    return nuts.sample(density, settings, partial(converged, model))
