"""An option's utility: a weighted sum of products of beliefs, features and the option itself."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from operator import add, mul
from typing import Any, NamedTuple, Self

import numpy as np
import pytensor.tensor as pt

from hafvf_pymc.core.component import Component
from hafvf_pymc.core.features import RESERVED, check_feature
from hafvf_pymc.core.formulas.terms import parse_terms
from hafvf_pymc.core.parameters import Parameter
from hafvf_pymc.core.places import place
from hafvf_pymc.core.strays import cells, strays
from hafvf_pymc.core.trials import Trials
from hafvf_pymc.core.units import Per
from hafvf_pymc.errors import InputError
from hafvf_pymc.learners.base import Tensor, Tensors
from hafvf_pymc.responses.base import Response, Situation

_VALUE, _UNCERTAINTY, _OPTION = RESERVED
_LOGITS_PER_VALUE = 4.0  # the prior median of an inverse temperature


class _Column(NamedTuple):
    """What one weight multiplies. A term with `option` has a column for all options but one."""

    factors: tuple[str, ...]
    option: int | None
    size: float
    name: str
    label: str

    @property
    def beliefs(self) -> int:
        return (_VALUE in self.factors) + (_UNCERTAINTY in self.factors)


@dataclass(frozen=True, repr=False)
class Utility(Component):
    """A formula, with what `bind` took from the trials."""

    formula: str
    sizes: tuple[tuple[str, float], ...] = ()  # of each term's features, which standardise it
    options: tuple[str, ...] = ()
    reference: int = 0  # the option whose weights are zero

    def __repr__(self) -> str:
        return repr(self.formula)

    @cached_property
    def terms(self) -> list[tuple[str, ...]]:
        """Each with `value` first, so that the order of writing does not change a weight's name."""
        idle: list[str] = []
        try:
            parsed = parse_terms(self.formula, idle)
            if idle:
                raise InputError(idle[0].partition(" For a column")[0])
        except InputError as error:
            raise InputError(f"In the utility {self.formula!r:.200}: {error}") from None
        for factor in (factor for term in parsed for factor in term):
            if factor.tree is not None or factor.number is not None:
                raise InputError(
                    f"A utility joins names with +, : and *, and cannot compute {factor.label!r}. "
                    "Put that in columns of the table, and name them in read_trials(features=...)."
                )
        order = {_VALUE: -2, _UNCERTAINTY: -1, _OPTION: 1}
        names = ([factor.label for factor in term] for term in parsed)
        return [tuple(sorted(term, key=lambda name: order.get(name, 0))) for term in names]

    @property
    def features_used(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(k for term in self.terms for k in term if k not in RESERVED))

    @property
    def reads(self) -> tuple[str, ...]:
        uncertain = any(_UNCERTAINTY in term for term in self.terms)
        return ("mean", "mean_variance") if uncertain else ("mean",)

    def has_term(self, *factors: str) -> bool:
        return factors in self.terms

    def bind(self, trials: Trials) -> "Utility":
        """Sizes that are known already stay, so that other trials get the same priors."""
        for name in self.features_used:
            check_feature(name, trials.feature_names)
        sizes = dict(self.sizes)
        for term in self.terms:
            if (label := ":".join(term)) not in sizes and set(term) - set(RESERVED):
                sizes[label] = _size(term, trials)
        reference = trials.no_response or 0
        return Utility(self.formula, tuple(sizes.items()), trials.options, reference)

    def logit_weights(self, own: Mapping[str, Parameter]) -> list[Parameter]:
        """A weight for every column. `own` has those that a response names itself, by term."""
        scaling = [each for each in self._columns if _VALUE in each.factors]
        weights = []
        for column in self._columns:
            weight = own.get(column.label) or _weight(column, 0, 1.0)
            if scaling == [column] and column.option is None and column.label not in own:
                # On its own it is an inverse temperature.
                positive: dict[str, Any] = {"bounds": (0.0, math.inf), "domain": weight.bounds}
                weight = replace(
                    weight, median=_LOGITS_PER_VALUE, width=1.0, between=0.7, **positive
                )
            weights.append(weight)
        return weights

    def relative_weights(self) -> list[Parameter]:
        """Weights in the outcomes' units, for all columns but the one that sets the scale."""
        others = (each for each in self._columns if each is not self.anchor)
        return [_weight(column, 1, 1 / _LOGITS_PER_VALUE) for column in others]

    @property
    def anchor(self) -> _Column | None:
        plain = (each for each in self._columns if not {_OPTION, _UNCERTAINTY} & {*each.factors})
        return next((each for each in plain if _VALUE in each.factors), None)

    def moments(self, situation: Situation, p: Tensors) -> tuple[Tensor, Tensor | None]:
        """The utility under `relative_weights`, and its variance if the value is uncertain."""
        weights = [None if each is self.anchor else p[each.name] for each in self._columns]
        mean, slope = self.of(situation, weights)
        variance = situation.beliefs.get("mean_variance")
        return mean, variance if variance is None or slope is None else slope**2 * variance

    def of(self, situation: Situation, weights: Sequence[Tensor | None]) -> tuple[Tensor, Any]:
        """The utility (observation, option), and its slope in the value. None stands for 1."""
        units, mean = situation.units, situation.beliefs["mean"]
        parts, slopes = [], []
        for column, weight in zip(self._columns, weights, strict=True):
            factors = [] if weight is None else [weight[:, None]]
            factors += [situation.features[k] for k in column.factors if k not in RESERVED]
            if column.size != 1:
                factors.append(np.float64(1 / column.size))
            if _UNCERTAINTY in column.factors:
                factors.append(pt.sqrt(situation.beliefs["mean_variance"]))
            if column.option is not None:
                factors.append(np.eye(len(self.options))[column.option])
            if _VALUE in column.factors:
                slopes.append(reduce(mul, factors) if factors else None)
                # In a product the zero matters: a chance of 0 must give an expected gain of 0.
                alone = len(column.factors) == 1
                factors.append(mean if alone else mean + units.centre / units.scale)
            parts.append(reduce(mul, factors))
        if len(slopes) > 1:
            slopes = [sum(1.0 if each is None else each for each in slopes)]
        return reduce(add, parts), slopes[0] if slopes else 0.0

    @cached_property
    def _columns(self) -> list[_Column]:
        words = [re.sub(r"\W+", "_", label.replace("-", "minus_")) for label in self.options]
        if len(set(words)) < len(words):
            words = [str(number) for number in range(1, len(words) + 1)]
        others = [k for k in range(len(words)) if k != self.reference]
        columns = []
        for term in self.terms:
            name, label = "_".join(term), ":".join(term)
            size = dict(self.sizes).get(label, 1.0)
            if _OPTION not in term:
                columns.append(_Column(term, None, size, f"{name}_weight", label))
            for k in others if _OPTION in term else ():
                against = f"{label} {self.options[k]}, against {self.options[self.reference]}"
                columns.append(_Column(term, k, size, f"{name}_{words[k]}_weight", against))
        return columns


def _weight(column: _Column, power: int, scale: float) -> Parameter:
    """`scale` is the size of one logit, in units of the outcomes to this power."""
    width = scale * (3.0 if _VALUE in column.factors or column.option is None else 1.5)
    return Parameter(
        column.name,
        0.0,
        width=width,
        between=width / 2,
        unit=Per(power - column.beliefs, column.size),
        precision=5.0 / scale**2,
        description=f"weight of {column.label}",
    )


def _size(term: tuple[str, ...], trials: Trials) -> float:
    """The root mean square of the term's features, or of their differences if it has only them."""
    values = reduce(mul, (trials.features[name] for name in term if name not in RESERVED))
    offered = trials.offered
    if trials.state is not None:
        offered = np.vstack([offered, trials.state[:, None] == trials.option_state])
        values = np.vstack([values, values])
    shown = np.ma.masked_invalid(np.where(offered, values, np.nan))
    size, label = math.sqrt((shown**2).mean()), ":".join(term)
    if not size > 0:
        raise InputError(f"The utility's term {label} is zero on every trial. Take it out.")
    if set(term) & set(RESERVED):
        return size
    spread = math.sqrt(((shown - shown.mean(axis=1, keepdims=True)) ** 2).mean())
    if spread < 1e-12 * size:
        raise InputError(
            f"The utility's term {label} is the same for all options on every trial, so it cannot "
            f"move a choice. Write value:{label} or {label}:option."
        )
    return 2 * spread


class WithUtility(Response):
    """A response whose dataclass has the field `utility`."""

    utility: str | Utility

    @cached_property
    def _utility(self) -> Utility:
        return Utility(self.utility) if isinstance(self.utility, str) else self.utility

    @property
    def features_used(self) -> tuple[str, ...]:
        return self._utility.features_used

    def bind(self, trials: Trials) -> Self:
        super().bind(trials)
        if self.utility == _VALUE:
            return self
        return replace(self, utility=self._utility.bind(trials))  # type: ignore[type-var]

    def doubts(self, trials: Trials) -> Iterable[str]:
        yield from super().doubts(trials)
        for name in self.features_used:
            values = trials.features[name]
            if (far := strays(values, reach=5)).any():
                rows = trials.table.index.to_numpy()[np.nonzero(far)[0]]
                yield (
                    f"The feature {name!r} has {cells(values[far], rows)}, far from its other "
                    "values. That would decide its weight and its prior, so correct it if it is a "
                    "slip."
                )

    def to_dict(self) -> dict[str, Any]:
        """Without the default utility, so that runs of version 0.1.0 can be resumed."""
        return {k: v for k, v in super().to_dict().items() if (k, v) != ("utility", _VALUE)}

    def _check_utility(self, needs_value: bool = False) -> None:
        if not isinstance(self.utility, str | Utility):
            raise InputError(f"utility is {self.utility!r}. Give a formula: 'value + magnitude'.")
        if self._utility.anchor is None and needs_value:
            raise InputError(
                f"{type(self).__name__} needs a term such as `value` or `value:magnitude` in its "
                "utility, which sets the scale of the others. Add one, or use Softmax."
            )

    def _refuse_unknown_features(self, trials: Trials, rows: np.ndarray) -> None:
        """For a response that scores missed trials, where `read_trials` allows empty cells."""
        for name in self.features_used:
            if (lacking := rows & (np.isnan(trials.features[name]) & trials.offered).any(1)).any():
                raise InputError(
                    f"The feature {name!r} is unknown at {place(trials, lacking.argmax())}, which "
                    "counts as a response that came too late. Fill it in."
                )
