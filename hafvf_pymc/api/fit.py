"""`Fit`: a model with its posterior draws, and everything that can be asked of them."""

import hashlib
import json
import os
from collections.abc import Callable, Mapping
from html import escape
from numbers import Real
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd
import xarray as xr

from hafvf_pymc._util.arguments import check_choice, check_count
from hafvf_pymc._util.threads import exclusive
from hafvf_pymc.core.findings import Finding
from hafvf_pymc.core.places import trial_numbers
from hafvf_pymc.errors import InputError
from hafvf_pymc.model.graph import observed_dims
from hafvf_pymc.model.replay import as_samples
from hafvf_pymc.model.trajectories import trajectories
from hafvf_pymc.posterior import diagnostics, storage, summary

if TYPE_CHECKING:
    from arviz_stats.utils import ELPDData

    from hafvf_pymc.model.spec import Model


class Fit:
    """The result of `Model.fit`, or of `load`.

    Attributes:
        model: the `Model`, which holds the trials.
        idata: an ordinary ArviZ DataTree. Its `constant_data` says whose each observation is.
    """

    def __init__(self, model: "Model", idata: xr.DataTree) -> None:
        self.model = model
        self.idata = idata
        self._remembered: dict[str, tuple[Any, Any]] = {}

    @classmethod
    def _assemble(
        cls, model: "Model", groups: Mapping[str, xr.Dataset], record: Mapping[str, Any]
    ) -> "Fit":
        idata = xr.DataTree.from_dict({**groups, **observation_groups(model)})
        idata.attrs["hafvf_run"] = json.dumps(record)
        return cls(model, idata)

    @property
    def run(self) -> dict[str, Any]:
        """How it was made: the settings, the seed, the seconds taken and the versions."""
        return json.loads(self.idata.attrs["hafvf_run"])

    @property
    def approximate(self) -> bool:
        """Whether this is a first look by "map" or "laplace", not a posterior to report."""
        return self.run["method"] != "nuts"

    def summary(
        self, level: Literal["group", "subject"] = "group", *, prob: float = 0.9
    ) -> pd.DataFrame:
        """Estimates in the user's units, with equal-tailed intervals, R-hat and ESS.

        The "group" level has, for a parameter `x`, the group's median `x_group`, and on the link
        scale the sd between subjects `x_sd` and each `x_effect[term]`, with its probability of
        direction. The "subject" level has each subject's values. A model with no group level, such
        as that of one subject, always gives the latter.
        """
        check_choice("level", level, ("group", "subject"))
        return summary.summarise(self, level, _probability(prob))

    def diagnose(self) -> diagnostics.Diagnosis:
        """What is wrong, if anything, for which subjects, and what to try. Print it."""
        return diagnostics.diagnose(self)

    def trajectories(
        self, options: Literal["chosen", "all"] = "chosen", *, draws: int = 200, prob: float = 0.9
    ) -> pd.DataFrame:
        """Beliefs and learning signals for each input row, in the input's order.

        `value` and `uncertainty` are as read before the trial, and the rest describe its update.
        Each is a mean over `draws` draws, with `_lower` and `_upper` ends. The row is about the
        chosen option; "all" gives a row for every option. `trial` is as in the input.
        """
        check_choice("options", options, ("chosen", "all"))
        return trajectories(self.model, self._samples(draws), options == "all", _probability(prob))

    def posterior_predictive(
        self,
        kind: Literal["one_step", "generative"] = "one_step",
        *,
        draws: int | None = 400,
        task: Any = None,
        random_seed: int | None = None,
    ) -> xr.DataTree:
        """Draw behaviour from the posterior, for `hv.plots` and ArviZ.

        The draws are returned with the data, and replace any earlier check in `idata`.

        Args:
            kind: "one_step" predicts each response from the subject's real history. In
                "generative" the fitted agents play again, and learn from their own choices.
            draws: about how many posterior draws to use, evenly from each chain; None for all.
            task: from `hv.tasks`, to say what options pay if the trials have no `payoffs`.
        """
        from hafvf_pymc.checks.predictive import posterior_groups, store

        return store(self, posterior_groups(self, kind, draws, task, random_seed))

    def prior_predictive(
        self,
        kind: Literal["one_step", "generative"] = "one_step",
        *,
        draws: int = 400,
        task: Any = None,
        random_seed: int | None = None,
    ) -> xr.DataTree:
        """`Model.prior_predictive`, with its groups kept in `idata`, so that they are saved."""
        from hafvf_pymc.checks.predictive import prior_groups, store

        return store(self, prior_groups(self.model, kind, draws, task, random_seed))

    def report(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Write one self-contained HTML page: diagnostics, estimates, checks, LOO and methods."""
        from hafvf_pymc.report import write_report

        write_report(self, path, overwrite=overwrite)

    def loo(self, *, store: bool = True) -> "ELPDData":
        """Leave-one-out cross-validation over single responses, as ArviZ's pointwise result.

        Args:
            store: keep the log-likelihood in `idata`, for ArviZ's own functions. It takes 8 bytes
                for each response and draw, in memory and in a file saved afterwards.
        """
        from hafvf_pymc.comparison.loo import loo

        return loo(self, store)

    def save(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Write one netCDF file with the draws, the data and the model. `load` opens it.

        If the disk is full, the `OSError` says where in the temporary folder the fit went instead.
        """
        storage.save(self.model, self.idata, path, overwrite)

    def __repr__(self) -> str:
        return f"{self._headline()}\n{self.summary().to_string(**summary.FORMATS)}"

    def _repr_html_(self) -> str:
        lines = "<br>".join(map(escape, self._headline().splitlines()))
        return f"<p>{lines}</p>{self.summary().to_html(**summary.FORMATS)}"

    def _headline(self) -> str:
        if self.approximate:
            return f"{self.model._headline()}\nApproximate ({self.run['method']}): a first look."
        size, problems = self.idata["posterior"].sizes, self._sampling_problems()
        verdict = f"Not to be trusted yet: {'; '.join(problems)}." if problems else "Converged."
        return f"{self.model._headline()}\n{size['chain']} chains × {size['draw']} draws. {verdict}"

    @property
    def _posterior(self) -> xr.Dataset:
        return self.idata.children["posterior"].to_dataset()

    def _digest(self, group: str = "posterior") -> str:
        """Changes whenever the draws do, as users trim and edit `idata` in place."""
        digest, node = hashlib.sha256(), self.idata.children.get(group)
        for name, variable in sorted(node.data_vars.items()) if node is not None else ():
            digest.update(f"{name}{variable.shape}".encode())
            if variable.dtype.kind in "biuf":
                digest.update(np.ascontiguousarray(variable).data)
        return digest.hexdigest()

    @exclusive()
    def _remember[T](self, name: str, compute: Callable[[], T]) -> T:
        """Computed again only once the model, the draws or the record of the run has changed."""
        state = (self.model, self._digest(), self._digest("sample_stats"), self.run)
        if name not in self._remembered or self._remembered[name][0] != state:
            self._remembered[name] = (state, compute())
        return self._remembered[name][1]

    @property
    def _sampling_report(self) -> tuple[list[Finding], dict[str, float]]:
        return self._remember("sampling", lambda: diagnostics.sampling_report(self))

    def _sampling_problems(self) -> list[str]:
        return [each.headline for each in self._sampling_report[0] if each.serious]

    def _samples(self, count: int | None = None) -> xr.Dataset:
        """The posterior along one dim `sample`, thinned evenly to `count` draws."""
        return as_samples(self._posterior, None if count is None else check_count("draws", count))


def load(path: str | os.PathLike[str]) -> Fit:
    """Open a fit that `Fit.save` wrote. It can do all that a fresh one can."""
    return Fit(*storage.read(path))


def observation_groups(model: "Model") -> dict[str, xr.Dataset]:
    """ArviZ's `observed_data`, and `constant_data` with each observation's place in the study."""
    observations, trials, response = model._observations, model.trials, model.response
    dims = observed_dims(response)
    coords = {dim: np.asarray(model._coords[dim]) for dim in dims}
    places = {
        "obs_subject": np.array(trials.subjects, object)[observations.subject],
        "obs_trial": trial_numbers(trials)[observations.row],
        "obs_stage": observations.stage,
        "obs_row": trials.table.index.to_numpy()[observations.row],
    }
    return {
        "observed_data": xr.Dataset({response.variable: (dims, observations.value)}, coords),
        "constant_data": xr.Dataset(
            {name: ("obs", values) for name, values in places.items()},
            {"obs": coords["obs"], "option": list(trials.options)},
        ),
    }


def _probability(prob: float) -> float:
    if not (isinstance(prob, Real) and 0 < prob < 1):
        raise InputError(f"prob is {prob!r}. Give the interval's mass, such as 0.9.")
    return prob
