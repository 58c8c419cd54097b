"""NUTS by nutpie: a short pilot run chooses the coordinates, then fresh chains sample in them."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
import nutpie
import xarray as xr
from nutpie.compiled_pyfunc import from_pyfunc

from hafvf_pymc.inference import frames
from hafvf_pymc.inference.density import Density

if TYPE_CHECKING:
    from hafvf_pymc.inference.run import Settings

_PILOT_CHAINS = 2
_SHORTEST_PILOT = 25  # draws; fewer say too little about the posterior to be of use


def sample(density: Density, settings: "Settings") -> tuple[xr.Dataset, xr.Dataset]:
    """The posterior and the sampler's statistics. After Ctrl-C they hold fewer draws."""
    pilot_seed, seed = np.random.SeedSequence(settings.random_seed).generate_state(2).tolist()
    length = min(settings.tune // 4, 150)
    if length >= _SHORTEST_PILOT and any(t.hierarchical for t in density.model._tiers.values()):
        settings.announce("Pilot run, to choose the coordinates")
        options = {"tune": length, "draws": length, "chains": _PILOT_CHAINS, "maxdepth": 6}
        rough, _ = _run(density, settings, seed=pilot_seed, **options)
        if rough.shape[:2] != (_PILOT_CHAINS, length):
            raise KeyboardInterrupt
        rough = rough.reshape(-1, density.size)
        frames.adapt(density, rough, rough[:1])

    settings.announce(f"Sampling {settings.chains} chains")
    points, statistics = _run(
        density,
        settings,
        seed=seed,
        tune=settings.tune,
        draws=settings.draws,
        chains=settings.chains,
        target_accept=settings.target_accept,
    )
    return frames.posterior(density, points), statistics


def _run(density: Density, settings: "Settings", **options: Any) -> tuple[np.ndarray, xr.Dataset]:
    def make_expand(*_: int) -> Callable[[np.ndarray], dict[str, np.ndarray]]:
        return lambda x: {"point": np.array(x)}

    compiled = from_pyfunc(
        density.size,
        lambda: density,
        make_expand,
        [np.dtype(float)],
        [(density.size,)],
        ["point"],
        make_initial_point_fn=lambda seed: density.start(np.random.default_rng(seed)),
    )
    trace = nutpie.sample(
        compiled,
        cores=settings.concurrent_chains,
        progress_bar=settings.progressbar,
        save_warmup=False,
        **options,
    )
    if "posterior" not in trace or "point" not in trace["posterior"]:
        raise KeyboardInterrupt
    points = trace["posterior"]["point"].to_numpy()
    chains, length = _largest_block(np.isfinite(points[..., 0]).sum(axis=1))
    if length == 0:
        raise KeyboardInterrupt
    statistics = trace["sample_stats"].to_dataset().isel(chain=chains, draw=slice(length))
    numeric = [name for name, each in statistics.items() if each.dtype.kind in "biuf"]
    return points[chains, :length], statistics[numeric].assign_coords(chain=range(len(chains)))


def _largest_block(lengths: np.ndarray) -> tuple[np.ndarray, int]:
    """The chains and the common length that keep the most draws of an interrupted run."""
    length = int(max(lengths, key=lambda each: each * (lengths >= each).sum()))
    return np.flatnonzero(lengths >= length), length
