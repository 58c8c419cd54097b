"""Fit the restless bandit with six sweeps and with the paper's fixed point, and compare the two.

It shares the first fit with convergence.py. The second can take hours, as its chains may pass
slowly between two modes. Ctrl-C ends it, and the tables are then of the draws so far.
"""

import pandas as pd
import real_fits
from compare_real import ranking

import hafvf_pymc as hv

SWEEPS = {"restless": 6, "restless_converged_filter": None}
# It lies below both. Neither value alone has a valley there, so diagnose() cannot find it.
SECOND_MODE = {"kappa0_group": 0.01, "phi0_weight_group": 4.5}


def intervals(table: pd.DataFrame) -> pd.Series:
    return table.apply("{0[median]:.3g} ({0[lower]:.3g} to {0[upper]:.3g})".format, axis=1)


def estimates(six: hv.Fit, fixed_point: hv.Fit) -> pd.DataFrame:
    one, other = six.summary(), fixed_point.summary()
    columns = {"6 sweeps": intervals(one), "`None`": intervals(other)}
    gap = (other["median"] - one["median"]) / one["sd"]
    return pd.DataFrame(columns | {"difference in sds": gap.map("{:+.1f}".format)})


def modes(fit: hv.Fit) -> pd.DataFrame:
    names = [name for name in fit.summary().index if name.endswith("_group")]
    draws = fit.samples()[names].to_pandas()[names]
    is_second = (draws[list(SECOND_MODE)] < pd.Series(SECOND_MODE)).all(axis=1)
    levels = {0.5: "median", 0.05: "lower", 0.95: "upper"}
    return pd.DataFrame(
        {
            f"{len(it) / len(draws):.1%}": intervals(it.quantile([*levels]).rename(levels).T)
            for _, it in draws.groupby(is_second)
        }
    )


def subjects(six: hv.Fit, fixed_point: hv.Fit) -> pd.DataFrame:
    one, other = (fit.summary("subject") for fit in (six, fixed_point))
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
        fit = real_fits.fit_or_load(model, name, options, options.seed, unfinished=sweeps is None)
        fits[f"sweeps={sweeps}"] = fit
    if None in fits.values():
        raise SystemExit(f"One of the two fits is not yet in {options.results}.")
    print(real_fits.markdown(estimates(*fits.values()), "parameter"))
    for name, fit in fits.items():
        print(real_fits.markdown(modes(fit), f"modes of {name}"))
    print(real_fits.markdown(subjects(*fits.values()), "subjects' medians of"))
    print(real_fits.markdown(ranking(fits)))
    rows = {name: real_fits.diagnostics(fit) for name, fit in fits.items()}
    print(real_fits.markdown(pd.DataFrame(rows).T))


if __name__ == "__main__":
    main()
