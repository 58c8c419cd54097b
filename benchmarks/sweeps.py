"""Fit the restless bandit with six sweeps and with the paper's fixed point, and compare the two.

It shares the first fit with convergence.py.
"""

import pandas as pd
import real_fits
from compare_real import ranking

import hafvf_pymc as hv

SWEEPS = {"restless": 6, "restless_converged_filter": None}


def estimates(six: hv.Fit, converged: hv.Fit) -> pd.DataFrame:
    one, other = six.summary(), converged.summary()
    interval = "{0[median]:.3g} ({0[lower]:.3g} to {0[upper]:.3g})".format
    columns = {"6 sweeps": one.apply(interval, axis=1), "`None`": other.apply(interval, axis=1)}
    gap = (other["median"] - one["median"]) / one["sd"]
    return pd.DataFrame(columns | {"difference in sds": gap.map("{:+.1f}".format)})


def subjects(six: hv.Fit, converged: hv.Fit) -> pd.DataFrame:
    one, other = (fit.summary("subject") for fit in (six, converged))
    medians = [table["median"].unstack("parameter") for table in (one, other)]
    gaps = ((other["median"] - one["median"]) / one["sd"]).abs().unstack("parameter")
    columns = {
        "rank correlation": medians[0].corrwith(medians[1], method="spearman").round(2),
        "largest difference in sds": gaps.max().round(1),
        "for subject": gaps.idxmax(),
    }
    return pd.DataFrame(columns)


def main() -> None:
    options, fits = real_fits.parser(__doc__).parse_args(), {}
    for name, sweeps in SWEEPS.items():
        learner = hv.HAFVF(sweeps=sweeps).to_dict()
        model = real_fits.analysis_model("speekenbrink", options.data, learner=learner)
        fits[f"sweeps={sweeps}"] = real_fits.fit_or_load(model, name, options, options.seed)
    if None in fits.values():
        raise SystemExit(f"One of the two fits is not yet in {options.results}.")
    print(real_fits.markdown(estimates(*fits.values()), "parameter"))
    print(real_fits.markdown(subjects(*fits.values()), "subjects' medians of"))
    print(real_fits.markdown(ranking(fits)))
    rows = {name: real_fits.diagnostics(fit) for name, fit in fits.items()}
    print(real_fits.markdown(pd.DataFrame(rows).T))


if __name__ == "__main__":
    main()
