"""The agents of each draw play a model's task again, and learn from their own choices."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import xarray as xr

from hafvf_pymc._util.chunks import chunks
from hafvf_pymc.core.trials import Trials
from hafvf_pymc.errors import InputError
from hafvf_pymc.learners.base import Feedback
from hafvf_pymc.learners.two_stage import TwoStage
from hafvf_pymc.model.history import step_rows
from hafvf_pymc.model.observations import situation_data
from hafvf_pymc.model.spec import ModelSpec
from hafvf_pymc.responses.base import Response, pick
from hafvf_pymc.simulation.feedback import checked_payoffs, paying_choice, shown
from hafvf_pymc.simulation.stepper import stepper

_ROW_BYTES, _AGENT_BYTES = 120, 12_000  # allowed in each draw, for a trial and for a track


@dataclass(frozen=True)
class Played:
    """What the agents did.

    `responses` is (sample, observation[, field]), aligned with the model's observations.
    """

    responses: np.ndarray
    _model: ModelSpec  # with every response scored
    _every_response: np.ndarray
    _states: np.ndarray | None
    _payoffs: np.ndarray

    def trials(self, index: int) -> Trials:
        """The study that one draw's agents made. Its `table` is still that of the template."""
        template, made = self._model.trials, self._model.observations
        parts = _parts(self._model.response, self._every_response[index])
        changes: dict[str, Any] = {"rt": None, "report": None, "payoffs": self._payoffs[index]}
        for name in parts.keys() - {"choice"}:
            changes[name] = np.full(len(template), np.nan)
            changes[name][made.row] = parts[name]
        for stage, name in enumerate(("choice", "second_choice"), start=1):
            if "choice" in parts and getattr(template, name) is not None:
                changes[name], here = getattr(template, name).copy(), made.stage == stage
                changes[name][made.row[here]] = parts["choice"][here]
        if self._states is not None:
            changes["state"] = self._states[index].astype(int)
        played = replace(template, **changes)
        seen = shown(template, np.arange(len(template)), paying_choice(played))
        return replace(played, outcomes=np.where(seen, self._payoffs[index], np.nan))


def play(
    model: ModelSpec,
    samples: xr.Dataset,
    rng: np.random.Generator,
    payoffs: np.ndarray | None = None,
) -> Played:
    """Play the model's trials under each draw along the dim `sample`.

    Offers, cues, features, resets and the pattern of feedback stay as they were. So does a trial
    that the model does not score: a missed one, unless there is a deadline, or a choice that lacks
    its response time.

    `payoffs` is what each option pays, (row, option) or (sample, row, option). By default, they
    are the trials' own.
    """
    trials, total = model.trials, samples.sizes["sample"]
    payoffs = checked_payoffs(trials, payoffs, total)
    whole = model if model.scored is None else model.with_trials(trials, scored=None)
    made = whole.observations
    responses = np.empty((total, *made.value.shape), made.value.dtype)
    states = None if trials.state is None else np.tile(trials.state.astype(np.int16), (total, 1))
    each = max(_ROW_BYTES * len(trials), _AGENT_BYTES * (trials.track.max() + 1))
    for part in chunks(total, each):
        values = whole.hierarchy.entries(samples.isel(sample=part))
        reached = None if states is None else states[part]
        _Agents(whole, values, rng, responses[part], reached).run(payoffs[part])
    scored = slice(None) if whole is model else np.isin(made.row, model.observations.row)
    return Played(responses[:, scored], whole, responses, states, payoffs)


def _parts(response: Response, values: np.ndarray) -> dict[str, np.ndarray]:
    """Responses by the role of their fields in a table."""
    parts = response.recorded(values)
    if foreign := parts.keys() - {"choice", "rt", "report"}:
        raise InputError(
            f"{type(response).__name__} gives {foreign.pop()!r}, which trials cannot hold. Call "
            "its `variable`, or each of its `fields`, 'choice', 'rt' or 'report'."
        )
    return parts


class _Agents:
    """One agent per draw and track. They write into `responses` and `states`."""

    def __init__(
        self,
        model: ModelSpec,
        values: dict[str, np.ndarray],
        rng: np.random.Generator,
        responses: np.ndarray,
        states: np.ndarray | None,
    ) -> None:
        self.model, self.trials, self.rng = model, model.trials, rng
        self.responses, self.states = responses, states
        self.stepper = stepper(model.agent)
        self.values = {each.name: values[each.name] for each in model.response.parameters()}
        self.learned = {each.name: values[each.name] for each in model.agent.learner_parameters}
        self.constants = {k: np.tile(each, len(responses)) for k, each in model.constants.items()}
        self.shape = (len(responses), self.trials.track.max() + 1)
        self.p = self._prepared(self.trials.track_starts)
        self.state = self.stepper.start(self.p)
        self.options = np.arange(len(self.trials.options))
        self.last_choice, self.last_report = np.full(self.shape, -1), np.full(self.shape, np.nan)
        made = model.observations
        self.observation = np.full((2, len(self.trials)), -1)  # by stage and row
        self.observation[made.stage - 1, made.row] = np.arange(len(made))

    def run(self, payoffs: np.ndarray) -> None:
        for step, latest in enumerate(step_rows(self.trials)):
            rows = latest[self.trials.step[latest] == step]
            if step and not self.model.agent.steady:
                self.p = self._prepared(latest)
            if self.model.response.after_outcome:
                unchosen = np.tile(self.trials.choice[rows], (self.shape[0], 1))
                self._learn(rows, [unchosen], payoffs[:, rows])
                self._act(rows)
            else:
                self._learn(rows, self._act(rows), payoffs[:, rows])

    def _prepared(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        """The learner's `p` at one row of each track."""
        agent = self.model.agent
        p = {k: (v[:, rows] if agent.varying else v).ravel() for k, v in self.learned.items()}
        for name in agent.learner.features_used:
            p[name] = np.tile(np.nan_to_num(self.trials.features[name][rows]).T, self.shape[0])
        return self.stepper.prepare(p | self.constants)

    def _act(self, rows: np.ndarray) -> list[np.ndarray]:
        """The choices of each stage, (draw, row)."""
        trials, tracks = self.trials, self.trials.track[rows]
        beliefs = {
            name: value.T.reshape(*self.shape, -1)
            for name, value in self.stepper.read(self.state, self.p).items()
        }
        last = self.last_choice[:, tracks]
        offered = np.broadcast_to(trials.offered[rows], (*last.shape, len(self.options)))
        first = self._respond(0, rows, beliefs, offered, last, trials.choice)
        self.last_choice[:, tracks] = np.where(first >= 0, first, last)
        if self.states is None or trials.second_choice is None:
            return [first]
        chances, state = self._transitions[trials.subject[rows], first], self.states[:, rows]
        state = np.where((first >= 0) & (state >= 0), pick(self.rng, chances), state)
        self.states[:, rows] = state
        offered, none = state[..., None] == trials.option_state, np.full_like(last, -1)
        return [first, self._respond(1, rows, beliefs, offered, none, trials.second_choice)]

    @cached_property
    def _transitions(self) -> np.ndarray:
        assert isinstance(self.model.learner, TwoStage)
        return self.model.learner.tables(self.trials)

    def _respond(
        self,
        stage: int,
        rows: np.ndarray,
        beliefs: dict[str, np.ndarray],
        offered: np.ndarray,
        last: np.ndarray,
        template: np.ndarray,
    ) -> np.ndarray:
        choice = np.tile(template[rows], (self.shape[0], 1))
        active = self.observation[stage, rows] >= 0
        if not active.any():
            return choice
        index, tracks = self.observation[stage, rows[active]], self.trials.track[rows[active]]
        flat = (-1, len(self.options))
        known = replace(
            self.model.observations.where(np.tile(index, self.shape[0])),
            offered=offered[:, active].reshape(flat),
            previous_choice=last[:, active].reshape(-1, 1) == self.options,
            previous_report=self.last_report[:, tracks].ravel(),
        )
        law = self.stepper.law(
            {name: value[:, tracks].reshape(flat) for name, value in beliefs.items()},
            situation_data(known, self.model.units),
            {name: value[:, index].ravel() for name, value in self.values.items()},
        )
        drawn = self.model.response.draw(self.rng, *law.values())
        drawn = drawn.reshape(self.shape[0], len(index), *drawn.shape[1:])
        self.responses[:, index] = drawn
        parts = _parts(self.model.response, drawn)
        if "choice" in parts:
            choice[:, active] = parts["choice"]
        if "report" in parts:
            self.last_report[:, tracks] = parts["report"]
        return choice

    def _learn(self, rows: np.ndarray, choices: list[np.ndarray], payoffs: np.ndarray) -> None:
        tracks, shape = self.trials.track[rows], (*self.shape, len(self.options))
        seen = shown(self.trials, np.tile(rows, self.shape[0]), choices[-1].ravel())
        outcomes, chosen = np.full(shape, np.nan), np.zeros(shape)
        standard = self.model.units.to_standard(payoffs, "outcome")
        outcomes[:, tracks] = np.where(seen.reshape(payoffs.shape), standard, np.nan)
        chosen[:, tracks] = sum(choice[..., None] == self.options for choice in choices)
        packed = Feedback.pack(*(each.reshape(-1, shape[-1]).T for each in (outcomes, chosen)))
        self.state = self.stepper.learn(self.state, {"feedback": packed}, self.p)
