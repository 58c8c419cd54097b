"""The log-density of the PyMC model and its gradient, as a compiled function of one flat vector.

The data are arguments, so one compiled function serves every study of the same form, and it
releases the GIL, so threads can run chains or shares of the subjects side by side.
"""

import math
from collections import OrderedDict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np
import pytensor
import pytensor.tensor as pt
import xarray as xr
from pytensor.compile.sharedvalue import SharedVariable
from pytensor.graph import ancestors, graph_replace, rewrite_graph, vectorize_graph

from hafvf_pymc._util.eager import EAGER, Arrays
from hafvf_pymc._util.threads import available_cores
from hafvf_pymc.core.fingerprint import fingerprint
from hafvf_pymc.inference.batches import batches
from hafvf_pymc.inference.compiler import compiling, jit, static_shape
from hafvf_pymc.model.graph import as_posterior, build_pymc_model, model_data
from hafvf_pymc.model.spec import ModelSpec

_KEPT = 16  # compiled models in memory
_compiled: OrderedDict[Any, "_Compiled"] = OrderedDict()


@dataclass(frozen=True)
class _Compiled:
    data_names: list[str]
    logp_and_gradient: Any
    expand: Any
    expanded_dims: dict[str, tuple[str, ...]]
    slices: dict[str, slice]  # of each free variable in the flat vector
    subject: np.ndarray  # the subject that each coordinate belongs to, or −1
    centre: np.ndarray  # a typical point of the prior, but for the subjects' coordinates


class Density:
    def __init__(self, model: ModelSpec, threads: int = 1) -> None:
        self.model = model
        self.data = model_data(model)
        self.compiled = _compile_once(model, self.data)
        n_subjects = len(model.trials.subjects)
        shares = np.array_split(np.arange(n_subjects), min(threads, n_subjects))
        parts = [tracks for share in shares for tracks in batches(model.trials, share)]
        self._shares = [model_data(model, tracks) for tracks in parts if len(parts) > 1]
        self._prior = model_data(model, np.arange(0)) if self._shares else {}
        # Threads start when they are needed, so each chain can have as many as there are shares.
        self._pool = ThreadPoolExecutor(max(available_cores(), threads))
        self._map = self._pool.map if threads > 1 else map

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._pool.shutdown()

    @property
    def size(self) -> int:
        return len(self.compiled.centre)

    def __call__(self, x: np.ndarray) -> tuple[float, np.ndarray]:
        x = np.array(x, dtype=float)
        if not self._shares:
            return self._evaluate(x, self.data)
        results = self._map(partial(self._evaluate, x), self._shares)
        # Each share counts the prior, which belongs in the sum once.
        logp, gradient = ((1 - len(self._shares)) * it for it in self._evaluate(x, self._prior))
        for result in results:
            logp, gradient = logp + result[0], gradient + result[1]
        return logp, gradient  # type: ignore[return-value]

    def _evaluate(self, x: np.ndarray, data: Arrays) -> tuple[float, np.ndarray]:
        logp, gradient = self.compiled.logp_and_gradient(x, *self._arguments(data))
        return float(logp), gradient

    def _arguments(self, data: Arrays) -> list[np.ndarray]:
        return [data[name] for name in self.compiled.data_names]

    def posterior(self, points: np.ndarray) -> xr.Dataset:
        """Points (chain, draw, coordinate) as the named variables of `model.pymc`."""
        flat, dims = points.reshape(-1, self.size), self.compiled.expanded_dims
        values = self.compiled.expand(flat, *self._arguments(self.data))
        return as_posterior(self.model, dims, values, *points.shape[:2])


def _compile_once(model: ModelSpec, data: Arrays) -> _Compiled:
    tiers = model.hierarchy.values()
    terms = [(tier.design.terms, tier.design.within_terms) for tier in tiers if tier.design]
    priors = [tier.parameter for tier in tiers]
    design = (model.hierarchy.effects, terms, len(model.trials.subjects))
    joint = (model.hierarchy.correlations, model.coords.get("session"))
    key = (fingerprint(model.agent), repr((priors, *design, *joint)))
    if any(prior.distribution for prior in priors):  # their bounds are in the user's units
        key = (key, model.units)  # type: ignore[assignment]
    with compiling():
        if key not in _compiled:
            _compiled[key] = _compile(model, data)
            if len(_compiled) > _KEPT:
                _compiled.popitem(last=False)
        return _compiled[key]


def _compile(model: ModelSpec, data: Arrays) -> _Compiled:
    built = build_pymc_model(model, centre=True)
    dims = {name: tuple(each) for name, each in built.named_vars_to_dims.items()}
    shapes = {
        rv.name: tuple(len(built.coords[dim]) for dim in dims.get(rv.name, ()))
        for rv in built.free_RVs
    }
    ends = np.cumsum([math.prod(shape) for shape in shapes.values()]).tolist()
    slices = {name: slice(a, b) for name, a, b in zip(shapes, [0, *ends], ends, strict=False)}
    x = pt.tensor("x", shape=(ends[-1],))
    inputs = {
        name: pt.tensor(name, dtype=str(array.dtype), shape=static_shape(name, array))
        for name, array in data.items()
    }

    def of_inputs(outputs: list[Any]) -> list[Any]:
        replacements = {
            built.rvs_to_values[built[name]]: x[part].reshape(shapes[name])
            if shapes[name]
            else x[part.start]
            for name, part in slices.items()
        }
        for shared in ancestors(outputs):
            if isinstance(shared, SharedVariable):  # data, or the length of a dim
                source = inputs.get(shared.name, pt.constant(shared.get_value()))
                replacements[shared] = source.astype(shared.dtype)
        return graph_replace(outputs, replacements, strict=False)

    # PyMC's checks of parameters can go: links and transforms keep every value in range.
    rewrites = ("canonicalize", "stabilize", "local_remove_check_parameter")
    logp = rewrite_graph(built.logp(), include=rewrites)
    gradient = pt.concatenate([part.ravel() for part in pt.grad(logp, built.value_vars)])
    jitted = jit([x, *inputs.values()], of_inputs([logp, gradient]))

    named = [*built.free_RVs, *built.deterministics]
    points = pt.tensor("points", shape=(None, ends[-1]))
    expanded = vectorize_graph(of_inputs(built.replace_rvs_by_values(named)), {x: points})
    expand = pytensor.function(
        [points, *inputs.values()], expanded, mode=EAGER, on_unused_input="ignore"
    )

    subject, centre = np.full(ends[-1], -1), np.zeros(ends[-1])
    for name, part in slices.items():
        if "subject" in dims.get(name, ()):
            subject[part] = np.indices(shapes[name])[0].ravel()
    for name, value in model.hierarchy.typical_coordinates().items():
        if name in slices:
            centre[slices[name]] = value
    jitted(centre, *data.values())  # Numba compiles on the first call
    expanded_dims = {each.name: dims.get(each.name, ()) for each in named}
    return _Compiled(list(inputs), jitted, expand, expanded_dims, slices, subject, centre)
