"""Begins small runs of recovery in the current format, with draws from the prior for a sampler.

Run it once for each new format. The folders of earlier formats stay as they are.
"""

import shutil
from pathlib import Path

import hafvf_pymc as hv

SIZE = {"subjects": 2, "trials": 8, "workers": 1, "progressbar": False}
PARTLY = {"beta0": hv.Prior(median=2.0), "alpha0": "shared"}
DELTA = hv.RescorlaWagner()
CALLS = {
    1: {
        "parameters": lambda **run: hv.recover("reversal", priors=PARTLY, **SIZE | run),
        "calibration": lambda **run: hv.calibrate(
            "change-point", true_priors={"phi0_weight": hv.Prior(median=4)}, **SIZE | run
        ),
        "models": lambda **run: hv.recover_models(
            "reversal", {"q": hv.BayesianQ(), "delta": DELTA}, **SIZE | run
        ),
    },
    2: {"parameters": lambda **run: hv.recover("reversal", DELTA, **SIZE | run)},
}

if __name__ == "__main__":
    from helpers import fit_without_sampling

    import hafvf_pymc.inference.run
    from hafvf_pymc.recovery.store import FORMAT_VERSION

    hafvf_pymc.inference.run._draws = fit_without_sampling
    for name, call in CALLS[FORMAT_VERSION].items():
        folder = Path(__file__).with_name(f"recovery_format_{FORMAT_VERSION}") / name
        shutil.rmtree(folder, ignore_errors=True)
        call(out=folder, replicates=2, random_seed=1)
        for derived in [*folder.glob("*.csv"), *folder.glob("*.png")]:
            derived.unlink()
