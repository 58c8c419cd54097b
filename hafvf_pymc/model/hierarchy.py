"""All of a model's parameters, each with its group, its effects and its subjects' values."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
import xarray as xr

from hafvf_pymc.core.places import place
from hafvf_pymc.core.trials import Trials
from hafvf_pymc.core.units import Units
from hafvf_pymc.errors import InputError
from hafvf_pymc.learners.base import Tensors
from hafvf_pymc.model.effects import Design
from hafvf_pymc.model.observations import Observations, episode_subjects
from hafvf_pymc.model.priors import Settled
from hafvf_pymc.model.tier import Tier


@dataclass(frozen=True, eq=False)
class Hierarchy(Mapping[str, Tier]):
    """Each parameter's `Tier` by name. A tier's `names` are those of its variables.

    A parameter has one entry for each episode if it is the learner's, and one for each observation
    if it is the response's.
    """

    tiers: dict[str, Tier]
    learned: frozenset[str]  # the learner's parameters
    effects: dict[str, str]  # the terms of each formula
    units: Units

    def __getitem__(self, name: str) -> Tier:
        return self.tiers[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.tiers)

    def __len__(self) -> int:
        return len(self.tiers)

    @property
    def uncentred(self) -> list[str]:
        """The parameters whose interactions are coded as version 0.1.0 did."""
        return [name for name, tier in self.items() if tier.design and tier.design.uncentred]

    def priors(self) -> dict[str, Any]:
        """Every prior written out in full, in the user's units."""
        return {name: tier.parameter.as_prior(self.units) for name, tier in self.items()}

    def coords(self) -> dict[str, tuple[str, ...]]:
        return {dim: labels for tier in self.values() for dim, labels in tier.coords().items()}

    def data(self, episodes: Any = slice(None), observations: Any = slice(None)) -> Tensors:
        """The arrays for `pm.Data`, for these episodes and observations."""
        data: Tensors = {}
        for name, tier in self.items():
            data |= tier.data(episodes if name in self.learned else observations)
        return data

    def build(self, data: Tensors, centre: bool) -> Tensors:
        """Add the variables to the open PyMC model, and return each parameter's entries."""
        units = Units(data["outcome_scale"][0], data["outcome_scale"][1])
        owners = {True: data["episode_subject"], False: data["obs_subject"]}
        return {
            name: tier.build(data, owners[name in self.learned], units, centre)
            for name, tier in self.items()
        }

    def typical_coordinates(self) -> dict[str, float]:
        """Where the sampler's unconstrained variables start, if not at zero."""
        return {k: v for tier in self.values() for k, v in tier.typical_coordinates().items()}

    def entries(self, draws: xr.Dataset) -> dict[str, np.ndarray]:
        """What `build` returns, for draws along the dim `sample`: (sample, entry)."""
        return {name: tier.values(draws, self.units) for name, tier in self.items()}

    def uncentre(self, draws: xr.Dataset) -> xr.Dataset:
        """Draws of a model built with `centre`, as those of one built without."""
        for tier in self.values():
            draws = draws.assign(tier.uncentre(draws))
        return draws

    def new_subjects(self, draws: xr.Dataset, rng: np.random.Generator) -> xr.Dataset:
        """The draws with every subject replaced by a new one from the same group."""
        for tier in self.values():
            draws = draws.assign(tier.new_subjects(draws, self.units, rng))
        return draws

    def of_subject(self, subject: int) -> Self:
        """With one subject's entries only. It still reads the draws of all subjects."""
        tiers = {}
        for name, tier in self.items():
            own = np.flatnonzero(tier.subject == subject)
            within = None if tier.within is None else tier.within[own]
            tiers[name] = replace(tier, subject=tier.subject[own], within=within)
        return replace(self, tiers=tiers)


@dataclass(frozen=True)
class TierMaker:
    """Lays each parameter's effects out over a study's episodes or observations."""

    trials: Trials
    effects: dict[str, str]
    centre_first: bool

    def for_learner(self, parameter: Settled) -> Tier:
        trials = self.trials
        design, within = self._design(parameter, trials.table, trials.subject), None
        if design is not None and design.within_terms:
            within = design.within[trials.position == 0]
            if (changes := design.within != within[trials.episode]).any():
                row, term = np.argwhere(changes)[0]
                raise InputError(
                    f"{parameter.name} belongs to the learner, so it can change only at a reset, "
                    f"but {design.within_terms[term]!r} changes at {place(trials, row)}. Name a "
                    "`reset` column in read_trials, or put the effect on a parameter of the "
                    "response."
                )
        return Tier(parameter, len(trials.subjects), episode_subjects(trials), design, within)

    def for_response(self, parameter: Settled, made: Observations, keep: np.ndarray) -> Tier:
        design = within = None
        if parameter.name in self.effects:
            frame = self.trials.table.iloc[made.row]
            if self.trials.states and "stage" not in frame:
                frame = frame.assign(stage=made.stage.astype(str))
            design = self._design(parameter, frame, made.subject)
            within = design.within[keep] if design and design.within_terms else None
        return Tier(parameter, len(self.trials.subjects), made.subject[keep], design, within)

    def _design(
        self, parameter: Settled, frame: pd.DataFrame, subject: np.ndarray
    ) -> Design | None:
        if parameter.name not in self.effects:
            return None
        if not parameter.sampled:
            raise InputError(
                f"{parameter.name} is fixed, so it can have no effects. Free it, for example with "
                f"priors={{{parameter.name!r}: 'hierarchical'}}."
            )
        terms, n = self.effects[parameter.name], len(self.trials.subjects)
        return Design.of(parameter.name, terms, frame, subject, n, self.centre_first)
