"""`calibrate`: simulation-based calibration.

If the truth is drawn from the prior and the posterior is right, the truth's rank among the draws
is uniform.
"""

import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from arviz_stats.base import array_stats

from hafvf_pymc._util.arguments import check_count
from hafvf_pymc.learners.base import Learner
from hafvf_pymc.plots.style import Plot
from hafvf_pymc.recovery import plots, replicate, scores
from hafvf_pymc.recovery.batch import Batch, Shown, as_meant_in, headline, specification
from hafvf_pymc.responses.base import Response
from hafvf_pymc.simulation.simulate import Setup
from hafvf_pymc.tasks import Task

FALSE_ALARMS = 0.05  # the chance that a sound model has any quantity flagged
_FILES = ("calibration.csv", "ranks.csv", "fits.csv", "calibration.png")


def calibrate(
    task: Task | str,
    learner: Learner | None = None,
    response: Response | None = None,
    *,
    subjects: int = 8,
    trials: int | None = None,
    replicates: int = 100,
    priors: Mapping[str, Any] | None = None,
    true_priors: Mapping[str, Any] | None = None,
    sampling: Mapping[str, Any] | None = None,
    out: str | os.PathLike[str] | None = None,
    executor: Any = None,
    workers: int | None = None,
    random_seed: int | None = None,
    progressbar: bool = True,
) -> "Calibration":
    """Check that posteriors are as sure as they should be, over studies drawn from the prior.

    Parameters
    ----------
    true_priors : dict, optional
        Other priors to draw the truth from, which makes the fitted model wrong on purpose.
    task, learner, response, subjects, trials, replicates, priors
        As in `recover`, for one size of study.
    sampling, out, executor, workers, random_seed, progressbar
        As in `recover`.

    Returns
    -------
    Calibration
        With `ok`, and the methods `table` and `plot`.

    Examples
    --------
    >>> found = hv.calibrate("reversal", hv.RescorlaWagner(), subjects=2, trials=10, replicates=2)
    >>> list(found.table().columns)
    ['p_value', 'flagged', 'mean_rank', 'coverage', 'coverage_se']
    """
    fitted = Setup.of(task, learner, response, priors)
    simulated = fitted if true_priors is None else replace(fitted, priors=true_priors)
    fitted, simulated = as_meant_in(out, fitted), as_meant_in(out, simulated)
    subjects, length = check_count("subjects", subjects), fitted.length(trials)
    check_count("replicates", replicates, 2)
    design = {
        "task": repr(fitted.task),
        "calibrated size": [subjects, length],
        "fitted model": specification(fitted, subjects, length, fitted=True),
        "simulated model": specification(simulated, subjects, length, fitted=False),
    }
    batch = Batch.open(design, _FILES, sampling, out, executor, workers, random_seed, progressbar)
    jobs, measure = {}, partial(replicate.ranks, simulated)
    for index in range(1, replicates + 1):
        seed = (batch.store.random_seed, index)
        job = replicate.Replicate(simulated, fitted, subjects, length, {}, seed, {}, measure)
        jobs[f"study-{index}"] = {"subjects": subjects, "trials": length, "replicate": index}, job
    fits, results = batch.run(jobs)
    ranks = pd.DataFrame(
        [result["ranks"] for _, result in results],
        pd.Index([place["replicate"] for place, _ in results], name="replicate"),
    )
    result = Calibration(ranks, scores.stack(results), fits, batch.store.random_seed)
    if out is not None:
        batch.write(dict(zip(_FILES, (result.table(), ranks, fits, result.plot()), strict=True)))
    return result


@dataclass(frozen=True, repr=False)
class Calibration(Shown):
    """The result of `calibrate`.

    Attributes
    ----------
    ranks : pandas.DataFrame
        From 0 to 1, by replicate: of each group-level value, of the first subject's values, and
        of the log-likelihood.
    estimates, fits : pandas.DataFrame
        As in `Recovery`.
    """

    ranks: pd.DataFrame
    estimates: pd.DataFrame
    fits: pd.DataFrame
    random_seed: int

    @property
    def ok(self) -> bool:
        """Whether no quantity is flagged."""
        return not self.table()["flagged"].any()

    @property
    def idata(self) -> xr.DataTree:
        """The ranks as the group `prior_sbc`, which `arviz.plot_ecdf_pit` reads."""
        ranks = {name: (("chain", "draw"), [each]) for name, each in self.ranks.items()}
        return xr.DataTree.from_dict({"prior_sbc": xr.Dataset(ranks)})

    def table(self) -> pd.DataFrame:
        """ArviZ's test that ranks are uniform, and the coverage of 90% intervals in all subjects.

        `flagged` allows for the number of quantities. A mean rank above ½ means estimates that
        are too low.
        """
        p = [float(array_stats.uniformity_test(each)[0]) for each in self.ranks.to_numpy().T]
        table = pd.DataFrame({"p_value": p, "mean_rank": self.ranks.mean()})
        table.insert(1, "flagged", np.array(p) < FALSE_ALARMS / len(p))
        coverage = scores.score(self.estimates).droplevel(["subjects", "trials"])
        return table.join(coverage[["coverage", "coverage_se"]]).rename_axis("parameter")

    def plot(self) -> Plot:
        """ArviZ's rank plots: each empirical distribution minus the uniform one."""
        return plots.ranks(self.idata, self.table(), FALSE_ALARMS / self.ranks.shape[1])

    def _shown(self) -> list[tuple[pd.DataFrame, str]]:
        return [(self.table(), "{:.3g}")]

    def _headline(self) -> str:
        flagged = self.table().query("flagged").index
        verdict = f"Miscalibrated: {', '.join(flagged)}." if len(flagged) else "Nothing is flagged."
        return f"{headline('Simulation-based calibration', self.fits)}\n{verdict}"
