"""A learner joined to a response: the symbolic path from parameters to behaviour."""

from dataclasses import dataclass

import pytensor.tensor as pt

from hafvf_pymc.core.parameters import Parameter
from hafvf_pymc.core.trials import Trials
from hafvf_pymc.core.units import Units
from hafvf_pymc.errors import InputError
from hafvf_pymc.learners.base import BELIEFS, Learner, Tensor, Tensors
from hafvf_pymc.learners.scan import scan_states
from hafvf_pymc.learners.two_stage import TwoStage
from hafvf_pymc.responses.base import Response, Situation


@dataclass(frozen=True)
class Agent:
    learner: Learner
    response: Response
    n_options: int
    constants: tuple[str, ...] = ()  # the names of the learner's

    @classmethod
    def for_trials(cls, trials: Trials, learner: Learner, response: Response) -> "Agent":
        """Bind both parts to the task, and refuse a pair that cannot work together."""
        for part, kind, example in [(learner, Learner, "HAFVF"), (response, Response, "Softmax")]:
            if not isinstance(part, kind):
                raise InputError(
                    f"{part!r} is not a {kind.__name__.lower()}. Give one such as hv.{example}(), "
                    "with the parentheses."
                )
        if trials.states and not isinstance(learner, TwoStage):
            learner = TwoStage(learner)
        learner = learner.bind(trials)
        constants = tuple(learner.constants(trials))
        agent = cls(learner, response.bind(trials), len(trials.options), constants)
        agent._check_parts()
        return agent

    @property
    def learner_parameters(self) -> list[Parameter]:
        return self.learner.parameters(self.response.reads)

    @property
    def parameters(self) -> list[Parameter]:
        return [*self.learner_parameters, *self.response.parameters()]

    @property
    def learner_inputs(self) -> list[str]:
        return [*(each.name for each in self.learner_parameters), *self.constants]

    def prepare(self, p: Tensors) -> Tensors:
        """What the learner's methods take, from all parameters and its constants."""
        return self.learner.prepare({name: p[name] for name in self.learner_inputs})

    def law(self, data: Tensors, p: Tensors) -> tuple[Tensor, ...]:
        """The distribution of each observation, given the real history.

        `data` is from `likelihood_data`, with any constants of the learner. Those and the learner's
        parameters are vectors over episodes, and the response's over observations.
        """
        prepared = self.prepare(p | {name: data[name] for name in self.constants})
        states = scan_states(self.learner, data["feedback"], prepared, self.n_options)
        beliefs = self.learner.beliefs(states, prepared)
        index = self._by_option(data["belief_index"])
        return self.respond({k: beliefs[k].ravel()[index] for k in self.response.reads}, data, p)

    def respond(self, beliefs: Tensors, data: Tensors, p: Tensors) -> tuple[Tensor, ...]:
        """The response's law, given beliefs shaped (observation, option)."""
        situation = Situation(
            beliefs=beliefs,
            offered=self._by_option(data["offered"]),
            previous_choice=self._by_option(data["previous_choice"]),
            previous_report=data["previous_report"],
            has_reported=data["has_reported"],
            units=Units(data["outcome_scale"][0], data["outcome_scale"][1]),
        )
        return self.response.law(situation, p)

    def _by_option(self, tensor: Tensor) -> Tensor:
        return pt.specify_shape(tensor, (None, self.n_options))

    def _check_parts(self) -> None:
        names = [*(each.name for each in self.parameters), *self.constants]
        if twice := {name for name in names if names.count(name) > 1}:
            raise InputError(f"Two parameters are both named {twice.pop()!r}. Rename one.")
        p = self.prepare({name: pt.dvector(name) for name in names})
        supplied = self.learner.beliefs(self.learner.initial_state(p, self.n_options), p)
        if missing := [BELIEFS[name] for name in self.response.reads if name not in supplied]:
            learner = self.learner.stage_learner
            raise InputError(
                f"{self.response} needs {' and '.join(missing)}, which {type(learner).__name__} "
                "does not track. Use a response that reads means only, such as Softmax(), or a "
                "learner that tracks it, such as HAFVF()."
            )
