"""The peak memory of all 406 reversal subjects: a short fit, its tables, LOO and a check."""

import resource
import sys
import warnings

import numpy as np
import real_fits

import hafvf_pymc as hv

DRAWS = 2000


def report(stage: str) -> None:
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    print(f"| {stage} | {peak / (1e9 if sys.platform == 'darwin' else 1e6):.2f} |", flush=True)


def main() -> None:
    model = real_fits.analysis_model("reversal", real_fits.parser(__doc__).parse_args().data)
    warnings.simplefilter("ignore")  # the chains are far too short to converge
    print("| after | peak so far, GB |\n| --- | --- |")
    fit = model.fit(chains=2, tune=60, draws=10, target_accept=0.7, random_seed=1)
    report(f"a fit of {len(model.trials):,} trials")

    # Memory depends on the number of draws and not on their values, so they are repeated.
    repeated = {"draw": np.arange(DRAWS // 2) % 10}
    groups = {
        name: fit.idata[name].to_dataset().isel(repeated).assign_coords(draw=range(DRAWS // 2))
        for name in ("posterior", "sample_stats")
    }
    noise = np.random.default_rng(0).normal(0, 0.1, groups["posterior"]["stickiness"].shape)
    groups["posterior"]["stickiness"] += noise  # importance sampling needs distinct draws
    fit = hv.Fit._assemble(model, groups, fit.run)
    fit.summary(), fit.summary("subject"), fit.trajectories()
    report(f"summaries and trajectories, {DRAWS:,} draws")
    fit.loo(), fit.posterior_predictive(draws=None)
    report(f"LOO and a one-step check, {DRAWS:,} draws")


if __name__ == "__main__":
    main()
