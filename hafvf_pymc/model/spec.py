"""`Model`: trials, a learner, a response and priors, ready to fit."""

import warnings
from collections.abc import Iterable, Mapping
from functools import cached_property
from html import escape
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd
import xarray as xr

from hafvf_pymc._util.arguments import unknown
from hafvf_pymc._util.threads import exclusive
from hafvf_pymc.core.places import place
from hafvf_pymc.core.trials import Trials
from hafvf_pymc.core.units import Units, doubts_about_outcomes
from hafvf_pymc.errors import DataWarning, InputError
from hafvf_pymc.learners.base import Learner
from hafvf_pymc.learners.hafvf.learner import HAFVF
from hafvf_pymc.model.agent import Agent
from hafvf_pymc.model.distributions import check_distribution
from hafvf_pymc.model.effects import Design, parse_effects
from hafvf_pymc.model.graph import build_pymc_model, draw_prior
from hafvf_pymc.model.observations import Observations, episode_subjects
from hafvf_pymc.model.prior_table import prior_table
from hafvf_pymc.model.priors import Settled, settle
from hafvf_pymc.model.tier import Tier
from hafvf_pymc.responses.base import Response
from hafvf_pymc.responses.softmax import Softmax

if TYPE_CHECKING:
    import pymc as pm

    from hafvf_pymc.api.fit import Fit


class Model:
    """A hierarchical model of how each subject learns and responds.

    Args:
        trials: from `read_trials`.
        learner: `HAFVF()` by default.
        response: `Softmax()` by default.
        priors: by parameter name: a number to fix it at, "hierarchical", "shared", "independent"
            or a `Prior`. Numbers are in the outcomes' own units.
        effects: formulas such as "kappa0 ~ diagnosis + age", on columns of the table.
        outcome_scale: the (centre, scale) that standardise outcomes, and so anchor the default
            priors. By default they come from the outcomes that were seen.
        scored: a true/false column. Rows where it is false are learned from, but left out of the
            likelihood.
    """

    def __init__(
        self,
        trials: Trials,
        learner: Learner | None = None,
        response: Response | None = None,
        *,
        priors: Mapping[str, Any] | None = None,
        effects: str | Iterable[str] | Mapping[str, str] | None = None,
        outcome_scale: tuple[float, float] | None = None,
        scored: str | None = None,
    ) -> None:
        if not isinstance(trials, Trials):
            raise InputError("A model takes Trials. Pass the table to hv.read_trials first.")
        if not isinstance(priors, Mapping | None):
            raise InputError(
                f"priors is a {type(priors).__name__}. Give a dict by parameter name, such as "
                "{'alpha0': 3, 'lapse': 'hierarchical'}."
            )
        learner, response = learner or HAFVF(), response or Softmax()
        self._assemble(trials, learner, response, priors, effects, outcome_scale, scored)
        rows = trials.table.index.to_numpy()
        doubts = [
            *doubts_about_outcomes(trials.outcomes, rows, scaled=outcome_scale is not None),
            *self.learner.doubts(trials),
            *response.doubts(trials),  # as given, before the data filled in its options
            *(each for t in self._tiers.values() if t.design for each in t.design.doubts),
        ]
        for doubt in dict.fromkeys(doubts):
            warnings.warn(doubt, DataWarning, stacklevel=2)

    @classmethod
    def _quietly(cls, trials: Trials, *parts: Any, **options: Any) -> "Model":
        """With no warnings, for trials that were simulated or have been warned of before."""
        model = cls.__new__(cls)
        model._assemble(trials, *parts, **options)
        return model

    @exclusive()
    def _assemble(
        self,
        trials: Trials,
        learner: Learner,
        response: Response,
        priors: Mapping[str, Any] | None,
        effects: str | Iterable[str] | Mapping[str, str] | None = None,
        outcome_scale: tuple[float, float] | None = None,
        scored: str | None = None,
        centre_first: bool = True,
    ) -> None:
        self.trials, self._centre_first = trials, centre_first
        self._agent = Agent.for_trials(trials, learner, response)
        self._units = _units(trials, outcome_scale)
        self._effects = parse_effects(effects)
        self._scored = scored
        chosen = self.learner.expand_priors(priors or {})
        settled = settle(self._agent.parameters, chosen, self._units, len(trials.subjects))
        for each in settled.values():
            if each.distribution:
                check_distribution(each, self._units)
        for name in self._effects:
            if name not in settled:
                raise unknown("parameter in a formula", name, settled)

        made = Observations.of(trials, self.response)
        keep = _scored_rows(trials, scored)[made.row]
        self._observations = made.where(keep)
        if not keep.any():
            raise InputError(
                f"There are no {self.response.kind} to explain: every trial is missed or left out. "
                "Check the columns named in read_trials."
            )
        learned = {each.name for each in self._agent.learner_parameters}
        self._tiers = {
            name: self._learner_tier(each)
            if name in learned
            else self._response_tier(each, made, keep)
            for name, each in settled.items()
        }

    @property
    def learner(self) -> Learner:
        return self._agent.learner

    @property
    def response(self) -> Response:
        return self._agent.response

    @cached_property
    def pymc(self) -> "pm.Model":
        """The ordinary PyMC model."""
        return build_pymc_model(self)

    def fit(
        self,
        *,
        draws: int | None = None,
        tune: int = 200,
        chains: int = 4,
        cores: int | None = None,
        random_seed: int | None = None,
        method: Literal["nuts", "map", "laplace"] = "nuts",
        sampler: Literal["nutpie", "pymc"] = "nutpie",
        target_accept: float = 0.85,
        progressbar: bool = True,
    ) -> "Fit":
        """Estimate the posterior, and warn if the result should not be trusted.

        Args:
            draws: kept from each chain. By default as many as R-hat and ESS call for, from 400 to
                2000; or 1000 with another sampler or method.
            tune: the tuning steps before them.
            cores: all by default. Those beyond the number of chains share out the subjects.
            random_seed: reproduces the fit. One is drawn and recorded if none is given.
            method: "map" and "laplace" give an approximate first look in seconds.
            sampler: whose NUTS to run.
            target_accept: higher gives smaller steps, and fewer divergences. If too many occur and
                `draws` is not given, the chains tune again at 0.95.

        Ctrl-C returns the draws made so far.
        """
        from hafvf_pymc.inference.run import Settings, run

        settings = Settings.checked(
            draws=draws,
            tune=tune,
            chains=chains,
            cores=cores,
            random_seed=random_seed,
            method=method,
            sampler=sampler,
            target_accept=target_accept,
            progressbar=progressbar,
        )
        return run(self, settings)

    def prior_predictive(
        self,
        kind: Literal["one_step", "generative"] = "one_step",
        *,
        draws: int = 400,
        task: Any = None,
        random_seed: int | None = None,
    ) -> xr.DataTree:
        """Draw parameters and behaviour from the priors, for `hv.plots` and ArviZ.

        The arguments are those of `Fit.posterior_predictive`.
        """
        from hafvf_pymc.checks.predictive import as_tree, prior_groups

        return as_tree(self, prior_groups(self, kind, draws, task, random_seed))

    def prior_table(self) -> pd.DataFrame:
        """Each parameter's pooling, link, bounds and prior, in the user's units.

        Below a parameter is a row for each of its effects, whose priors are on the link scale.
        """
        return prior_table(self._tiers.values(), self._effects, self._units)

    def __repr__(self) -> str:
        table = self.prior_table().drop(columns="meaning").to_string()
        return f"{self._headline()}\n{table}"

    def _repr_html_(self) -> str:
        return f"<p>{escape(self._headline())}</p>{self.prior_table().to_html()}"

    @cached_property
    def _coords(self) -> dict[str, Any]:
        coords: dict[str, Any] = {"subject": self.trials.subjects, "option": self.trials.options}
        coords["obs"] = np.arange(len(self._observations))
        if self.response.fields:
            coords["field"] = self.response.fields
        for tier in self._tiers.values():
            coords |= tier.coords()
        return coords

    def _check_fittable(self) -> None:
        self.learner.check_fittable()
        if not any(tier.parameter.sampled for tier in self._tiers.values()):
            raise InputError("Every parameter is fixed, so there is nothing to fit. Free one.")

    def _prior_samples(self, count: int, random_seed: Any = None) -> xr.Dataset:
        """Draws of the parameters from their priors, along the dim `sample`."""
        return draw_prior(self, count, random_seed)

    @property
    def _constants(self) -> dict[str, np.ndarray]:
        return self.learner.constants(self.trials)

    @property
    def _uncentred(self) -> list[str]:
        """The parameters whose interactions are coded as version 0.1.0 did."""
        return [name for name, t in self._tiers.items() if t.design and t.design.uncentred]

    def _headline(self) -> str:
        old = ", with the uncentred interactions of version 0.1.0" if self._uncentred else ""
        return (
            f"{self.learner} with {self.response}, for {len(self._observations):,} "
            f"{self.response.kind} of {len(self.trials.subjects)} subjects{old}"
        )

    def _specification(self) -> dict[str, Any]:
        """Plain data that, with the trials, make this model again."""
        return {
            "learner": self.learner.to_dict(),
            "response": self.response.to_dict(),
            "priors": {name: t.parameter.as_prior(self._units) for name, t in self._tiers.items()},
            "effects": self._effects,
            "outcome_scale": [self._units.centre, self._units.scale],
            "scored": self._scored,
            "centre_first": self._centre_first,
        }

    @classmethod
    def _from_specification(cls, trials: Trials, specification: Mapping[str, Any]) -> "Model":
        options = {"centre_first": False, **specification}  # version 0.1.0 did not record it
        learner = Learner.from_dict(options.pop("learner"))
        return cls._quietly(trials, learner, Response.from_dict(options.pop("response")), **options)

    def _with(self, trials: Trials, **changes: Any) -> "Model":
        """The same model and the same priors for other trials."""
        parts: dict[str, Any] = {"learner": self.learner, "response": self.response}
        return Model._quietly(trials, **(self._specification() | parts | changes))

    def _values(self, draws: xr.Dataset) -> dict[str, np.ndarray]:
        """Standardised: the learner's parameters (sample, episode), the others (sample, obs)."""
        return {name: tier.values(draws, self._units) for name, tier in self._tiers.items()}

    def _new_subjects(self, draws: xr.Dataset, rng: np.random.Generator) -> xr.Dataset:
        """The draws with every subject replaced by a new one from the same group."""
        for tier in self._tiers.values():
            draws = draws.assign(tier.new_subjects(draws, self._units, rng))
        return draws

    def _design(
        self, parameter: Settled, frame: pd.DataFrame, subject: np.ndarray
    ) -> Design | None:
        if parameter.name not in self._effects:
            return None
        if not parameter.sampled:
            raise InputError(
                f"{parameter.name} is fixed, so it can have no effects. Free it, for example with "
                f"priors={{{parameter.name!r}: 'hierarchical'}}."
            )
        terms, n = self._effects[parameter.name], len(self.trials.subjects)
        return Design.of(parameter.name, terms, frame, subject, n, self._centre_first)

    def _learner_tier(self, parameter: Settled) -> Tier:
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

    def _response_tier(self, parameter: Settled, made: Observations, keep: np.ndarray) -> Tier:
        design = within = None
        if parameter.name in self._effects:
            frame = self.trials.table.iloc[made.row]
            if self.trials.states and "stage" not in frame:
                frame = frame.assign(stage=made.stage.astype(str))
            design = self._design(parameter, frame, made.subject)
            within = design.within[keep] if design and design.within_terms else None
        return Tier(parameter, len(self.trials.subjects), made.subject[keep], design, within)


def _units(trials: Trials, outcome_scale: Any) -> Units:
    if outcome_scale is None:
        return Units.of(trials.outcomes)
    try:
        centre, scale = map(float, outcome_scale)
    except (TypeError, ValueError):
        centre = scale = np.nan
    if not (np.isfinite(centre) and 0 < scale < np.inf):
        raise InputError(f"outcome_scale is {outcome_scale!r}. Give (centre, positive scale).")
    return Units.of(trials.outcomes, (centre, scale))


def _scored_rows(trials: Trials, column: str | None) -> np.ndarray:
    if column is None:
        return np.ones(len(trials), bool)
    if not isinstance(column, str):
        raise InputError(
            f"scored is a {type(column).__name__}. Add it to the table as a true/false column "
            "before read_trials, and give that column's name."
        )
    if column not in trials.table:
        raise unknown("column for `scored`", column, trials.table.columns)
    text = trials.table[column].astype(str).str.lower().str.removesuffix(".0")
    if not (valid := text.isin(["true", "false", "1", "0"])).all():
        raise InputError(
            f"Column {column!r} is {text[~valid].iloc[0]!r} in data row {valid.idxmin() + 1}. For "
            "`scored` it must be true or false, or 1 or 0, in every row."
        )
    return text.isin(["true", "1"]).to_numpy()
