"""What speed.py times. A contender is a function that returns the CPU seconds of one evaluation."""

import subprocess
import tempfile
import time
import tracemalloc
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pytensor
import pytensor.tensor as pt

import hafvf_pymc as hv
from hafvf_pymc.inference.density import Density
from hafvf_pymc.inference.frame import Frame
from hafvf_pymc.inference.guided.columns import Columns
from hafvf_pymc.inference.guided.likelihood import Likelihood
from hafvf_pymc.model.replay import as_samples, log_likelihood

type Contender = Callable[[], float]


def _timed(evaluate: Callable[[], tuple]) -> Contender:
    if not all(np.isfinite(part).all() for part in evaluate()):
        raise SystemExit("A contender gave a value or a gradient that is not finite.")

    def seconds() -> float:
        start = time.thread_time()
        evaluate()
        return time.thread_time() - start

    return seconds


def _start(density: Density) -> np.ndarray:
    return Frame.first_guess(density).place(
        np.random.default_rng(0).uniform(-0.5, 0.5, density.size)
    )


def whole_model(model: hv.Model) -> Contender:
    """The PyMC model's log-density and gradient: hierarchy, learner and response."""
    density = Density(model)
    point = _start(density)
    return _timed(lambda: density(point))


def likelihood_alone(model: hv.Model, draft: bool = False) -> Contender:
    """Each subject's log-likelihood, as the default sampler computes it."""
    columns = Columns(model)
    likelihood, group = Likelihood(model, columns), columns.group
    values = group.means(group.centre)
    values += np.random.default_rng(0).uniform(-0.5, 0.5, values.shape)
    return _timed(lambda: ((likelihood.draft if draft else likelihood)(values),))


def peak_bytes(model: hv.Model) -> int:
    """The model's data and the peak of one evaluation. Numba allocates through Python."""
    density = Density(model)
    point = _start(density)
    tracemalloc.start()
    density(point)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak + sum(array.nbytes for array in density.data.values())


def plain_delta_rule(trials: hv.Trials) -> Contender:
    """Rescorla–Wagner with a softmax as a bare scan, with no hierarchy, stickiness or lapse."""
    shape = (len(trials.subjects), -1, len(trials.options))
    outcomes = trials.outcomes.reshape(shape).transpose(1, 2, 0)
    arrays = [np.nan_to_num(outcomes), 1.0 - np.isnan(outcomes), np.full((2, shape[0]), 0.4)]
    arrays = [np.ascontiguousarray(array) for array in arrays]
    outcome, chosen, p = (pt.tensor(shape=array.shape) for array in arrays)
    values = pytensor.scan(
        lambda x, picked, value, rate: value + rate * picked * (x - value),
        sequences=[outcome[:-1], chosen[:-1]],
        outputs_info=pt.zeros(outcomes.shape[1:]),
        non_sequences=p[0],
        return_updates=False,
    )
    logp = (chosen[1:] * pt.special.log_softmax(p[1] * values, axis=1)).sum()
    function = pytensor.function([outcome, chosen, p], [logp, pt.grad(logp, p)], mode="NUMBA")
    return _timed(lambda: function.vm.jit_fn(*arrays))


def in_jax(which: str, model: hv.Model, python: str, stack: ExitStack) -> Contender:
    """A rival in a process of its own, on the reports of `model`. `stack` ends the process."""
    density, trials = Density(model), model.trials
    sample, subjects = (
        as_samples(density.posterior(_start(density)[None, None])),
        len(trials.subjects),
    )
    path = Path(stack.enter_context(tempfile.TemporaryDirectory())) / "study.npz"
    np.savez(
        path,
        outcomes=trials.outcomes.reshape(subjects, -1),
        reports=trials.report.reshape(subjects, -1),
        limits=model.response.limits,
        **{
            name: v.reshape(subjects, -1)[:, 0]
            for name, v in model.hierarchy.entries(sample).items()
        },
    )
    command = [python, Path(__file__).with_name("speed_rivals.py"), which, path]
    worker = stack.enter_context(
        subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    )

    def answer() -> float:
        if not (line := worker.stdout.readline()):
            raise SystemExit(f"The {which} contender stopped. Does {python} have pyhgf?")
        return float(line)

    theirs, ours = answer(), log_likelihood(model, sample).sum()
    if which == "jax":
        print(f"Log-likelihood: {ours:.8f} here, {theirs:.8f} in plain JAX.\n")
        if not np.isclose(theirs, ours, rtol=1e-8):
            raise SystemExit("The two filters disagree, so their times cannot be compared.")

    def seconds() -> float:
        print(file=worker.stdin, flush=True)
        return answer()

    return seconds
