"""`recover_models`: whether LOO finds the model that made the data."""

import os
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import product
from typing import Any, Literal

import pandas as pd

from hafvf_pymc._util.arguments import check_choice, check_count, check_names
from hafvf_pymc.errors import InputError
from hafvf_pymc.learners.base import Learner
from hafvf_pymc.plots.style import Plot
from hafvf_pymc.recovery import plots, replicate
from hafvf_pymc.recovery.batch import Batch, Shown, as_meant_in, headline, specification
from hafvf_pymc.responses.base import Response
from hafvf_pymc.simulation.simulate import Setup
from hafvf_pymc.tasks import Task

_FILES = ("confusion.csv", "scores.csv", "fits.csv", "confusion.png")
_PARTS = ("learner", "response", "priors")


def recover_models(
    task: Task | str,
    models: Mapping[str, Learner | Mapping[str, Any]],
    response: Response | None = None,
    *,
    subjects: int = 30,
    trials: int | None = None,
    replicates: int = 10,
    sampling: Mapping[str, Any] | None = None,
    out: str | os.PathLike[str] | None = None,
    executor: Any = None,
    workers: int | None = None,
    random_seed: int | None = None,
    progressbar: bool = True,
) -> "ModelRecovery":
    """Simulate studies from each model's prior, and fit every model to each.

    Parameters
    ----------
    models : dict
        By name, a learner, or a dict of `learner`, `response` and `priors`.
    response : Response, optional
        For the models that give none.
    replicates : int
        The studies that each model makes.
    task, subjects, trials, sampling, out, executor, workers, random_seed, progressbar
        As in `recover`.

    Returns
    -------
    ModelRecovery
        With the methods `table` and `plot`.

    Examples
    --------
    >>> learners = {"delta": hv.RescorlaWagner(), "Kalman": hv.Kalman()}
    >>> found = hv.recover_models("reversal", learners, subjects=2, trials=10, replicates=1)
    >>> found.table("counts").sum(axis=1).to_dict()
    {'delta': 1, 'Kalman': 1}
    """
    setups = {k: as_meant_in(out, v) for k, v in _setups(task, models, response).items()}
    first = next(iter(setups.values()))
    subjects, length = check_count("subjects", subjects), first.length(trials)
    check_count("replicates", replicates)
    design = {
        "task": repr(first.task),
        "size": [subjects, length],
        "models": [[k, specification(v, subjects, length, fitted=True)] for k, v in setups.items()],
    }
    batch = Batch.open(design, _FILES, sampling, out, executor, workers, random_seed, progressbar)
    jobs, numbered = {}, list(enumerate(setups, start=1))
    for index, (i, source), (j, name) in product(range(1, replicates + 1), numbered, numbered):
        seed = (batch.store.random_seed, index, zlib.crc32(source.encode()))  # one study for all
        job = replicate.Replicate(
            setups[source], setups[name], subjects, length, {}, seed, {}, replicate.loo
        )
        place = {"simulated": source, "replicate": index, "fitted": name}
        jobs[f"model{i}-study{index}-by-model{j}"] = place, job
    fits, results = batch.run(jobs)
    scores = pd.DataFrame([place | result["score"] for place, result in results])
    result = ModelRecovery(scores, fits, batch.store.random_seed)
    if out is not None:
        batch.write(dict(zip(_FILES, (result.table(), scores, fits, result.plot()), strict=True)))
    return result


@dataclass(frozen=True, repr=False)
class ModelRecovery(Shown):
    """The result of `recover_models`.

    Attributes
    ----------
    scores : pandas.DataFrame
        Each fit's elpd by LOO, its standard error, and its count of high Pareto k.
    fits : pandas.DataFrame
        Each fit's diagnostics, or its error.
    """

    scores: pd.DataFrame
    fits: pd.DataFrame
    random_seed: int

    def table(
        self, kind: Literal["confusion", "inversion", "counts"] = "confusion"
    ) -> pd.DataFrame:
        """Which model had the best LOO (columns) when each made the data (rows).

        The rows of the "confusion" matrix sum to 1. The columns of the "inversion" matrix do: it
        gives the chance that a model made the data, given the winner. A study counts only if all
        its fits ended.
        """
        check_choice("kind", kind, ("confusion", "inversion", "counts"))
        names = list(dict.fromkeys(self.fits["fitted"]))
        elpd = self.scores.pivot_table("elpd", ["simulated", "replicate"], "fitted")
        counts = pd.DataFrame(0, pd.Index(names, name="simulated"), pd.Index(names, name="best"))
        for (source, _), row in elpd.reindex(columns=names).dropna().iterrows():
            counts.loc[source, row.idxmax()] += 1
        confusion = counts.div(counts.sum(axis=1), axis=0)
        tables = {"counts": counts, "confusion": confusion}
        return tables.get(kind, confusion / confusion.sum())

    def plot(self) -> Plot:
        """The confusion matrix."""
        return plots.confusion(self.table(), self.table("counts"))

    def _shown(self) -> list[tuple[pd.DataFrame, str]]:
        return [(self.table(), "{:.2f}")]

    def _headline(self) -> str:
        return headline("Model recovery", self.fits)


def _setups(task: Task | str, models: Any, response: Response | None) -> dict[str, Setup]:
    if not isinstance(models, Mapping) or len(models) < 2:
        raise InputError(
            "Give two or more models by name, as in {'hafvf': hv.HAFVF(), 'delta': "
            "hv.RescorlaWagner()}."
        )
    setups = {}
    for name, model in models.items():
        parts = dict(model) if isinstance(model, Mapping) else {"learner": model}
        check_names(f"part of the model {name!r}", parts, _PARTS)
        setups[str(name)] = Setup.of(task, **{"response": response, **parts})
    kinds = {getattr(each.response, "kind", "") for each in setups.values()} - {""}
    if len(kinds) > 1:
        raise InputError(
            f"LOO cannot compare {' with '.join(sorted(kinds))}. Give responses of one kind."
        )
    return setups
