"""`Lanes`: several subjects' values in one SIMD vector, with a float's arithmetic.

Kernels are written on this type, so they are vectorised whatever loops and branches they hold.
A comparison gives 1.0 or 0.0 in each lane. Every function here also takes NumPy arrays, so that
an equation and its adjoint can be run and tested without compiling.
"""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.imputils import lower_builtin, lower_cast
from numba.core.typing.templates import AbstractTemplate, infer_global, signature
from numba.extending import models, register_jitable, register_model

type Lanes = Any

WIDTH = 8  # two AVX2 registers, so that two independent chains of operations overlap
VECTOR = ir.VectorType(ir.DoubleType(), WIDTH)
_BITS = ir.VectorType(ir.IntType(64), WIDTH)

inlined = register_jitable(forceinline=True, error_model="numpy")
compiled = register_jitable(error_model="numpy")


class LanesType(types.Type):
    def __init__(self) -> None:
        super().__init__(name="Lanes")

    def unify(self, context: Any, other: Any) -> Any:
        return self if isinstance(other, types.Number) else None


lanes = LanesType()


@register_model(LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, VECTOR)


@lower_cast(types.Number, LanesType)
def _broadcast(context: Any, builder: Any, source: Any, target: Any, value: Any) -> Any:
    number = context.cast(builder, value, source, types.float64)
    first = builder.insert_element(VECTOR(None), number, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), WIDTH)(None))


def _lanewise(function: Any, arity: int, emit: Callable[..., Any], returns: Any = lanes) -> None:
    """Teach Numba `function` on lanes; `emit` gives its LLVM instructions."""

    class Template(AbstractTemplate):
        key = function

        def generic(self, arguments: Any, keywords: Any) -> Any:
            numeric = all(isinstance(each, LanesType | types.Number) for each in arguments)
            # Python's own operators keep their meaning on plain numbers.
            if numeric and (lanes in arguments or function.__module__ == __name__):
                return signature(returns, *[lanes] * arity)
            return None

    infer_global(function, types.Function(Template))
    lower_builtin(function, *[LanesType] * arity)(
        lambda context, builder, _, values: emit(builder, *values)
    )


def _constant(value: float, kind: Any = VECTOR) -> Any:
    return kind([value] * WIDTH)


def _call(builder: Any, name: str, *arguments: Any, returns: Any = VECTOR) -> Any:
    kind = ir.FunctionType(returns, [VECTOR] * len(arguments))
    function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{WIDTH}f64")
    return builder.call(function, arguments)


def _add(builder: Any, a: Any, b: Any, subtract: bool = False) -> Any:
    """A sum, fused with a product that it is written beside.

    Left to choose, LLVM fuses otherwise in fresh code than in code from the cache, and then a
    seed does not reproduce the first fit on a machine.
    """

    def signed(x: Any) -> Any:
        return builder.fneg(x) if subtract else x

    if getattr(a, "opname", "") == "fmul":
        return _call(builder, "fmuladd", *a.operands, signed(b))
    if getattr(b, "opname", "") == "fmul":
        return _call(builder, "fmuladd", signed(b.operands[0]), b.operands[1], a)
    return builder.fsub(a, b) if subtract else builder.fadd(a, b)


def _comparison(symbol: str) -> Callable[..., Any]:
    return lambda builder, a, b: builder.select(
        builder.fcmp_ordered(symbol, a, b), _constant(1.0), _constant(0.0)
    )


_ARITHMETIC: dict[str, Any] = {
    "add": _add,
    "sub": partial(_add, subtract=True),
    "mul": ir.IRBuilder.fmul,
    "truediv": ir.IRBuilder.fdiv,
}
for _name, _emit in _ARITHMETIC.items():
    _lanewise(getattr(operator, _name), 2, _emit)
    _lanewise(getattr(operator, f"i{_name}"), 2, _emit)
for _name, _symbol in {"lt": "<", "gt": ">", "ge": ">=", "eq": "=="}.items():
    _lanewise(getattr(operator, _name), 2, _comparison(_symbol))
_lanewise(operator.neg, 1, ir.IRBuilder.fneg)
_lanewise(abs, 1, lambda builder, x: _call(builder, "fabs", x))


def spread(value: float) -> Lanes:
    """The same number in every lane."""
    return np.float64(value)


def where(condition: Lanes, yes: Lanes, no: Lanes) -> Lanes:
    return np.where(condition, yes, no)


def sqrt(x: Lanes) -> Lanes:
    return np.sqrt(x)


def floor(x: Lanes) -> Lanes:
    return np.floor(x)


def largest(x: Lanes) -> float:
    """The largest value of any lane that is not NaN."""
    return float(np.nanmax(x))


def lane_sum(x: Lanes) -> float:
    return float(np.sum(x))


def octaves(a: Lanes, b: Lanes) -> Lanes:
    """A whole number within 0.6 of log₂(a/b), for positive, normal numbers."""
    return np.round(np.log2(a / b))


def power_of_two(n: Lanes) -> Lanes:
    """2ⁿ for a whole n from −1022 to 1023."""
    return np.exp2(n)


def select(builder: Any, condition: Any, yes: Any, no: Any) -> Any:
    return builder.select(builder.fcmp_unordered("!=", condition, _constant(0.0)), yes, no)


# AVX2 cannot convert 64-bit integers. The low bits of 2⁵² + n are n, which does the same job.
def _emit_octaves(builder: Any, a: Any, b: Any) -> Any:
    # Read as an integer, a float is 2⁵² times its logarithm, give or take 0.09, plus a constant.
    distance = builder.sub(builder.bitcast(a, _BITS), builder.bitcast(b, _BITS))
    rounded = builder.add(distance, _constant((1023 << 52) + (1 << 51), _BITS))
    biased = builder.lshr(rounded, _constant(52, _BITS))
    offset = builder.or_(biased, builder.bitcast(_constant(2.0**52), _BITS))
    return builder.fsub(builder.bitcast(offset, VECTOR), _constant(2.0**52 + 1023))


def _emit_power_of_two(builder: Any, n: Any) -> Any:
    biased = builder.bitcast(builder.fadd(n, _constant(2.0**52 + 1023)), _BITS)
    return builder.bitcast(builder.shl(biased, _constant(52, _BITS)), VECTOR)


def _emit_sum(builder: Any, x: Any) -> Any:
    """By halves, always in one order."""
    while (half := x.type.count // 2) > 0:
        kind = ir.VectorType(ir.IntType(32), half)
        halves = (builder.shuffle_vector(x, x, kind([*range(i, i + half)])) for i in (0, half))
        x = builder.fadd(*halves)
    return builder.extract_element(x, ir.IntType(32)(0))


_lanewise(lane_sum, 1, _emit_sum, returns=types.float64)
_lanewise(spread, 1, lambda builder, x: x)
_lanewise(where, 3, select)
_lanewise(sqrt, 1, lambda builder, x: _call(builder, "sqrt", x))
_lanewise(floor, 1, lambda builder, x: _call(builder, "floor", x))
_lanewise(octaves, 2, _emit_octaves)
_lanewise(power_of_two, 1, _emit_power_of_two)
_lanewise(
    largest,
    1,
    lambda builder, x: _call(builder, "vector.reduce.fmax", x, returns=ir.DoubleType()),
    returns=types.float64,
)
