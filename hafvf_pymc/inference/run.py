"""`Model.fit`: checks the settings, runs the method, and wraps the draws as a `Fit`."""

import os
import secrets
import sys
import time
import warnings
from dataclasses import asdict, dataclass
from functools import partial
from importlib.metadata import version
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any

import pymc as pm
import xarray as xr

from hafvf_pymc._version import __version__
from hafvf_pymc.diagnostics import converged
from hafvf_pymc.errors import FitWarning, InputError
from hafvf_pymc.fit import Fit
from hafvf_pymc.inference import nuts
from hafvf_pymc.inference.approximate import approximate
from hafvf_pymc.inference.density import Density
from hafvf_pymc.specification import check_choice

if TYPE_CHECKING:
    from hafvf_pymc.model import Model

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
            if name == "draws" and given[name] is None:
                continue
            least = 0 if name == "random_seed" else 1
            if not isinstance(given[name], Integral) or given[name] < least:
                raise InputError(f"{name} is {given[name]!r}. Give a whole number from {least} up.")
            given[name] = int(given[name])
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
    model.learner.check_fittable()
    if not any(tier.parameter.sampled for tier in model._tiers.values()):
        raise InputError("Every parameter is fixed, so there is nothing to fit. Free at least one.")
    started, cpu = time.perf_counter(), time.process_time()
    groups, interrupted = _draws(model, settings)
    libraries = ("pymc", "pytensor", "nutpie", "arviz", "numba", "numpy", "scipy")
    record = asdict(settings) | {
        "draws": groups["posterior"].sizes["draw"],
        "until_converged": settings.draws is None and settings.by_nutpie,
        "seconds": time.perf_counter() - started,
        "cpu_seconds": time.process_time() - cpu,
        "interrupted": interrupted,
        "versions": {"hafvf_pymc": __version__} | {name: version(name) for name in libraries},
    }
    del record["progressbar"]
    tuning = groups["sample_stats"].attrs if "sample_stats" in groups else {}
    plain = {"extra_tune": 0, "restarts": 0, "final_target_accept": settings.target_accept}
    record |= {name: tuning.get(name, value) for name, value in plain.items()}
    fit = Fit._assemble(model, groups, record)
    if settings.method == "nuts" and (problems := fit._sampling_problems()):
        warnings.warn(
            f"This fit should not be trusted yet: {'; '.join(problems)}. "
            "fit.diagnose() says more, and what to try.",
            FitWarning,
            stacklevel=3,
        )
    return fit


def _draws(model: "Model", settings: Settings) -> tuple[dict[str, xr.Dataset], bool]:
    """The groups, and whether Ctrl-C cut them short."""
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
        return groups, size["chain"] * size["draw"] < settings.chains * settings.fixed_draws

    settings.announce("Compiling, which is slow only the first time")
    spare = settings.cores // (settings.chains if settings.method == "nuts" else 1)
    density = Density(model, threads=max(1, min(spare, len(model.trials) // _FEWEST_PER_THREAD)))
    if settings.method != "nuts":
        return {"posterior": approximate(density, settings)}, False
    return nuts.sample(density, settings, partial(converged, model))
