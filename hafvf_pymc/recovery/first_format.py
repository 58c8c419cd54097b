"""What a call meant to version 0.1.0, whose folders (format 1) resume with that meaning.

These numbers are a record. They stay as they are when the package's defaults change.
"""

import math
from dataclasses import replace
from typing import Any

from hafvf_pymc.core.parameters import Parameter
from hafvf_pymc.errors import InputError
from hafvf_pymc.learners.hafvf.parameters import PHI0_WEIGHT
from hafvf_pymc.learners.prior_beliefs import ALPHA0, BETA0
from hafvf_pymc.model.priors import settle
from hafvf_pymc.simulation.simulate import Setup

SAMPLING = {
    "draws": 400,
    "tune": 300,
    "chains": 2,
    "method": "nuts",
    "sampler": "nutpie",
    "target_accept": 0.85,
}
_PRIOR = ("median", "width", "between", "bounds", "log", "if_binary")
_THEN = {
    ALPHA0: (3.0, 1.0, 0.5, (1.6, 6.0), False, ()),
    BETA0: (1.5, 1.0, 0.5, (0.002, 200.0), True, (("median", 3.5), ("bounds", (1.5, math.inf)))),
    PHI0_WEIGHT: (8.0, 1.0, 0.5, (2.0, 300.0), True, (("median", 15.0), ("bounds", (1.0, 300.0)))),
}


def with_priors_of_then(setup: Setup) -> Setup:
    """The old default priors, spelled out wherever the user's own leave something open."""
    model = replace(setup, effects=None).unplayed(2)
    now = model.agent.parameters
    for parameter in now:
        if model.hierarchy[parameter.name].parameter.log != parameter.log:
            raise InputError(
                f"The folder is from version 0.1.0, whose priors had no `log`. Leave it out for "
                f"{parameter.name}, or choose another folder."
            )
    then = list(map(_as_it_was, now))
    given = setup.expand(setup.priors)
    settled = settle(then, given, model.units, 2)
    changed = [old.name for old, new in zip(then, now, strict=True) if old != new]
    return replace(setup, priors=given | {k: settled[k].as_prior(model.units) for k in changed})


def _as_it_was(parameter: Parameter) -> Parameter:
    """A user's own parameter may have one of our names, so its numbers must be ours too."""
    for ours, numbers in _THEN.items():
        forms = (ours, replace(ours, **dict(ours.if_reported)))
        if _prior_of(parameter) in map(_prior_of, forms):
            then: dict[str, Any] = dict(zip(_PRIOR, numbers, strict=True))
            return replace(parameter, **then)
    return parameter


def _prior_of(parameter: Parameter) -> list[Any]:
    return [getattr(parameter, key) for key in ("name", *_PRIOR)]


def as_written_then(part: Any) -> Any:
    """A design without the keys that later versions added."""
    if isinstance(part, list):
        return list(map(as_written_then, part))
    if not isinstance(part, dict):
        return part
    added = {"centre_first", "defined_in", "subject_transitions", *["log"] * ("pooling" in part)}
    return {key: as_written_then(value) for key, value in part.items() if key not in added}
