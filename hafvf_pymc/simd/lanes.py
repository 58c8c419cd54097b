"""`Lanes`: several subjects' values in one SIMD vector, with a float's arithmetic.

Kernels are written on this type, so they are vectorised whatever loops and branches they hold.
A comparison gives 1.0 or 0.0 in each lane. Every function here also takes NumPy arrays, so that
an equation and its adjoint can be run and tested without compiling.

Lanes hold doubles, or else singles, which are faster. One kernel's source serves for both.
"""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.core.imputils import lower_builtin, lower_cast
from numba.core.typing.templates import AbstractTemplate, infer_global, signature
from numba.extending import models, register_jitable, register_model

type Lanes = Any

WIDTH = 8  # two AVX2 registers, so that two independent chains of operations overlap
# Sixteen singles take hardly longer than eight if one register holds them. No draft depends on it.
DRAFT_WIDTH = 2 * WIDTH if binding.get_host_cpu_features().get("avx512f") else WIDTH
_LOWEST_OCTAVE = -60.0  # of singles, so that a product of two is not subnormal, which is slow

inlined = register_jitable(forceinline=True, error_model="numpy")
compiled = register_jitable(error_model="numpy")


class LanesType(types.Type):
    def __init__(self, number: types.Float, width: int = WIDTH) -> None:
        self.number, self.width = number, width
        super().__init__(name=f"Lanes{number.bitwidth}x{width}")

    @property
    def vector(self) -> Any:
        return ir.VectorType(
            ir.DoubleType() if self.number.bitwidth == 64 else ir.FloatType(), self.width
        )

    def unify(self, context: Any, other: Any) -> Any:
        return common_type(self, other) if isinstance(other, LanesType | types.Number) else None


doubles, singles = LanesType(types.float64), LanesType(types.float32)
drafts = LanesType(types.float32, DRAFT_WIDTH)


def common_type(*kinds: Any) -> LanesType:
    """The lower precision wins, so that constants do not raise it."""
    return next((each for each in (drafts, singles) if each in kinds), doubles)


@register_model(LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, numba_type.vector)


def _first_lane(builder: Any, x: Any, width: int) -> Any:
    return builder.shuffle_vector(x, x, ir.VectorType(ir.IntType(32), width)(None))


@lower_cast(types.Number, LanesType)
def _broadcast(context: Any, builder: Any, source: Any, target: Any, value: Any) -> Any:
    number = context.cast(builder, value, source, target.number)
    first = builder.insert_element(target.vector(None), number, ir.IntType(32)(0))
    return _first_lane(builder, first, target.width)


@lower_cast(LanesType, LanesType)
def _convert(context: Any, builder: Any, source: Any, target: Any, value: Any) -> Any:
    if source.width != target.width:  # in a draft, only `spread` makes lanes of another width
        assert (source, target) == (doubles, drafts)
        value = _first_lane(builder, value, target.width)
    return (builder.fpext if target == doubles else builder.fptrunc)(value, target.vector)


def _lanewise(function: Any, arity: int, emit: Callable[..., Any], returns: Any = None) -> None:
    """Teach Numba `function` on lanes; `emit` gives its LLVM instructions."""

    class Template(AbstractTemplate):
        key = function

        def generic(self, arguments: Any, keywords: Any) -> Any:
            numeric = all(isinstance(each, LanesType | types.Number) for each in arguments)
            # Python's own operators keep their meaning on plain numbers.
            has_lanes = any(isinstance(each, LanesType) for each in arguments)
            if numeric and (has_lanes or function.__module__ == __name__):
                kind = common_type(*arguments)
                given = (each if isinstance(each, LanesType) else kind for each in arguments)
                return signature(returns or kind, *given)
            return None

    def lower(context: Any, builder: Any, called: Any, values: Any) -> Any:
        kind, pairs = common_type(*called.args), zip(values, called.args, strict=True)
        result = emit(builder, *(context.cast(builder, *each, kind) for each in pairs))
        emitted = {types.boolean: types.boolean, types.float64: kind.number}.get(returns, kind)
        return context.cast(builder, result, emitted, called.return_type)

    infer_global(function, types.Function(Template))
    lower_builtin(function, *[LanesType] * arity)(lower)


def _constant(value: float, kind: Any) -> Any:
    return kind([value] * kind.count)


def _is_single(x: Any) -> bool:
    return isinstance(x.type.element, ir.FloatType)


def _integers(x: Any) -> Any:
    """The type of the same bits, read as whole numbers."""
    return ir.VectorType(ir.IntType(32 if _is_single(x) else 64), x.type.count)


def _call(builder: Any, name: str, *arguments: Any, reduces: bool = False) -> Any:
    vector, size = arguments[0].type, 32 if _is_single(arguments[0]) else 64
    kind = ir.FunctionType(vector.element if reduces else vector, [vector] * len(arguments))
    symbol = f"llvm.{name}.v{vector.count}f{size}"
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, symbol), arguments)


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
        builder.fcmp_ordered(symbol, a, b), _constant(1.0, a.type), _constant(0.0, a.type)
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


def single(x: Lanes) -> Lanes:
    return np.float32(x)


def double(x: Lanes) -> Lanes:
    return np.float64(x)


def is_single(x: Lanes) -> bool:
    """Known when compiling, so a branch on it is free."""
    return np.result_type(x) == np.float32


def like(x: Lanes, value: float) -> Lanes:
    """As `spread`, in the precision of x. The fields of a record must all have the same."""
    return np.result_type(x).type(value)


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
    """2ⁿ for a whole n from −1022 to 1023. In singles it stops falling at 2⁻⁶⁰."""
    return np.exp2(n)


def select(builder: Any, condition: Any, yes: Any, no: Any) -> Any:
    holds = builder.fcmp_unordered("!=", condition, _constant(0.0, condition.type))
    return builder.select(holds, yes, no)


# AVX2 cannot convert 64-bit integers. The low bits of 2⁵² + n are n, which does the same job.
def _emit_octaves(builder: Any, a: Any, b: Any) -> Any:
    # Read as an integer, a double is 2⁵² times its logarithm, give or take 0.09, plus a constant.
    bits = _integers(a)
    distance = builder.sub(builder.bitcast(a, bits), builder.bitcast(b, bits))
    if _is_single(a):
        rounded = builder.add(distance, _constant(1 << 22, bits))
        return builder.sitofp(builder.ashr(rounded, _constant(23, bits)), a.type)
    rounded = builder.add(distance, _constant((1023 << 52) + (1 << 51), bits))
    biased = builder.lshr(rounded, _constant(52, bits))
    offset = builder.or_(biased, builder.bitcast(_constant(2.0**52, a.type), bits))
    return builder.fsub(builder.bitcast(offset, a.type), _constant(2.0**52 + 1023, a.type))


def _emit_power_of_two(builder: Any, n: Any) -> Any:
    kind, (digits, bias) = _integers(n), (23, 127) if _is_single(n) else (52, 1023)
    if _is_single(n):
        lowest = _constant(_LOWEST_OCTAVE, n.type)
        n = builder.select(builder.fcmp_ordered("<", n, lowest), lowest, n)
    biased = builder.bitcast(builder.fadd(n, _constant(2.0**digits + bias, n.type)), kind)
    return builder.bitcast(builder.shl(biased, _constant(digits, kind)), n.type)


def _emit_sum(builder: Any, x: Any) -> Any:
    """By halves, always in one order."""
    while (half := x.type.count // 2) > 0:
        kind = ir.VectorType(ir.IntType(32), half)
        halves = (builder.shuffle_vector(x, x, kind([*range(i, i + half)])) for i in (0, half))
        x = builder.fadd(*halves)
    return builder.extract_element(x, ir.IntType(32)(0))


_lanewise(lane_sum, 1, _emit_sum, returns=types.float64)
_lanewise(spread, 1, lambda builder, x: x)
_lanewise(single, 1, lambda builder, x: x, returns=singles)
_lanewise(double, 1, lambda builder, x: x, returns=doubles)
_lanewise(is_single, 1, lambda builder, x: ir.IntType(1)(_is_single(x)), returns=types.boolean)
_lanewise(like, 2, lambda builder, x, value: value)
_lanewise(where, 3, select)
_lanewise(sqrt, 1, lambda builder, x: _call(builder, "sqrt", x))
_lanewise(floor, 1, lambda builder, x: _call(builder, "floor", x))
_lanewise(octaves, 2, _emit_octaves)
_lanewise(power_of_two, 1, _emit_power_of_two)
_lanewise(
    largest,
    1,
    lambda builder, x: _call(builder, "vector.reduce.fmax", x, reduces=True),
    returns=types.float64,
)
