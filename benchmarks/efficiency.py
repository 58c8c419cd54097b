"""Effective draws per CPU second of whole fits to the reversal study, printed as Markdown.

    python benchmarks/efficiency.py DATA [SECTION ...] [--cmdstan FOLDER]

Each fit has one core and its sampler's default settings. Tuning is timed, and compiling is not.
Effective draws are the least bulk ESS of the group's means and sds. One seed can be twice as
fast as another, so the draws and the seconds of several are added up.
"""

import argparse
import json
import os
import resource
import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
import pandas as pd
from real_fits import TABLES, markdown

from hafvf_pymc.posterior.summary import convergence

HERE = Path(__file__).resolve().parent
FIRST_RELEASE = "b61dad0"
SUBJECTS, CHAINS = 32, 4
# The variables of delta.stan, by our names.
IN_STAN = {"lapse_loc": "lapse_loc"} | {
    f"{name}_{ours}": f"{theirs}.{number}"
    for number, name in enumerate(("learning_rate", "inverse_temperature", "stickiness"), 1)
    for ours, theirs in (("loc", "loc"), ("sd", "spread"))
}


class Run(NamedTuple):
    seconds: float
    draws: dict[str, np.ndarray]  # each (chain, draw)


def first_subjects(data: Path, count: int) -> pd.DataFrame:
    table = pd.read_csv(data / TABLES["reversal"])[["subject", "trial", "choice", "outcome"]]
    return table[table["subject"].isin(table["subject"].unique()[:count])]


def our_run(
    table: pd.DataFrame, learner: str, seed: int, work: Path, package: Path = HERE.parent
) -> Run:
    table.to_csv(work / "table.csv", index=False)
    environment = os.environ | {"PYTHONPATH": str(package)}
    if package != HERE.parent:  # two versions cannot share their compiled code
        environment["PYTENSOR_FLAGS"] = f"base_compiledir={work / 'compiled'}"
    command = [sys.executable, HERE / "efficiency_fit.py", "table.csv", learner, str(seed), "run"]
    subprocess.run(command, cwd=work, env=environment, check=True)
    with np.load(work / "run.npz") as saved:
        draws = dict(saved)
    if not draws.pop("converged"):
        print(f"The fit of seed {seed} by {package} did not converge.\n")
    return Run(float(draws.pop("seconds")), draws)


def stan_run(table: pd.DataFrame, seed: int, work: Path) -> Run:
    choice, outcome = (
        table.pivot(index="subject", columns="trial", values=name) for name in ("choice", "outcome")
    )
    options, choice = np.unique(choice, return_inverse=True)
    study = dict(zip("NTK", (*choice.shape, len(options)), strict=True))
    study |= {"choice": (choice + 1).tolist(), "outcome": (2 * outcome - 1).to_numpy().tolist()}
    (work / "study.json").write_text(json.dumps(study))
    command = ["./delta", "sample", f"num_chains={CHAINS}", "random", f"seed={seed}"]
    command += ["data", "file=study.json", "output", "file=draws.csv"]
    start = _children_seconds()
    subprocess.run(command, cwd=work, check=True, capture_output=True)
    seconds = _children_seconds() - start
    chains = [pd.read_csv(work / f"draws_{i + 1}.csv", comment="#") for i in range(CHAINS)]
    return Run(seconds, {k: np.array([each[v] for each in chains]) for k, v in IN_STAN.items()})


def _children_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def show(runs: dict[str, list[Run]]) -> None:
    """The ratios are those to the last entry."""
    rows = {}
    for name, seeds in runs.items():
        found = [convergence(np.array([*run.draws.values()])) for run in seeds]
        seconds = np.array([run.seconds for run in seeds])
        effective = np.array([each["ess_bulk"].min() for each in found])
        rows[name] = {
            "mean CPU s": seconds.mean(),
            "worst R-hat": max(each["r_hat"].max() for each in found),
            "mean effective draws": effective.mean(),
            "slowest seed's a second": min(effective / seconds),
            "fastest seed's": max(effective / seconds),
            "all seeds'": effective.sum() / seconds.sum(),
        }
    table = pd.DataFrame(rows).T
    table["ratio of those"] = table["all seeds'"] / table["all seeds'"].iloc[-1]
    table["ratio of times"] = table["mean CPU s"] / table["mean CPU s"].iloc[-1]
    print(markdown(table.map("{:.4g}".format), "fit"), flush=True)


def _seeds(options: argparse.Namespace) -> range:
    return range(options.seed, options.seed + options.seeds)


def stan(options: argparse.Namespace, work: Path) -> None:
    """The delta rule, against CmdStan on the same posterior"""
    if options.cmdstan is None:
        print("Not measured: --cmdstan was not given.\n")
        return
    shutil.copy(HERE / "delta.stan", work)
    subprocess.run(["make", work / "delta"], cwd=options.cmdstan, check=True, stdout=sys.stderr)
    table = first_subjects(options.data, SUBJECTS)
    ours = [our_run(table, "RescorlaWagner", seed, work) for seed in _seeds(options)]
    theirs = [stan_run(table, seed, work) for seed in _seeds(options)]
    show({"this package": ours, "CmdStan": theirs})
    gap = max(
        abs(one.draws[name].mean() - draws.mean()) / draws.std()
        for one, other in zip(ours, theirs, strict=True)
        for name, draws in other.draws.items()
    )
    print(f"The posterior means differ by at most {gap:.2f} posterior sds.\n")


def release(options: argparse.Namespace, work: Path) -> None:
    """The default model, against version 0.1.0"""
    archive = ["git", "archive", f"--output={work / 'old.zip'}", FIRST_RELEASE, "hafvf_pymc"]
    subprocess.run(archive, cwd=HERE.parent, check=True)
    shutil.unpack_archive(work / "old.zip", work / "old")
    table = first_subjects(options.data, SUBJECTS)
    packages = {"this version": HERE.parent, "0.1.0": work / "old"}
    seeds = _seeds(options)
    show({k: [our_run(table, "HAFVF", s, work, v) for s in seeds] for k, v in packages.items()})


def subjects(options: argparse.Namespace, work: Path) -> None:
    """The default model, with ten times the subjects"""
    tables = {f"{n} subjects": first_subjects(options.data, n) for n in (10 * SUBJECTS, SUBJECTS)}
    show({k: [our_run(v, "HAFVF", s, work) for s in _seeds(options)] for k, v in tables.items()})


SECTIONS = {each.__name__: each for each in (stan, release, subjects)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, help="the folder that holds the studies' folders")
    parser.add_argument("sections", nargs="*", choices=[*SECTIONS, []], help="all by default")
    parser.add_argument("--cmdstan", type=Path, help="the folder of a CmdStan installation")
    parser.add_argument("--seed", type=int, default=1, help="the first")
    parser.add_argument("--seeds", type=int, default=3, help="how many")
    options = parser.parse_args()
    for name in options.sections or SECTIONS:
        print(f"### {SECTIONS[name].__doc__}\n", flush=True)
        with TemporaryDirectory() as work:
            SECTIONS[name](options, Path(work))


if __name__ == "__main__":
    main()
