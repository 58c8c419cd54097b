"""The peak memory of all 406 reversal subjects: tables, LOO, a check and a short fit."""

import resource
import sys
import warnings

import real_fits
import xarray as xr

import hafvf_pymc as hv
from hafvf_pymc.model.graph import draw_prior
from hafvf_pymc.posterior.record import as_idata

DRAWS = 2000


def report(stage: str) -> None:
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    print(f"| {stage} | {peak / (1e9 if sys.platform == 'darwin' else 1e6):.2f} |", flush=True)


def main() -> None:
    model = real_fits.analysis_model("reversal", real_fits.parser(__doc__).parse_args().data)
    warnings.simplefilter("ignore")  # the chains are far too short to converge
    print("| after | peak so far, GB |\n| --- | --- |")
    # Memory depends on the number of draws and not on their values, so the prior's will do.
    draws = draw_prior(model, DRAWS, 0).rename(sample="draw").expand_dims(chain=[0])
    quiet = {"diverging": False, "maxdepth_reached": False, "n_steps": 1}
    statistics = xr.Dataset({name: ("draw", [value]) for name, value in quiet.items()})
    groups = {"posterior": draws, "sample_stats": statistics}
    fit = hv.Fit(model, as_idata(model, groups, {"method": "nuts", "interrupted": False}))
    fit.summary(), fit.summary("subject"), fit.trajectories()
    report(f"summaries and trajectories, {DRAWS:,} draws")
    fit.loo(), fit.posterior_predictive(draws=None)
    report(f"LOO and a one-step check, {DRAWS:,} draws")
    del fit
    model.fit(chains=2, tune=60, draws=10, target_accept=0.7, random_seed=1)
    report(f"a short fit of {len(model.trials):,} trials")


if __name__ == "__main__":
    main()
