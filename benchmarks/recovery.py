"""The studies of docs/recovery.md, printed as Markdown. Each resumes from results/."""

import argparse
from pathlib import Path

import pandas as pd
from real_fits import markdown

import hafvf_pymc as hv

BRIEF = {"chains": 2, "tune": 150, "draws": 250}
SHORT = {"chains": 2, "tune": 100, "draws": 150}


def shown(table: pd.DataFrame) -> str:
    return markdown(table.map("{:.2g}".format).replace("nan", ""), table.index.name)


def parameters(task: str, replicates: int, **run) -> None:
    found = hv.recover(task, subjects=30, trials=200, replicates=replicates, sampling=BRIEF, **run)
    print(found, end="\n\n")
    print(shown(found.table()[["correlation", "rank_correlation", "bias", "coverage"]]))
    print(shown(found.trade_offs()))


def bandit(**run) -> None:
    parameters("reversal", 2, **run)


def estimation(**run) -> None:
    parameters("change-point", 3, **run)


def calibration(**run) -> None:
    found = hv.calibrate("change-point", subjects=6, trials=30, sampling=SHORT, **run)
    print(found, end="\n\n")


def confusion(**run) -> None:
    learners = {"HAFVF": hv.HAFVF(), "Rescorla–Wagner": hv.RescorlaWagner(), "Kalman": hv.Kalman()}
    size = {"subjects": 8, "trials": 100, "replicates": 5}
    found = hv.recover_models("reversal", learners, sampling=SHORT, **size, **run)
    print(found, end="\n\n")
    print(markdown(found.table("counts"), "made the data"))


STUDIES = {each.__name__: each for each in (bandit, estimation, calibration, confusion)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=STUDIES)
    parser.add_argument("--results", type=Path, default=Path("results"))
    parser.add_argument("--workers", type=int)
    options = parser.parse_args()
    out = options.results / "recovery" / options.study
    STUDIES[options.study](out=out, workers=options.workers, random_seed=1)
