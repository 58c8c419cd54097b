"""`Model.fit`: checks the settings, runs the method, and wraps the draws as a `Fit`."""

import os
import secrets
import sys
import time
import warnings
from dataclasses import asdict, dataclass
from functools import partial
from importlib.metadata import version
from numbers import Real
from typing import TYPE_CHECKING, Any

import pymc as pm

from hafvf_pymc._util.arguments import check_choice, check_count
from hafvf_pymc._version import __version__
from hafvf_pymc.api.fit import Fit
from hafvf_pymc.errors import FitWarning, InputError
from hafvf_pymc.inference import nuts
from hafvf_pymc.inference.approximate import approximate
from hafvf_pymc.inference.density import Density
from hafvf_pymc.posterior.diagnostics import converged

if TYPE_CHECKING:
    from hafvf_pymc.model.spec import Model

_FEWEST_PER_THREAD = 1000  # trials; below this, handing out the work costs what it saves


def available_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@dataclass(frozen=True)
class Settings:
    draws: int | None
    tune: int
    chains: int
    cores: int
    random_seed: int
    method: str
    sampler: str
    target_accept: float
    progressbar: bool

    @classmethod
    def checked(cls, *, cores: int | None, random_seed: int | None, **given: Any) -> "Settings":
        given["cores"] = available_cores() if cores is None else cores
        given["random_seed"] = secrets.randbits(31) if random_seed is None else random_seed
        for name in ("draws", "tune", "chains", "cores", "random_seed"):
            if not (name == "draws" and given[name] is None):
                given[name] = check_count(name, given[name], 0 if name == "random_seed" else 1)
        if not (isinstance(accept := given["target_accept"], Real) and 0 < float(accept) < 1):
            raise InputError(f"target_accept is {accept!r}. Give one like 0.9.")
        check_choice("method", given["method"], ("nuts", "map", "laplace"))
        check_choice("sampler", given["sampler"], ("nutpie", "pymc"))
        return cls(**given)

    @property
    def by_nutpie(self) -> bool:
        return self.method == "nuts" and self.sampler == "nutpie"

    @property
    def fixed_draws(self) -> int:
        """For the methods that cannot go on until they have converged."""
        return self.draws or 1000

    def announce(self, message: str) -> None:
        if self.progressbar:
            print(f"{message} ...", file=sys.stderr, flush=True)


def run(model: "Model", settings: Settings) -> Fit:
    model._check_fittable()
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
    fit = Fit._assemble(model, groups, record)
    if settings.method == "nuts" and (problems := fit._sampling_problems()):
        warnings.warn(
            f"This fit should not be trusted yet: {'; '.join(problems)}. "
            "fit.diagnose() says more, and what to try.",
            FitWarning,
            stacklevel=3,
        )
    return fit


def _draws(model: "Model", settings: Settings) -> nuts.Result:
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
            model=model.pymc,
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
