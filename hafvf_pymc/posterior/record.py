"""`Posterior`: a model, its draws, and the record of the run that made them."""

import hashlib
import json
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import xarray as xr

from hafvf_pymc._util.arguments import check_count
from hafvf_pymc._util.threads import available_cores, exclusive
from hafvf_pymc.core.places import trial_numbers
from hafvf_pymc.model.graph import observed_dims
from hafvf_pymc.model.replay import as_samples
from hafvf_pymc.model.spec import ModelSpec


class Posterior:
    """All that a fit holds. `Fit` adds the verbs."""

    def __init__(self, model: ModelSpec, idata: xr.DataTree) -> None:
        self.model = model
        self.idata = idata
        self._remembered: dict[str, tuple[Any, Any]] = {}

    @property
    def run(self) -> dict[str, Any]:
        """How it was made: the settings, the seed, the seconds taken and the versions.

        The default sampler adds `extra_tune`, the iterations of tuning beyond `tune`; `thin`, the
        iterations for each draw; `refinements`, how often the surrogates were refitted after the
        first draw; `trajectories`, the runs of NUTS in one proposal; `drafted`, whether the chains
        moved on a single-precision draft of the likelihood; `rough_subjects`, who had extra moves;
        `group_peaks`, between how many peaks of the group leaps were tried; and `resumptions`, how
        often it went on from a checkpoint. The seconds are those of all its runs.
        """
        return json.loads(self.idata.attrs["hafvf_run"])

    @property
    def approximate(self) -> bool:
        """Whether this is a first look by "map" or "laplace", not a posterior to report."""
        return self.run["method"] != "nuts"

    @property
    def posterior(self) -> xr.Dataset:
        """The draws of the parameters, by chain and draw."""
        return self.idata.children["posterior"].to_dataset()

    def digest(self, group: str = "posterior") -> str:
        """Changes whenever the draws do, as users trim and edit `idata` in place."""
        digest, node = hashlib.sha256(), self.idata.children.get(group)
        for name, variable in sorted(node.data_vars.items()) if node is not None else ():
            digest.update(f"{name}{variable.shape}".encode())
            if variable.dtype.kind in "biuf":
                digest.update(np.ascontiguousarray(variable).data)
        return digest.hexdigest()

    @exclusive()
    def remember[T](self, name: str, compute: Callable[[], T]) -> T:
        """Computed again only once the model, the draws or the record of the run has changed."""
        state = (self.model, self.digest(), self.digest("sample_stats"), self.run)
        if name not in self._remembered or self._remembered[name][0] != state:
            self._remembered[name] = (state, compute())
        return self._remembered[name][1]

    def remembers(self, name: str) -> bool:
        """Whether `remember` has computed this before."""
        return name in self._remembered

    def samples(self, count: int | None = None) -> xr.Dataset:
        """The posterior along one dim `sample`, thinned evenly to `count` draws."""
        return as_samples(self.posterior, None if count is None else check_count("draws", count))


def cores_for(fit: Posterior) -> int:
    """Later work takes no more cores than the fit was given, or than this machine has."""
    return min(fit.run.get("cores", 1), available_cores())


def as_idata(
    model: ModelSpec, groups: Mapping[str, xr.Dataset], run: Mapping[str, Any]
) -> xr.DataTree:
    """A sampler's groups with the observations and the record of its run."""
    idata = xr.DataTree.from_dict({**groups, **observation_groups(model)})
    idata.attrs["hafvf_run"] = json.dumps(run)
    return idata


def observation_groups(model: ModelSpec) -> dict[str, xr.Dataset]:
    """ArviZ's `observed_data`, and `constant_data` with each observation's place in the study."""
    observations, trials, response = model.observations, model.trials, model.response
    dims = observed_dims(response)
    coords = {dim: np.asarray(model.coords[dim]) for dim in dims}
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
