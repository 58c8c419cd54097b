"""Two-stage tasks: any learner at each stage, with a model-based part at the first."""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import reduce
from typing import Any

import numpy as np
import pytensor.tensor as pt

from hafvf_pymc._util.labels import joined
from hafvf_pymc.core.parameters import Parameter
from hafvf_pymc.core.trials import Trials
from hafvf_pymc.core.units import Unit
from hafvf_pymc.errors import InputError
from hafvf_pymc.learners import transitions
from hafvf_pymc.learners.base import (
    BELIEFS,
    Feedback,
    Learner,
    Replay,
    Tensor,
    Tensors,
    Transition,
    Verdict,
)
from hafvf_pymc.learners.hafvf.learner import HAFVF

MODEL_BASED = Parameter(
    "model_based", 0.4, bounds=(0.0, 1.0), description="weight of model-based values at stage one"
)
DISCOUNT = Parameter(
    "discount",
    0.8,
    bounds=(0.0, 1.0),
    pooling="fixed",
    fixed_at=1.0,
    description="share of the second stage's value that the first learns from",
)
_OWN = (MODEL_BASED.name, DISCOUNT.name)
_CHANCE = "transition_chance"

type Table = tuple[tuple[float, ...], ...]


@dataclass(frozen=True)
class TwoStage(Learner):
    """One copy of `learner` for each stage, with the same parameters.

    The second learns from outcomes. The first-stage choice then learns from the updated
    prediction of the second-stage option that was taken. `Model` wraps a learner in this class
    by itself when the trials have two stages.

    Parameters
    ----------
    transitions : array-like, optional
        For each first-stage option, the probability of each state. By default, the frequencies in
        the whole table, once counterbalanced labels have been aligned.
    subject_transitions : dict
        Such a table by subject's label, for those who had another. By default they are found from
        the data, unless `transitions` is given.
    option_state : tuple of int
        Each option's state, or −1 at the first stage. Taken from the trials.

    Examples
    --------
    >>> learner = hv.TwoStage(hv.RescorlaWagner(), transitions=[[0.7, 0.3], [0.3, 0.7]])
    >>> "model_based" in hv.Model(hv.read_trials("data/two_stage.csv"), learner).prior_table().index
    True
    """

    learner: Learner = field(default_factory=HAFVF)
    _: KW_ONLY
    transitions: Table | None = None
    subject_transitions: tuple[tuple[str, Table], ...] = field(default=(), repr=False)
    option_state: tuple[int, ...] = ()

    def __post_init__(self) -> None:
        if isinstance(self.learner, str | Mapping):
            object.__setattr__(self, "learner", Learner.from_dict(self.learner))
        if not isinstance(self.learner, Learner):
            raise InputError(
                f"{self.learner!r} is not a learner. Give one such as hv.HAFVF(), with the "
                "parentheses."
            )

    def bind(self, trials: Trials) -> "TwoStage":
        if trials.option_state is None or trials.state is None:
            raise InputError(
                "TwoStage needs trials with two stages. Name the `state` and `second_choice` "
                "columns in read_trials."
            )
        try:
            given = dict(self.subject_transitions)
        except (TypeError, ValueError):
            raise InputError("Give subject_transitions as a dict of tables by subject.") from None
        own = {str(label): _checked(table, trials) for label, table in given.items()}
        if self.transitions is None:
            rest = [i for i, label in enumerate(trials.subjects) if label not in own]
            common, tables = transitions.estimate(transitions.count(trials)[rest])
            for index, table in zip(rest, tables, strict=True):
                if not np.array_equal(table, common):
                    own[trials.subjects[index]] = _checked(table, trials)
        return replace(
            self,
            learner=self.learner.bind(trials),
            transitions=_checked(common if self.transitions is None else self.transitions, trials),
            subject_transitions=tuple(own.items()),
            option_state=tuple(trials.option_state.tolist()),
        )

    def tables(self, trials: Trials) -> np.ndarray:
        """The transitions of each subject: (subject, first-stage option, state)."""
        own = dict(self.subject_transitions)
        return np.array([own.get(label, self.transitions) for label in trials.subjects])

    def constants(self, trials: Trials) -> dict[str, np.ndarray]:
        constants = self.learner.constants(trials)
        if not self.subject_transitions:
            return constants
        tables = self.tables(trials)[trials.subject[trials.position == 0]]
        cells = np.ndindex(tables.shape[1:])
        return constants | {f"{_CHANCE}_{i}_{j}": tables[:, i, j].copy() for i, j in cells}

    def doubts(self, trials: Trials) -> Iterator[str]:
        yield from self.learner.doubts(trials)
        if (odd := transitions.contradicted(transitions.count(trials), self.tables(trials))).any():
            yield (
                f"The transitions of subject {joined(np.array(trials.subjects)[odd])} do not match "
                "the model's, so their model-based values are wrong. Leave `transitions` out to "
                "have counterbalanced labels found, or give TwoStage(subject_transitions=...)."
            )

    def parameters(self, reads: Collection[str]) -> list[Parameter]:
        inner = self.learner.parameters(reads)
        # The first stage reads the second's variance, which narrows what can be fixed.
        domains = {each.name: each.domain for each in self.learner.parameters(BELIEFS)}
        return [
            *(replace(each, domain=domains[each.name]) for each in inner),
            MODEL_BASED,
            DISCOUNT,
        ]

    def expand_priors(self, priors: Mapping[str, Any]) -> dict[str, Any]:
        return self.learner.expand_priors(priors)

    def check_fittable(self) -> None:
        self.learner.check_fittable()

    def diagnose(self, replay: Callable[[Learner], Replay]) -> Verdict:
        return self.learner.diagnose(lambda inner: replay(replace(self, learner=inner)))

    @property
    def stage_learner(self) -> Learner:
        return self.learner

    def units(self) -> Mapping[str, Unit]:
        return self.learner.units()

    @property
    def features_used(self) -> tuple[str, ...]:
        return self.learner.features_used

    @property
    def start_only(self) -> tuple[str, ...]:
        return self.learner.start_only

    def retune(self, state: Tensors, p: Tensors) -> Tensors:
        return _join(*map(self.learner.retune, _split(state), self._by_stage(p)))

    def prepare(self, p: Tensors) -> Tensors:
        own = {name: p[name] for name in p if name in _OWN or name.startswith(_CHANCE)}
        return self.learner.prepare(p) | own

    def initial_state(self, p: Tensors, n_options: int) -> Tensors:
        sizes = (self._n_first, n_options - self._n_first)
        return _join(*map(self.learner.initial_state, self._by_stage(p), sizes))

    def step(self, state: Tensors, feedback: Feedback, p: Tensors) -> Tensors:
        (first, second), (first_p, second_p) = _split(state), self._by_stage(p)
        second = self.learner.step(second, self._second_feedback(feedback), second_p)
        passed_back = self._first_feedback(feedback, second, second_p)
        return _join(self.learner.step(first, passed_back, first_p), second)

    def beliefs(self, state: Tensors, p: Tensors) -> Tensors:
        first, second = map(self.learner.beliefs, _split(state), self._by_stage(p))
        assert self.transitions is not None
        states = np.array(self.option_state[self._n_first :])
        planned = 0.0
        for index, chances in enumerate(np.transpose(self.transitions)):
            values = [second["mean"][..., k, None, :] for k in np.flatnonzero(states == index)]
            if values:
                column = chances[:, None]
                if self.subject_transitions:
                    column = pt.stack([p[f"{_CHANCE}_{i}_{index}"] for i in range(len(chances))])
                planned += column * reduce(pt.maximum, values)
        weight = p["model_based"]
        first["mean"] = (1 - weight) * first["mean"] + weight * p["discount"] * planned
        return _side_by_side(first, second)

    def describe(self, transition: Transition, p: Tensors) -> Tensors:
        before, after = _split(transition.before), _split(transition.after)
        feedback = (
            self._first_feedback(transition.feedback, after[1], self._by_stage(p)[1]),
            self._second_feedback(transition.feedback),
        )
        stages = map(Transition, before, feedback, after)
        return _side_by_side(*map(self.learner.describe, stages, self._by_stage(p)))

    def _by_stage(self, p: Tensors) -> list[Tensors]:
        """`p` with the features of each stage's own options."""
        stages = (slice(self._n_first), slice(self._n_first, None))
        return [p | {name: p[name][own] for name in self.features_used} for own in stages]

    @property
    def _n_first(self) -> int:
        return self.option_state.count(-1)

    def _second_feedback(self, feedback: Feedback) -> Feedback:
        return Feedback(feedback.packed[..., self._n_first :, :])

    def _first_feedback(self, feedback: Feedback, second: Tensors, p: Tensors) -> Feedback:
        shown = self._second_feedback(feedback)
        taken = shown.chosen * shown.seen
        read = self.learner.beliefs_of_seen(second, p)
        variance = sum(read.get(name, 0.0) for name in ("mean_variance", "noise_variance"))

        def of_taken(values: Tensor) -> Tensor:
            return (taken * values).sum(axis=-2, keepdims=True)

        return Feedback.of(
            outcome=p["discount"] * of_taken(read["mean"]),
            variance=p["discount"] ** 2 * of_taken(variance),
            seen=feedback.chosen[..., : self._n_first, :] * of_taken(1.0),
        )


def _checked(given: Any, trials: Trials) -> Table:
    assert trials.option_state is not None
    shape = (int((trials.option_state < 0).sum()), len(trials.states))
    try:
        table = np.asarray(given, dtype=float)
    except (TypeError, ValueError):
        table = np.empty(0)
    if table.shape != shape or (table < 0).any() or not np.allclose(table.sum(axis=1), 1):
        raise InputError(
            f"transitions needs a row for each of the {shape[0]} first-stage options, with "
            f"probabilities of the states {', '.join(trials.states)} that sum to 1."
        )
    return tuple(map(tuple, table.tolist()))


def _join(first: Tensors, second: Tensors) -> Tensors:
    return {f"1{k}": v for k, v in first.items()} | {f"2{k}": v for k, v in second.items()}


def _split(state: Tensors) -> list[Tensors]:
    return [{k[1:]: v for k, v in state.items() if k[0] == stage} for stage in "12"]


def _side_by_side(first: Tensors, second: Tensors) -> Tensors:
    return {name: pt.concatenate([first[name], second[name]], axis=-2) for name in first}
