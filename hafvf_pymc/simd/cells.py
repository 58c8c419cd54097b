"""Kernel memory: runs of `Lanes` cells, read and written as named tuples (records)."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from hafvf_pymc.simd.lanes import (
    Lanes,
    LanesType,
    doubles,
    drafts,
    inlined,
    select,
    singles,
    spread,
)

type Cells = Any  # cells[i] is a Lanes


@intrinsic
def aligned_cells(typing: Any, array: Any) -> Any:
    """The cells of a float array, which loses up to one cell to alignment."""
    kind = drafts if array.dtype == types.float32 else doubles

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        data = context.make_array(array)(context, builder, values[0]).data
        size = ir.IntType(64)(kind.number.bitwidth // 8 * kind.width)
        end = builder.add(builder.ptrtoint(data, size.type), size.type(size.constant - 1))
        return builder.inttoptr(builder.and_(end, builder.neg(size)), kind.vector.as_pointer())

    return types.CPointer(kind)(array), emit


@intrinsic
def after(typing: Any, cells: Any, offset: Any) -> Any:
    """The cells from `offset` on."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.gep(values[0], [values[1]])

    return cells(cells, types.intp), emit


@intrinsic
def numbers(typing: Any, cells: Any) -> Any:
    """The same memory, one float at a time."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.bitcast(values[0], cells.dtype.vector.element.as_pointer())

    return types.CPointer(cells.dtype.number)(cells), emit


@intrinsic
def single_cells(typing: Any, cells: Any) -> Any:
    """The same memory, as twice as many cells of singles."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.bitcast(values[0], singles.vector.as_pointer())

    return types.CPointer(singles)(cells), emit


@intrinsic
def move_vector(typing: Any, source: Any, target: Any) -> Any:
    """Copy `WIDTH` floats, aligned or not, from one precision to the same or the other."""
    old, new = (LanesType(it.dtype) for it in (source, target))

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        loaded = builder.load(builder.bitcast(values[0], old.vector.as_pointer()), align=4)
        destination = builder.bitcast(values[1], new.vector.as_pointer())
        builder.store(context.cast(builder, loaded, old, new), destination, align=4)

    return types.void(source, target), emit


@intrinsic
def read(typing: Any, cells: Any, offset: Any, kind: Any) -> Any:
    """The record of class `kind` that starts at `offset`."""
    record = types.NamedUniTuple(cells.dtype, len(kind.instance_class._fields), kind.instance_class)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        start = builder.gep(values[0], [values[1]])
        fields = [builder.load(cgutils.gep(builder, start, i)) for i in range(record.count)]
        return cgutils.pack_array(builder, fields)

    return record(cells, types.intp, kind), emit


@intrinsic
def write(typing: Any, cells: Any, offset: Any, record: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        start = builder.gep(values[0], [values[1]])
        for i, field in enumerate(cgutils.unpack_tuple(builder, values[2])):
            builder.store(field, cgutils.gep(builder, start, i))

    return types.void(cells, types.intp, record), emit


def _fieldwise(combine: Callable[..., Any]) -> Callable[..., Any]:
    """Emit `combine` on each field of the records, with any plain lanes passed to all."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        count = signature.return_type.count
        columns = [
            [value] * count if isinstance(kind, LanesType) else cgutils.unpack_tuple(builder, value)
            for kind, value in zip(signature.args, values, strict=True)
        ]
        fields = [combine(builder, *each) for each in zip(*columns, strict=True)]
        return cgutils.pack_array(builder, fields)

    return emit


@intrinsic
def add(typing: Any, a: Any, b: Any) -> Any:
    return a(a, b), _fieldwise(lambda builder, x, y: builder.fadd(x, y, flags=("contract",)))


@intrinsic
def choose(typing: Any, condition: Any, yes: Any, no: Any) -> Any:
    return yes(yes.dtype, yes, no), _fieldwise(select)


@intrinsic
def zeros_like(typing: Any, record: Any) -> Any:
    return record(record), _fieldwise(lambda builder, x: x.type(None))


@inlined
def accumulate(cells: Cells, offset: int, record: Any, kind: Any) -> None:
    write(cells, offset, add(read(cells, offset, kind), record))


@inlined
def clear(cells: Cells, count: int) -> None:
    for i in range(count):
        cells[i] = spread(0.0)


@inlined
def copy(source: Cells, target: Cells, count: int) -> None:
    for i in range(count):
        target[i] = source[i]


# In the four functions below each lane names, in `which`, one of `count` consecutive records, or
# none with −1.
@inlined
def gather(cells: Cells, count: int, which: Lanes, kind: Any) -> Any:
    """Each lane's record; the first record where it names none."""
    found = read(cells, 0, kind)
    for i in range(1, count):
        found = choose(which == i, read(cells, i * len(found), kind), found)
    return found


@inlined
def scatter(cells: Cells, count: int, which: Lanes, record: Any, kind: Any) -> None:
    for i in range(count):
        at = i * len(record)
        write(cells, at, choose(which == i, record, read(cells, at, kind)))


@inlined
def scatter_add(cells: Cells, count: int, which: Lanes, record: Any, kind: Any) -> None:
    """The adjoint of `gather`."""
    for i in range(count):
        accumulate(cells, i * len(record), choose(which == i, record, zeros_like(record)), kind)


@inlined
def take(cells: Cells, count: int, which: Lanes, kind: Any) -> Any:
    """The adjoint of `scatter`: remove each lane's record and leave zeros."""
    found = gather(cells, count, which, kind)
    scatter(cells, count, which, zeros_like(found), kind)
    return choose(which >= 0.0, found, zeros_like(found))
