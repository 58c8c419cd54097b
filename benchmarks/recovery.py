"""The studies of docs/recovery.md, printed as Markdown. Each resumes from results/."""

import argparse
from functools import partial
from pathlib import Path

import pandas as pd
from real_fits import markdown

import hafvf_pymc as hv
from hafvf_pymc.recovery.scores import score

BRIEF = {"chains": 2, "tune": 150, "draws": 250}
SHORT = {"chains": 2, "tune": 100, "draws": 150}
UNTIL_CONVERGED = {"chains": 4, "tune": 200, "draws": None}  # as a fit's own defaults
STUDIES_IN_FULL, STUDIES_REDUCED, STUDIES_CONVERGED = 20, 10, 100
FIXED = {"alpha0": 3, "beta0": 0.875}  # the priors' medians, for outcomes of 0 and 1
SHARED = {"alpha0": 3, "beta0": "shared", "phi0_weight": "shared"}
COLUMNS = ["correlation", "bias", "coverage", "coverage_se"]


def shown(table: pd.DataFrame) -> str:
    return markdown(table.map("{:.3g}".format).replace("nan", ""), table.index.name)


def recover(task: str, replicates: int, sampling: dict = BRIEF, **options):
    size = {"subjects": 30, "trials": 200, "replicates": replicates}
    found = hv.recover(task, sampling=sampling, **size, **options)
    print(found, end="\n\n")
    return found


def in_full(task: str, replicates: int = STUDIES_IN_FULL, **run) -> None:
    found = recover(task, replicates, **run)
    figures = found.fits[["group_r_hat", "subject_r_hat", "group_ess", "divergences", "seconds"]]
    print(shown(figures.agg(["min", "median", "max"]).rename_axis("of the fits")))
    print(shown(found.table()[COLUMNS]), shown(found.table("group")[COLUMNS]), sep="\n")
    print(shown(found.trade_offs()))


def reduced(task: str, priors: dict, full: str, out: Path, **run) -> None:
    """The first studies of `full`, whose subjects differ in everything, with fewer free values."""
    whole = recover(task, STUDIES_IN_FULL, out=out.with_name(full), **run).estimates
    fewer = recover(task, STUDIES_REDUCED, priors=priors, true_priors={}, out=out, **run).table()
    same = score(whole[whole["replicate"] <= STUDIES_REDUCED]).droplevel(["subjects", "trials"])
    print(shown(fewer[COLUMNS].join(same[COLUMNS], rsuffix=", all free")))


def calibration(task: str, subjects: int, trials: int, **run) -> None:
    found = hv.calibrate(task, subjects=subjects, trials=trials, sampling=SHORT, **run)
    print(found, end="\n\n")


def confusion(**run) -> None:
    learners = {"HAFVF": hv.HAFVF(), "Rescorla–Wagner": hv.RescorlaWagner(), "Kalman": hv.Kalman()}
    size = {"subjects": 8, "trials": 100, "replicates": 20}
    found = hv.recover_models("reversal", learners, sampling=SHORT, **size, **run)
    print(found, end="\n\n")
    print(markdown(found.table("counts"), "made the data"))
    elpd = found.scores.pivot_table("elpd", ["simulated", "replicate"], "fitted")
    lead = elpd.apply(lambda row: row[row.name[0]] - row.drop(row.name[0]).max(), axis=1)
    print("The true learner's lead in elpd:\n")
    print(shown(lead.groupby("simulated").agg(["min", "median"])))


STUDIES = {
    "bandit": partial(in_full, "reversal"),
    "bandit_converged": partial(in_full, "reversal", STUDIES_CONVERGED, sampling=UNTIL_CONVERGED),
    "estimation": partial(in_full, "change-point"),
    "bandit_fixed": partial(reduced, "reversal", FIXED, "bandit"),
    "bandit_fixed_weight": partial(reduced, "reversal", FIXED | {"phi0_weight": 15}, "bandit"),
    "estimation_shared": partial(reduced, "change-point", SHARED, "estimation"),
    "bandit_calibration": partial(calibration, "reversal", 8, 100),
    "estimation_calibration": partial(calibration, "change-point", 6, 30),
    "confusion": confusion,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=STUDIES)
    parser.add_argument("--results", type=Path, default=Path("results"))
    parser.add_argument("--workers", type=int)
    options = parser.parse_args()
    out = options.results / "recovery" / options.study
    STUDIES[options.study](out=out, workers=options.workers, random_seed=1)
