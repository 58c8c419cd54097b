"""Shared by the benchmarks that fit real data: saved fits, their diagnostics, and Markdown."""

import argparse
import sys
import warnings
from dataclasses import replace
from pathlib import Path

import pandas as pd

import hafvf_pymc as hv
from hafvf_pymc.posterior.diagnostics import sampling_problems, sampling_report

MODELS = Path(__file__).parents[1] / "models"
TABLES = {
    "reversal": "zorowitz2023_reversal/data.csv",
    "fontanesi": "fontanesi2019/data_experiment.csv",
    "foucault": "foucault2024/magnitude.csv",
    "speekenbrink": "speekenbrink2015/data.csv",
    "two": "zorowitz2023_twostep/data.csv",
}
_SAMPLING = ("draws", "tune", "chains", "cores")


def parser(description: str) -> argparse.ArgumentParser:
    built = argparse.ArgumentParser(description=description)
    built.add_argument("data", type=Path, help="the folder that holds the studies' folders")
    built.add_argument("--saved-only", action="store_true", help="skip what is not yet fitted")
    built.add_argument("--results", type=Path, default=Path("results"))
    built.add_argument("--seed", type=int, default=1)
    for name in _SAMPLING:
        built.add_argument(f"--{name}", type=int)
    return built


def analysis_model(name: str, data: Path, subjects: slice = slice(None), **changes) -> hv.Model:
    """The model of models/NAME.toml, whose first word names its table."""
    analysis = hv.Analysis.from_toml(MODELS / f"{name}.toml")
    trials = analysis.trials(data / TABLES[name.split("_")[0]])
    return replace(analysis, subjects={}, **changes).model(trials.select(trials.subjects[subjects]))


def fit_or_load(
    model: hv.Model, name: str, options: argparse.Namespace, seed: int, unfinished: bool = False
) -> hv.Fit | None:
    """With `unfinished`, Ctrl-C gives the draws so far, which are kept only as a checkpoint."""
    path = options.results / (f"{name}.nc" if seed == 1 else f"{name}_seed{seed}.nc")
    checkpoint = path.with_suffix(".npz")
    if path.exists():
        fit = hv.load(path)
        if repr(fit.model) != repr(model):
            sys.exit(f"{path} has other subjects, options or priors. Delete it to fit it again.")
        return fit
    if options.saved_only:
        return None
    print(f"Fitting {name} ...", file=sys.stderr, flush=True)
    settings = {key: value for key in _SAMPLING if (value := getattr(options, key)) is not None}
    with warnings.catch_warnings(action="ignore", category=hv.FitWarning):  # the tables say it
        fit = model.fit(**settings, random_seed=seed, checkpoint=checkpoint)
    if fit.run["interrupted"] and unfinished:
        return fit
    if fit.run["interrupted"]:
        sys.exit("Interrupted. Run it again to resume with this fit.")
    fit.save(path)
    checkpoint.unlink()
    print(name, diagnostics(fit), file=sys.stderr, flush=True)
    return fit


def diagnostics(fit: hv.Fit) -> dict[str, str]:
    figures = sampling_report(fit)[1]
    return {
        "CPU min": f"{fit.run['cpu_seconds'] / 60:.1f}",
        "group R-hat": f"{figures['group_r_hat']:.3f}",
        "bulk ESS": f"{figures['group_ess']:.0f}",
        "tail ESS": f"{figures['group_ess_tail']:.0f}",
        "subjects' R-hat": f"{figures['subject_r_hat']:.3f}",
        "divergences": f"{figures['divergences']:.0f}",
        "converged": "no" if sampling_problems(fit) else "yes",
    }


def markdown(table: pd.DataFrame, corner: str = "model") -> str:
    rows = [[corner, *table.columns], ["---"] * (table.shape[1] + 1), *table.itertuples()]
    return "\n".join(f"| {' | '.join(map(str, row))} |" for row in rows) + "\n"
