"""One default fit for efficiency.py, which runs this file with any version of the package.

    python efficiency_fit.py TABLE.csv LEARNER SEED RESULT.npz

So it uses only what version 0.1.0 had. The result holds the CPU seconds, and the draws of each
group-level variable.
"""

import sys
import time
import warnings

import numpy as np

import hafvf_pymc as hv


def main(table: str, learner: str, seed: str, result: str) -> None:
    model = hv.Model(hv.read_trials(table), getattr(hv, learner)())
    warnings.simplefilter("ignore", hv.FitWarning)
    model.fit(chains=1, tune=20, draws=10, cores=1, progressbar=False)  # compiles
    start = time.process_time()
    fit = model.fit(cores=1, random_seed=int(seed), progressbar=False)
    seconds = time.process_time() - start
    posterior = fit.idata["posterior"].to_dataset()
    group = {name: each for name, each in posterior.items() if name.endswith(("_loc", "_sd"))}
    np.savez(result, seconds=seconds, converged=fit.diagnose().ok, **group)


if __name__ == "__main__":
    main(*sys.argv[1:])
