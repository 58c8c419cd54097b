"""What all studies of recovery share: checks before the run, the run, and a table of its fits."""

import os
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from html import escape
from pathlib import Path
from typing import Any

import pandas as pd

from hafvf_pymc._util.arguments import check_count, check_names
from hafvf_pymc._util.files import atomic_write
from hafvf_pymc._util.threads import available_cores
from hafvf_pymc.api.model import Model
from hafvf_pymc.errors import FitWarning, InputError
from hafvf_pymc.inference.settings import Settings
from hafvf_pymc.plots.style import Plot
from hafvf_pymc.recovery import first_format
from hafvf_pymc.recovery.replicate import Replicate
from hafvf_pymc.recovery.runner import run_jobs
from hafvf_pymc.recovery.store import Result, Store, format_of
from hafvf_pymc.simulation.simulate import Setup
from hafvf_pymc.tables.files.export import write_table

SAMPLING = {"draws": 400, "tune": 300, "chains": 2}
_FIT_DEFAULTS = dict(Model.fit.__kwdefaults__ or {})
_SET_BY_THE_RUN = ("cores", "random_seed", "progressbar", "checkpoint", "executor")
R_HAT, DIVERGENT_SHARE = 1.05, 0.01  # looser than for one fit, as many short ones are pooled

type Place = dict[str, Any]  # the columns that tell a job from the others


@dataclass(frozen=True)
class Batch:
    store: Store
    sampling: dict[str, Any]
    executor: Any
    workers: int
    progressbar: bool

    @classmethod
    def open(
        cls,
        design: Mapping[str, Any],
        outputs: tuple[str, ...],
        sampling: Mapping[str, Any] | None,
        out: str | os.PathLike[str] | None,
        executor: Any,
        workers: int | None,
        random_seed: int | None,
        progressbar: bool,
    ) -> "Batch":
        options = {k: v for k, v in _FIT_DEFAULTS.items() if k not in _SET_BY_THE_RUN}
        check_names("option of sampling", sampling or {}, options)
        options |= SAMPLING
        if format_of(out) == 1:
            options |= first_format.SAMPLING
            design = first_format.as_written_then(dict(design))
        options |= dict(sampling or {})
        checked = Settings.checked(**options, cores=1, random_seed=random_seed, progressbar=False)
        options = {name: getattr(checked, name) for name in options}
        if checked.method == "map":
            raise InputError("method='map' gives no intervals. Use 'laplace' for a first look.")
        if executor is not None and workers is not None:
            raise InputError("An executor has its own workers. Leave out one of the two.")
        workers = available_cores() if workers is None else check_count("workers", workers)
        whole = {**design, "sampling": options}
        store = Store(out, whole, None if random_seed is None else checked.random_seed, outputs)
        return cls(store, options, executor, workers, progressbar)

    def run(
        self, jobs: Mapping[str, tuple[Place, Replicate]]
    ) -> tuple[pd.DataFrame, list[tuple[Place, Result]]]:
        """A row for each fit, and the results of those that ended well."""
        alone = len(jobs) == 1 and self.executor is None
        cores = 1
        if alone and self.sampling["method"] == "nuts":  # more would change the order of sums
            cores = min(self.workers, self.sampling["chains"])
        sampling = self.sampling | {"cores": cores, "progressbar": alone and self.progressbar}
        results = run_jobs(
            {key: replace(job, sampling=sampling) for key, (_, job) in jobs.items()},
            self.store,
            executor=self.executor,
            workers=1 if alone else self.workers,
            progressbar=self.progressbar,
        )
        placed = [(place, results[key]) for key, (place, _) in jobs.items()]
        rows = [place | r.get("figures", {}) | {"error": r.get("error")} for place, r in placed]
        fits = pd.DataFrame(rows)
        if fits["error"].notna().all():
            raise InputError(f"Every fit failed. The first said: {fits['error'].iloc[0]}")
        if doubts := doubts_about(fits):
            warnings.warn(f"{' '.join(doubts)} See the table of fits.", FitWarning, stacklevel=3)
        return fits, [(place, result) for place, result in placed if "error" not in result]

    def write(self, files: Mapping[str, pd.DataFrame | Plot]) -> None:
        assert self.store.folder is not None
        for name, content in files.items():
            path = Path(self.store.folder, name)
            if isinstance(content, pd.DataFrame):
                write_table(content, path, overwrite=True)
            else:
                with atomic_write(path, overwrite=True) as partial:
                    content.savefig(partial, dpi=150)


class Shown:
    """A result that shows as a headline over tables, each with the format of its numbers."""

    _headline: Callable[[], str]
    _shown: Callable[[], list[tuple[pd.DataFrame, str]]]

    def __repr__(self) -> str:
        tables = (table.to_string(float_format=form.format) for table, form in self._shown())
        return f"{self._headline()}\n{'\n\n'.join(tables)}"

    def _repr_html_(self) -> str:
        tables = (table.to_html(float_format=form.format) for table, form in self._shown())
        return f"<p>{escape(self._headline())}</p>{''.join(tables)}"


def doubts_about(fits: pd.DataFrame) -> list[str]:
    doubts, failed = [], fits["error"].dropna()
    if len(failed):
        doubts.append(f"{len(failed)} of {len(fits)} fits failed ({failed.iloc[0]}).")
    r_hat = fits["group_r_hat"].fillna(fits["subject_r_hat"])
    poor = (r_hat > R_HAT) | (fits["divergences"] > DIVERGENT_SHARE * fits["draws"])
    if poor.any():
        doubts.append(
            f"{poor.sum()} of {len(fits)} fits have an R-hat above {R_HAT} or more than "
            f"{DIVERGENT_SHARE:.0%} divergences; they are counted, so try longer chains."
        )
    if (fits["error"].isna() & fits["draws"].isna()).any():
        doubts.append("The fits are approximate: a first look, not figures to report.")
    if len(versions := fits["version"].dropna().unique()) > 1:
        doubts.append(f"The fits were made by several versions: {', '.join(versions)}.")
    if slow := int(fits["too_slow"].sum()):
        doubts.append(f"{slow} responses were slower than max_rt and left out; raise max_rt.")
    return doubts


def specification(
    setup: Setup,
    subjects: int,
    trials: int,
    *,
    fitted: bool,
    covariates: Mapping[str, Any] | None = None,
) -> dict[str, Any]:
    """The setup with all defaults spelled out. Refuses one that could not run."""
    model = setup.unplayed(subjects, trials, covariates)
    if fitted:
        model.check_fittable()
    return model.to_dict()


def as_meant_in(out: str | os.PathLike[str] | None, setup: Setup) -> Setup:
    """The setup with the defaults of the version that began the run in this folder."""
    return first_format.with_priors_of_then(setup) if format_of(out) == 1 else setup


def headline(what: str, fits: pd.DataFrame) -> str:
    count = fits["error"].isna().sum()
    return "\n".join([f"{what}, from {count} fit{'s' * int(count != 1)}", *doubts_about(fits)])
