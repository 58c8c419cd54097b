"""Shared by the tests."""

import numpy as np
import xarray as xr

import hafvf_pymc as hv


def fit_from_draws(model, samples, chains=2):
    """A `Fit` around given draws (dim `sample`), for tests that need no sampler."""
    shape = (chains, samples.sizes["sample"] // chains)
    posterior = xr.Dataset(
        {
            name: (("chain", "draw", *each.dims[1:]), each.data.reshape(*shape, *each.shape[1:]))
            for name, each in samples.transpose("sample", ...).items()
        },
        {
            "chain": range(shape[0]),
            "draw": range(shape[1]),
            **samples.drop_vars("sample", errors="ignore").coords,
        },
    )
    quiet = {"diverging": False, "maxdepth_reached": False, "n_steps": 7}
    statistics = xr.Dataset({k: (("chain", "draw"), np.full(shape, v)) for k, v in quiet.items()})
    record = {"method": "nuts", "sampler": "nutpie", "interrupted": False, "random_seed": 0}
    record |= {"chains": chains, "draws": shape[1], "tune": 1, "cores": 1, "target_accept": 0.85}
    record |= {"seconds": 0.0, "versions": {"hafvf_pymc": hv.__version__}}
    return hv.Fit._assemble(model, {"posterior": posterior, "sample_stats": statistics}, record)
