"""The options of `Model.fit`, checked and with their defaults filled in."""

import os
import secrets
import sys
from dataclasses import dataclass
from numbers import Real
from typing import Any

from hafvf_pymc._util.arguments import check_choice, check_count
from hafvf_pymc.errors import InputError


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
