"""A learner's run through all tracks, and what can be read from it afterwards."""

from dataclasses import dataclass

import pytensor.tensor as pt

from hafvf_pymc.learners.base import Feedback, Learner, Tensor, Tensors, Transition
from hafvf_pymc.learners.scan import transitions


@dataclass(frozen=True)
class Course:
    """Each method gives tensors shaped (step, option, track).

    `p` is prepared, with an entry for each track, whose parameters never change.
    """

    learner: Learner
    states: Tensors  # the initial one, then that after each step
    feedback: Tensor
    p: Tensors

    def beliefs(self, after_outcome: bool) -> Tensors:
        """What each trial's parameters make of the state before its outcome, or after it."""
        kept = slice(1, None) if after_outcome else slice(-1)
        return {k: v[kept] for k, v in self.learner.beliefs(self.states, self.p).items()}

    def describe(self) -> Tensors:
        return self.learner.describe(transitions(self.states, self.feedback), self.p)


class VaryingCourse(Course):
    """`p` has an entry for each step of each track. So the steps join the batch."""

    def beliefs(self, after_outcome: bool) -> Tensors:
        return self._unfolded(self.learner.beliefs(self._states(after_outcome), self.p))

    def describe(self) -> Tensors:
        before, after = ({k: v[None] for k, v in self._states(i).items()} for i in (False, True))
        trial = Transition(before, Feedback(fold(self.feedback)[None]), after)
        return self._unfolded({k: v[0] for k, v in self.learner.describe(trial, self.p).items()})

    def _states(self, after_outcome: bool) -> Tensors:
        if after_outcome:
            return {name: fold(trace[1:]) for name, trace in self.states.items()}
        return self.learner.retune({k: fold(v[:-1]) for k, v in self.states.items()}, self.p)

    def _unfolded(self, tensors: Tensors) -> Tensors:
        return {name: unfold(each, self.feedback) for name, each in tensors.items()}


def fold(tensor: Tensor) -> Tensor:
    """(step, ..., track) → (..., step × track)."""
    shape = (*tuple(tensor.shape)[1:-1], tensor.shape[0] * tensor.shape[-1])
    folded = pt.moveaxis(tensor, 0, -2).reshape(shape)
    return pt.specify_shape(folded, (*tensor.type.shape[1:-1], None))


def unfold(tensor: Tensor, like: Tensor) -> Tensor:
    """The inverse of `fold`, with the steps and tracks of `like`."""
    split = tensor.reshape((*tuple(tensor.shape)[:-1], like.shape[0], like.shape[-1]))
    return pt.specify_shape(pt.moveaxis(split, -2, 0), (None, *tensor.type.shape[:-1], None))
