"""The names of a parameter's variables and dims, in the PyMC model and in a posterior."""

from dataclasses import dataclass

# Endings of the variables that a summary shows. In the user's units:
VALUE = ""  # each subject's value, or the one value that all share
GROUP = "_group"  # the group's median
# and on the link scale:
SD = "_sd"  # the sd between subjects
EFFECT = "_effect"  # each effect, per unit of its term
SLOPE = "_slope"  # each subject's effects within subjects
SLOPE_SD = "_slope_sd"  # the sd of those between subjects
REPORTED = (VALUE, GROUP, SD, EFFECT, SLOPE, SLOPE_SD)

# The variables of a model with correlations or sessions, which belong to no one parameter.
CORRELATION = "correlation"  # between subjects' values on the link scale
CORRELATION_RAW = "correlation_raw"  # (1 + a partial correlation) / 2
CORRELATION_PAIR = "correlation_pair"  # the dim of both


class _Ending:
    def __init__(self, ending: str) -> None:
        self.ending = ending

    def __get__(self, names: "Names", owner: type) -> str:
        return names.parameter + self.ending if names else self.ending


@dataclass(frozen=True)
class Names:
    """`Names("kappa0").sd` is "kappa0_sd". Saved fits hold these names, so they never change."""

    parameter: str

    group = _Ending(GROUP)
    loc = _Ending("_loc")  # the group's mean on the link scale
    sd = _Ending(SD)
    effect = _Ending(EFFECT)
    slope = _Ending(SLOPE)
    slope_sd = _Ending(SLOPE_SD)
    # The sampler's coordinates.
    raw = _Ending("_raw")
    effect_raw = _Ending("_effect_raw")
    slope_raw = _Ending("_slope_raw")
    natural_raw = _Ending("_natural_raw")  # drawn from a named distribution, in the user's units
    # Dims.
    term = _Ending("_term")
    within_term = _Ending("_within_term")
    random_term = _Ending("_random_term")
    # Data: the design of the effects.
    between = _Ending("_between")
    within = _Ending("_within")
    term_scale = _Ending("_term_scale")
    session = _Ending("_session")  # of each entry
