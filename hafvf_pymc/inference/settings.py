"""The options of `Model.fit`, checked and with their defaults filled in."""

import secrets
import sys
from dataclasses import dataclass
from numbers import Real
from pathlib import Path
from typing import Any

import xarray as xr

from hafvf_pymc._util.arguments import check_choice, check_count
from hafvf_pymc._util.files import check_writable
from hafvf_pymc._util.threads import available_cores
from hafvf_pymc.errors import InputError

# ArviZ's groups, and the entries of `Fit.run` that say how the run departed from its settings.
type Result = tuple[dict[str, xr.Dataset], dict[str, Any]]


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
    checkpoint: Path | None = None
    executor: Any = None
    seed_was_given: bool = True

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
        check_choice("sampler", given["sampler"], ("auto", "nutpie", "pymc"))
        by_default = (given["method"], given["sampler"]) == ("nuts", "auto")
        if given.get("executor") is not None and not by_default:
            raise InputError(
                "Only the default method and sampler can run on other machines. Use them, or leave "
                "out `executor` and --scheduler."
            )
        if (path := given.get("checkpoint")) is not None:
            if not isinstance(path, str | Path):
                raise InputError(f"checkpoint is {path!r}. Give the path of a file.")
            if not by_default:
                raise InputError(
                    "Only the default method and sampler can save their state. Use them, or leave "
                    "out `checkpoint`."
                )
            given["checkpoint"] = check_writable(path, overwrite=True)
        return cls(**given, seed_was_given=random_seed is not None)

    @property
    def until_converged(self) -> bool:
        return self.draws is None and self.method == "nuts" and self.sampler != "pymc"

    @property
    def fixed_draws(self) -> int:
        """For the methods that cannot go on until they have converged."""
        return self.draws or 1000

    def announce(self, message: str) -> None:
        if self.progressbar:
            print(f"{message} ...", file=sys.stderr, flush=True)
