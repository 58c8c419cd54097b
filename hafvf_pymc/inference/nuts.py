"""NUTS by nutpie: pilot runs, the rest of the tuning, and draws until the chains converge."""

import time
from collections.abc import Callable

import numpy as np
import xarray as xr

from hafvf_pymc._util.progress import Progress, duration
from hafvf_pymc.inference.density import Density
from hafvf_pymc.inference.frame import Frame
from hafvf_pymc.inference.pilots import SHARES, Pilots
from hafvf_pymc.inference.settings import Result, Settings
from hafvf_pymc.posterior.diagnostics import DIVERGENT_SHARE

_SHORTEST_TUNING = 60  # with less, the step size needs all of it
_EARLY_LOOKS = (100, 200)  # for divergences
CAREFUL_ACCEPT = 0.95
# Convergence is judged at these lengths.
LENGTHS: tuple[int, ...] = (400, 500, 650, 800, 1000, 1300, 1600, 2000)


def sample(density: Density, settings: Settings, converged: Callable[[xr.Dataset], bool]) -> Result:
    rng = np.random.default_rng(settings.random_seed)
    starts, tune = rng.uniform(-0.5, 0.5, (settings.chains, density.size)), settings.tune
    pilots = Pilots(density, Frame.first_guess(density), starts, rng, settings.cores)

    with Progress(settings.progressbar) as progress:
        if tune >= _SHORTEST_TUNING:
            for length in (round(share * settings.tune) for share in SHARES):
                show = _counter(progress, "Tuning", settings.tune, settings.tune - tune)
                rough, tune = pilots.run(length, show), tune - length
            pilots.settle(rough, length)
        accept = settings.target_accept
        while (result := _draw(pilots, settings, tune, accept, converged, progress)) is None:
            progress.say("Some draws diverged, so the chains tune again for smaller steps")
            accept = CAREFUL_ACCEPT
    return result


def _draw(
    pilots: Pilots,
    settings: Settings,
    tune: int,
    accept: float,
    converged: Callable[[xr.Dataset], bool],
    progress: Progress,
) -> Result | None:
    """None if it is worth starting again with smaller steps; the pilots are then ready for that."""
    lengths = LENGTHS if settings.draws is None else (settings.draws,)
    wary, interrupted = settings.draws is None and accept < CAREFUL_ACCEPT, False
    with pilots.launch(tune=tune, most_draws=lengths[-1], target_accept=accept) as chains:

        def placed(draws: int) -> np.ndarray:
            return pilots.frame.place(np.array([c[tune : tune + draws] for c in chains.points]))

        chains.run_to(tune, _counter(progress, "Tuning", settings.tune, settings.tune - tune))
        try:
            for draws in (*_EARLY_LOOKS * wary, *lengths):
                goal = max(draws, lengths[0])
                chains.run_to(tune + draws, _counter(progress, "Sampling", goal, -tune))
                allowed = DIVERGENT_SHARE * goal * settings.chains
                if wary and chains.statistics(draws)["diverging"].sum() > allowed:
                    pilots.absorb(placed(draws), tune + draws)
                    return None
                if draws == goal:
                    found = pilots.density.posterior(placed(draws))
                    if draws == lengths[-1] or converged(found):
                        break
        except KeyboardInterrupt:
            chains.pause()
            if (draws := chains.length - tune) < 1:
                raise
            found, interrupted = pilots.density.posterior(placed(draws)), True
        statistics = chains.statistics(draws)
    events = {
        "interrupted": interrupted,
        "extra_tune": pilots.extra_steps,
        "restarts": pilots.restarts,
        "final_target_accept": accept,
    }
    return {"posterior": found, "sample_stats": statistics}, events


def _counter(progress: Progress, stage: str, total: int, offset: int) -> Callable[[int], None]:
    """A function that shows `offset` plus its argument, out of `total` steps a chain."""
    started, first = time.monotonic(), None

    def show(count: int) -> None:
        nonlocal first
        done, first = count + offset, count if first is None else first
        line = f"{stage}: {done:,} of {total:,} a chain"
        if count > first and done < total:
            pace = (time.monotonic() - started) / (count - first)
            line += f", about {duration(pace * (total - done))} left"
        progress.update(stage, line)

    return show
