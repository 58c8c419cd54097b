"""Compare the HAFVF with its rivals on real data, and print the result as Markdown.

Each fit is saved as RESULTS/STUDY/MODEL.nc, and loaded from there on later runs.
"""

import argparse
import sys
import warnings
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

import hafvf_pymc as hv
from hafvf_pymc.analysis import Analysis

MODELS = Path(__file__).parents[1] / "models"
SCHEMES = ("delayed", "frozen", "optimistic", "pessimistic", "mixed")
LEARNERS = {
    **{f"hafvf_{scheme}": hv.HAFVF(unobserved=scheme) for scheme in SCHEMES},
    "hafvf_levels2": hv.HAFVF(levels=2),
    "hafvf_levels1": hv.HAFVF(levels=1),
    "rw": hv.RescorlaWagner(),
    "rw_asymmetric": hv.RescorlaWagner(asymmetric=True),
    "rw_decay": hv.RescorlaWagner(decay=True),
    "rw_asymmetric_decay": hv.RescorlaWagner(asymmetric=True, decay=True),
    "pearce_hall": hv.PearceHall(),
    "bayesian_q": hv.BayesianQ(),
    "kalman": hv.Kalman(),
    "volatile_kalman": hv.VolatileKalman(),
    "hgf": hv.HGF(),
}


@dataclass(frozen=True)
class Study:
    table: str
    analysis: str  # gives the columns and the response
    subjects: int
    models: tuple[str, ...]


STUDIES = {
    "reversal": Study("zorowitz2023_reversal/data.csv", "reversal.toml", 32, tuple(LEARNERS)),
    # With one stream that is always seen, the schemes for unseen options are all the same model.
    "foucault": Study(
        "foucault2024/magnitude.csv",
        "foucault_report.toml",
        24,
        (
            "hafvf_delayed",
            "hafvf_levels2",
            "hafvf_levels1",
            "pearce_hall",
            "volatile_kalman",
            "hgf",
        ),
    ),
}


def fit_or_load(model, path, settings):
    if path.exists():
        fit = hv.load(path)
        if repr(fit.model) != repr(model):
            sys.exit(f"{path} has other subjects, options or priors. Delete it to fit it again.")
        return fit
    print(f"Fitting {path.stem} ...", file=sys.stderr, flush=True)
    path.parent.mkdir(parents=True, exist_ok=True)
    fit = model.fit(**settings, progressbar=sys.stderr.isatty())
    if fit.run["interrupted"]:
        sys.exit("Interrupted. Run it again to resume with this model.")
    fit.save(path)
    return fit


def ranking(fits):
    table = hv.compare(fits).join(hv.comparison.random_effects(fits))
    high_k = hv.comparison.influential_trials(fits)["model"].value_counts()
    table["high_k"] = high_k.reindex(table.index, fill_value=0)
    decimals = {"elpd": 1, "elpd_diff": 1, "dse": 1, "dse_subject": 1, "p": 1, "weight": 2}
    decimals |= {"high_k": 0, "best_for": 0, "protected_exceedance": 2}
    return pd.DataFrame({k: table[k].map(f"{{:.{n}f}}".format) for k, n in decimals.items()})


def diagnostics(fit):
    diagnosis = fit.diagnose()
    figures = diagnosis.figures
    return {
        "draws": f"{fit.run['chains']} × {fit.run['draws']}",
        "seconds": f"{fit.run['seconds']:.0f}",
        "divergences": f"{figures['divergences']:.0f}",
        "at max depth": f"{figures['max_depth_hits']:.0f}",
        "group R-hat": f"{figures['group_r_hat']:.3f}",
        "group ESS": f"{figures['group_ess']:.0f}",
        "subject R-hat ≤ 1.05": f"{figures['subject_share_converged']:.1%}",
        "converged": "yes" if diagnosis.ok else "no",
    }


def markdown(table):
    rows = [["model", *table.columns], ["---"] * (table.shape[1] + 1), *table.itertuples()]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds the studies' folders")
    parser.add_argument("study", choices=STUDIES)
    parser.add_argument("--models", nargs="+", choices=LEARNERS, help="in place of the study's own")
    parser.add_argument("--saved-only", action="store_true", help="skip models not yet fitted")
    parser.add_argument("--subjects", type=int)
    parser.add_argument("--results", type=Path, default=Path("results"))
    sampling = ("draws", "tune", "chains", "cores")
    for name in sampling:
        parser.add_argument(f"--{name}", type=int)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    settings = {name: value for name in sampling if (value := getattr(options, name)) is not None}
    warnings.simplefilter("ignore", hv.FitWarning)  # the tables say the same

    study, fits = STUDIES[options.study], {}
    template = Analysis.from_toml(MODELS / study.analysis).model(options.data / study.table)
    trials = template.trials.select(options.subjects or study.subjects)
    for name in options.models or study.models:
        path = options.results / options.study / f"{name}.nc"
        if path.exists() or not options.saved_only:
            model = hv.Model(trials, LEARNERS[name], template.response)
            fits[name] = fit_or_load(model, path, settings | {"random_seed": options.seed})
    if not fits:
        sys.exit(f"There is no saved fit in {options.results / options.study}.")

    print(f"{options.study}: {len(trials.subjects)} subjects, {len(trials):,} trials\n")
    if len(fits) > 1:
        table = ranking(fits)
        fits = {name: fits[name] for name in table.index}
        print(markdown(table), end="\n\n")
    print(markdown(pd.DataFrame({name: diagnostics(fit) for name, fit in fits.items()}).T))


if __name__ == "__main__":
    main()
