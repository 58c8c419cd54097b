"""Where things are in the rows that the filter's kernels read and write.

state       (μ, κ, α, β) of each option, (φ1, φ2, ψ1, ψ2) of each filter, and if the scheme is
            `delayed` the lag of each option
feedback    the outcome of each option, then the variance of each, then 1 for each that was seen
prior       θ0, then φ0
"""

from typing import Any, NamedTuple

from hafvf_pymc.simd.lanes import inlined

SCHEMES = ("frozen", "delayed", "optimistic", "pessimistic", "mixed")
FROZEN, DELAYED, OPTIMISTIC, PESSIMISTIC, MIXED = range(len(SCHEMES))
UNTIL_CONVERGED = -1
PHI0 = 4  # row of the prior


class Settings(NamedTuple):
    n_options: int
    n_filters: int
    scheme: int
    levels: int
    sweeps: int


@inlined
def read_settings(numbers: Any) -> Settings:
    return Settings(numbers[0], numbers[1], numbers[2], numbers[3], numbers[4])


@inlined
def stability_row(settings: Settings) -> int:
    return 4 * settings.n_options


@inlined
def lag_row(settings: Settings) -> int:
    return 4 * (settings.n_options + settings.n_filters)


@inlined
def state_rows(settings: Settings) -> int:
    return lag_row(settings) + (settings.n_options if settings.scheme == DELAYED else 0)
