"""NUTS by nutpie: pilot runs, the rest of the tuning, and draws until the chains converge."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np
import xarray as xr

from hafvf_pymc.inference.density import Density
from hafvf_pymc.inference.frame import Frame
from hafvf_pymc.inference.pilots import SHARES, Pilots
from hafvf_pymc.inference.progress import Progress

if TYPE_CHECKING:
    from hafvf_pymc.inference.run import Settings

_SHORTEST_TUNING = 60  # with less, the step size needs all of it
# Convergence is judged at these lengths.
LENGTHS: tuple[int, ...] = (400, 500, 650, 800, 1000, 1300, 1600, 2000)


def sample(
    density: Density, settings: "Settings", converged: Callable[[xr.Dataset], bool]
) -> tuple[dict[str, xr.Dataset], bool]:
    """The posterior and the sampler's statistics, and whether Ctrl-C cut them short."""
    rng = np.random.default_rng(settings.random_seed)
    starts, tune = rng.uniform(-0.5, 0.5, (settings.chains, density.size)), settings.tune
    pilots = Pilots(density, Frame.first_guess(density), starts, rng, settings.cores)

    with Progress(settings.progressbar) as progress:
        if tune >= _SHORTEST_TUNING:
            for length in (round(share * settings.tune) for share in SHARES):
                show = progress.stage("Tuning", settings.tune, settings.tune - tune)
                rough, tune = pilots.run(length, show), tune - length
            pilots.settle(rough, length)

        lengths, interrupted = LENGTHS if settings.draws is None else [settings.draws], False
        options = {"most_draws": lengths[-1], "target_accept": settings.target_accept}
        with pilots.launch(tune=tune, **options) as chains:

            def posterior(draws: int) -> xr.Dataset:
                points = np.array([each[tune : tune + draws] for each in chains.points])
                return density.posterior(pilots.frame.place(points))

            chains.run_to(tune, progress.stage("Tuning", settings.tune, settings.tune - tune))
            try:
                for draws in lengths:
                    chains.run_to(tune + draws, progress.stage("Sampling", draws, -tune))
                    found = posterior(draws)
                    if draws == lengths[-1] or converged(found):
                        break
            except KeyboardInterrupt:
                chains.pause()
                if (draws := chains.length - tune) < 1:
                    raise
                found, interrupted = posterior(draws), True
            statistics = chains.statistics(draws)
    statistics.attrs = {"extra_tune": pilots.extra_steps, "restarts": pilots.restarts}
    return {"posterior": found, "sample_stats": statistics}, interrupted
