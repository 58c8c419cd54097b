"""The priors, bounds and effects in a paper's words."""

import math
from collections.abc import Iterator

from hafvf_pymc.core.formulas.terms import parse_terms
from hafvf_pymc.core.units import Units
from hafvf_pymc.model.priors import Settled
from hafvf_pymc.model.spec import ModelSpec
from hafvf_pymc.report.model_prose import in_words

_POOLINGS = {
    "hierarchical": "For {}, each participant's value was drawn from a normal distribution on the "
    "link scale, whose mean and standard deviation were estimated.",
    "independent": "We estimated {} for each participant alone.",
    "shared": "All participants shared one value of {}.",
}
_LINKS = {"identity": "an identity", "bounded log": "a bounded logarithmic", "log": "a logarithmic"}
_REACH = 1.645  # sds to each end of a 90% interval


def priors(model: ModelSpec) -> Iterator[str]:
    parameters = [tier.parameter for tier in model.hierarchy.values()]
    for pooling, words in _POOLINGS.items():
        if names := [each.name for each in parameters if each.pooling == pooling]:
            yield words.format(in_words(names))
    fixed = [
        f"{_named(each)} at {_shown(each.median, each, model.units)}"
        for each in parameters
        if each.pooling == "fixed"
    ]
    if fixed:
        yield f"We fixed {in_words(fixed)}."
    sampled = [each for each in parameters if each.sampled]
    if any(not each.distribution for each in sampled):
        yield (
            "Unless stated otherwise, priors were normal on the link scale of the standardised "
            "parameter; we give their medians and central 90% intervals in its own units."
        )
    for parameter in sampled:
        yield _prior(parameter, model.units)
    if groups := [each for each in parameters if each.pooling == "hierarchical"]:
        scales = in_words(f"{each.between:g} for {each.name}" for each in groups)
        yield (
            "The standard deviations between participants had Weibull priors with shape 2, and a "
            f"scale of {scales}."
        )


def _named(parameter: Settled) -> str:
    return parameter.name + f" ({parameter.description})" * bool(parameter.description)


def _shown(value: float, parameter: Settled, units: Units) -> str:
    return f"{float(f'{units.to_user(value, parameter.unit):.3g}'):g}"


def _prior(parameter: Settled, units: Units) -> str:
    low, high = (_shown(bound, parameter, units) for bound in parameter.bounds)
    extent = {
        (True, True): f"lay between {low} and {high}",
        (True, False): f"lay above {low}",
        (False, True): f"lay below {high}",
        (False, False): "was unbounded",
    }[math.isfinite(parameter.bounds[0]), math.isfinite(parameter.bounds[1])]
    link = _LINKS.get(parameter.link_name, f"a {parameter.link_name}")
    whose = "the group's median" if parameter.pooling == "hierarchical" else "it"
    start = f"The parameter {_named(parameter)} {extent}, with {link} link, and {whose} had a"
    if parameter.distribution:
        given = dict(parameter.distribution)
        name, settings = given.pop("name"), [f"{key} {value}" for key, value in given.items()]
        described = f" with {in_words(settings)}" if settings else ""
        return f"{start} {name} prior{described}, cut off at any bounds."
    middle, reach = parameter.to_link(parameter.median), _REACH * parameter.top_width
    median, lower, upper = (
        _shown(value, parameter, units)
        for value in (parameter.median, *(parameter.from_link(middle + k * reach) for k in (-1, 1)))
    )
    return f"{start} prior centred on {median} ({lower} to {upper})."


def effects(model: ModelSpec) -> Iterator[str]:
    hierarchy = model.hierarchy
    for name, formula in hierarchy.effects.items():
        tier, terms = hierarchy[name], [[f.label for f in term] for term in parse_terms(formula)]
        assert tier.design is not None
        words = (t[0] if len(t) == 1 else f"the interaction {' × '.join(t)}" for t in terms)
        yield (
            f"On its link scale, {name} depended on {in_words(words)}; each coefficient had a "
            f"normal prior with mean 0 and standard deviation {tier.parameter.effect:g}."
        )
        if tier.n_random:
            yield (
                "Its effects within participants had random slopes, whose standard deviations had "
                f"Weibull priors with shape 2 and scale {tier.parameter.between / 2:g}."
            )
    if hierarchy.effects:
        when = "after" if hierarchy.uncentred else "before"
        yield (
            f"Predictors were centred {when} any interactions were formed. The priors apply to "
            "indicators as they are, and to other predictors divided by twice their standard "
            "deviation; coefficients are reported per unit of the original predictor."
        )
