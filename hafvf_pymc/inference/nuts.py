"""NUTS by nutpie. The chains start apart, and early in tuning they twice pool their draws to choose
better coordinates, then each goes on from where it was."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np
import xarray as xr

from hafvf_pymc.inference.chains import Chains
from hafvf_pymc.inference.density import Density
from hafvf_pymc.inference.frame import Frame
from hafvf_pymc.inference.progress import Progress

if TYPE_CHECKING:
    from hafvf_pymc.inference.run import Settings

# Each pilot's share of the tuning steps, and its tree depth: long paths are wasted in a poor frame.
_PILOTS = ((0.15, 4), (0.3, 4))
_SHORTEST_TUNING = 60  # with less, the step size needs all of it
LENGTHS = (400, 500, 650, 800, 1000, 1300, 1600, 2000)  # at which convergence is judged


def sample(
    density: Density, settings: "Settings", converged: Callable[[xr.Dataset], bool]
) -> tuple[dict[str, xr.Dataset], bool]:
    """The posterior and the sampler's statistics, and whether Ctrl-C cut them short."""
    rng = np.random.default_rng(settings.random_seed)
    frame, tune = Frame.first_guess(density), settings.tune
    starts = rng.uniform(-0.5, 0.5, (settings.chains, density.size))

    def launch(**options: float) -> Chains:
        seeds = rng.integers(2**32, size=settings.chains).tolist()
        return Chains(frame.around(density), starts, seeds, cores=settings.cores, **options)  # type: ignore[arg-type]

    with Progress(settings.progressbar) as progress:
        for share, depth in _PILOTS * (settings.tune >= _SHORTEST_TUNING):
            length = round(share * settings.tune)
            with launch(tune=length, most_draws=0, maxdepth=depth) as pilot:
                pilot.run_to(length, progress.stage("Tuning", settings.tune, settings.tune - tune))
            rough = frame.place(np.array(pilot.points)[:, length // 3 :])
            frame = frame.fitted(density, rough.reshape(-1, density.size))
            starts, tune = np.array([frame.locate(x) for x in rough[:, -1]]), tune - length

        lengths, interrupted = LENGTHS if settings.draws is None else [settings.draws], False
        options = {"most_draws": lengths[-1], "target_accept": settings.target_accept}
        with launch(tune=tune, **options) as chains:

            def posterior(draws: int) -> xr.Dataset:
                points = np.array([each[tune : tune + draws] for each in chains.points])
                return density.posterior(frame.place(points))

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
            return {"posterior": found, "sample_stats": chains.statistics(draws)}, interrupted
