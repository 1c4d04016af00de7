"""Vectors of floats for Numba, as wide as the CPU's registers: `LANES` of float64.

Arithmetic and comparisons work on vectors, and a number among them fills every lane. A `wide`
vector is two registers, which gives a dependent chain of operations enough work to hide its
latency; a `block` is an eighth of all the registers. A vector of float32 has twice the lanes.
Indices are not checked and do not wrap around.
"""

import operator
from collections.abc import Callable
from typing import Any, TypeAlias

from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

Vector: TypeAlias = Any
Typed: TypeAlias = tuple[Any, Callable[..., Any]]

_FEATURES = (get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES) + ","
LANES = 8 if "+avx512f," in _FEATURES else 4 if "+avx," in _FEATURES else 2
WIDE = 2 * LANES
BLOCK = (4 if LANES == 8 else 2) * LANES

_I1, _I32, _I64 = ir.IntType(1), ir.IntType(32), ir.IntType(64)
_ELEMENTS = {types.float64: ir.DoubleType(), types.float32: ir.FloatType()}


class VectorType(types.Type):
    """Numbers, or the mask that comparing them gives."""

    def __init__(self, lanes: int, dtype: Any = types.float64, mask: bool = False) -> None:
        self.lanes, self.dtype = lanes, dtype
        self.llvm = ir.VectorType(_I1 if mask else _ELEMENTS[dtype], lanes)
        self.suffix = f"v{lanes}f{dtype.bitwidth}"
        super().__init__(("Mask_" if mask else "Vector_") + self.suffix)


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: VectorType) -> None:
        super().__init__(manager, kind, kind.llvm)


def _spread(context: Any, builder: Any, value: Any, kind: Any, like: VectorType) -> Any:
    if isinstance(kind, VectorType):
        return value
    number = context.cast(builder, value, kind, like.dtype)
    empty = VectorType(like.lanes, like.dtype).llvm(ir.Undefined)
    first = builder.insert_element(empty, number, _I32(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_I32, like.lanes)(None))


def _pointer(context: Any, builder: Any, kinds: Any, values: Any, to: Any) -> Any:
    array = context.make_array(kinds[0])(context, builder, values[0])
    index = cgutils.unpack_tuple(builder, values[1])
    item = cgutils.get_item_pointer(context, builder, kinds[0], array, index)
    return builder.bitcast(item, to.as_pointer())


def _index(array: Any) -> Any:
    return types.UniTuple(types.intp, array.ndim)


def _define(operators: list[Any], build: Callable[..., Any], mask: bool = False) -> None:
    def typer(left: Any, right: Any) -> VectorType | None:
        found = [kind for kind in {left, right} if isinstance(kind, VectorType)]
        return VectorType(found[0].lanes, found[0].dtype, mask) if len(found) == 1 else None

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pairs, like = zip(args, signature.args, strict=True), signature.return_type
        return build(builder, *(_spread(context, builder, *pair, like) for pair in pairs))

    for op in operators:
        type_callable(op)(lambda _: typer)
        lower_builtin(op, VectorType, VectorType)(emit)
        lower_builtin(op, VectorType, types.Number)(emit)
        lower_builtin(op, types.Number, VectorType)(emit)


_FUSE = ("contract",)  # allows fused multiply-add, and nothing else
_define([operator.add, operator.iadd], lambda b, x, y: b.fadd(x, y, flags=_FUSE))
_define([operator.sub, operator.isub], lambda b, x, y: b.fsub(x, y, flags=_FUSE))
_define([operator.mul, operator.imul], lambda b, x, y: b.fmul(x, y, flags=_FUSE))
_define([operator.truediv], lambda b, x, y: b.fdiv(x, y))
_define([operator.lt], lambda b, x, y: b.fcmp_ordered("<", x, y), mask=True)
_define([operator.gt], lambda b, x, y: b.fcmp_ordered(">", x, y), mask=True)
_define([operator.eq], lambda b, x, y: b.fcmp_ordered("==", x, y), mask=True)


def _like(array: Any, lanes: int) -> VectorType:
    return VectorType(lanes * 64 // array.dtype.bitwidth, array.dtype)


def _loader(lanes: int) -> Any:
    def load(_: Any, array: Any, index: Any) -> Typed:
        vector = _like(array, lanes)

        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            at = _pointer(context, builder, signature.args, args, vector.llvm)
            return builder.load(at, align=array.dtype.bitwidth // 8)

        return vector(array, _index(array)), emit

    return intrinsic(load)


@intrinsic
def load_doubles(_: Any, array: Any, index: Any) -> Typed:
    """A wide vector of float64, from an array of either type."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        at = _pointer(context, builder, signature.args, args, VectorType(WIDE, array.dtype).llvm)
        return _convert(builder, builder.load(at, align=4), types.float64)

    return VectorType(WIDE)(array, _index(array)), emit


def _filler(vector: VectorType) -> Any:
    def fill(_: Any, number: Any) -> Typed:
        return vector(number), lambda c, b, _, args: _spread(c, b, args[0], number, vector)

    return intrinsic(fill)


def _zeroer(lanes: int) -> Any:
    def zero(_: Any, array: Any) -> Typed:
        return _like(array, lanes)(array), lambda *_: _like(array, lanes).llvm(None)

    return intrinsic(zero)


@intrinsic
def step(_: Any, array: Any, lanes: Any) -> Typed:
    """How many of the array's entries take the room of so many float64."""
    ratio = _I64(64 // array.dtype.bitwidth)
    return types.intp(array, types.intp), lambda c, builder, _, args: builder.mul(args[1], ratio)


load, load_wide, load_block = map(_loader, (LANES, WIDE, BLOCK))
zero, zero_wide, zero_block = map(_zeroer, (LANES, WIDE, BLOCK))  # of an array's type
fill, fill_wide = _filler(VectorType(LANES)), _filler(VectorType(WIDE))
fill_wide32 = _filler(VectorType(2 * WIDE, types.float32))


@intrinsic
def read_first(_: Any, address: Any, count: Any) -> Typed:
    """The float64 vector at `address`. Lanes from `count` on are zero, and are not read."""
    vector = VectorType(LANES)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        limit = _spread(context, builder, args[1], types.intp, vector)
        mask = builder.fcmp_ordered("<", vector.llvm(list(map(float, range(LANES)))), limit)
        operands = [
            builder.inttoptr(args[0], vector.llvm.as_pointer()),
            _I32(1),
            mask,
            vector.llvm(None),
        ]
        return _call(builder, f"llvm.masked.load.{vector.suffix}.p0", vector, operands)

    return vector(types.intp, types.intp), emit


@intrinsic
def sqrt(_: Any, vector: Any) -> Typed:
    return vector(vector), lambda c, b, _, args: _call(
        b, f"llvm.sqrt.{vector.suffix}", vector, args
    )


@intrinsic
def fma(_: Any, x: Any, y: Any, z: Any) -> Typed:
    """``x * y + z`` for numbers, in one operation where the CPU has it."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.fadd(builder.fmul(args[0], args[1], flags=_FUSE), args[2], flags=_FUSE)

    return types.float64(types.float64, types.float64, types.float64), emit


def _call(builder: Any, name: str, result: VectorType, operands: Any) -> Any:
    kind = ir.FunctionType(result.llvm, [operand.type for operand in operands])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), operands)


@intrinsic
def item(_: Any, array: Any, index: Any) -> Typed:
    """``array[index]`` without the test for negative indices."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = context.get_data_type(array.dtype)
        return builder.load(_pointer(context, builder, signature.args, args, kind))

    return array.dtype(array, _index(array)), emit


@intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Typed:
    """Ask for an entry's cache line, without waiting. The index may be out of bounds."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        at = _pointer(context, builder, signature.args, args, ir.IntType(8))
        kind = ir.FunctionType(ir.VoidType(), [at.type, _I32, _I32, _I32])
        hint = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(hint, [at, _I32(0), _I32(2), _I32(1)])  # to read, into the second level

    return types.void(array, _index(array)), emit


@intrinsic
def store(_: Any, array: Any, index: Any, value: Any) -> Typed:
    """Write a vector or a number, in the array's type."""
    kind = value if isinstance(value, VectorType) else array.dtype

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        found = _convert(builder, args[2], array.dtype) if isinstance(kind, VectorType) else args[2]
        at = _pointer(context, builder, signature.args, args, found.type)
        builder.store(found, at, align=array.dtype.bitwidth // 8)

    return types.void(array, _index(array), kind), emit


def _convert(builder: Any, vector: Any, dtype: Any) -> Any:
    wanted = ir.VectorType(_ELEMENTS[dtype], vector.type.count)
    return (builder.fpext if dtype == types.float64 else builder.fptrunc)(vector, wanted)


@intrinsic
def widen(_: Any, vector: Any) -> Typed:
    """The same lanes in float64."""
    return VectorType(vector.lanes)(vector), lambda c, b, _, args: _convert(
        b, args[0], types.float64
    )


@intrinsic
def select(_: Any, mask: Any, yes: Any, no: Any) -> Typed:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        first = _spread(context, builder, args[1], yes, mask)
        return builder.select(args[0], first, _spread(context, builder, args[2], no, mask))

    return VectorType(mask.lanes, mask.dtype)(mask, yes, no), emit


def _fold(builder: Any, vectors: list[Any]) -> Any:
    """A vector of the sums of their lanes. Each shuffle serves two of them."""
    count = len(vectors)
    while (size := vectors[0].type.count * len(vectors) // count) > 1:
        pairs = list(zip(vectors[::2], vectors[1::2] or vectors, strict=True))
        places = range(vectors[0].type.count * min(len(vectors), 2))
        halves = [[at for at in places if at % size * 2 // size == half] for half in (0, 1)]
        picks = [ir.VectorType(_I32, len(half))(half) for half in halves]
        vectors = [builder.fadd(*(builder.shuffle_vector(*two, p) for p in picks)) for two in pairs]
    if len(vectors) == 1:
        return vectors[0]
    return builder.shuffle_vector(*vectors, ir.VectorType(_I32, count)(list(range(count))))


@intrinsic
def total(_: Any, vector: Any) -> Typed:
    """The sum of the lanes."""
    return vector.dtype(vector), lambda c, b, _, args: b.extract_element(_fold(b, args), _I32(0))


@intrinsic
def add_totals(_: Any, array: Any, index: Any, four: Any) -> Typed:
    """Add the totals of four vectors to as many adjacent float64."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        sums = _fold(builder, cgutils.unpack_tuple(builder, args[2]))
        sums = _convert(builder, sums, types.float64)
        at = _pointer(context, builder, signature.args, args, sums.type)
        builder.store(builder.fadd(builder.load(at, align=8), sums), at, align=8)

    return types.void(array, _index(array), four), emit


def _shift_bits(direction: str) -> Any:
    def shift(_: Any, vector: Any) -> Typed:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            integers = ir.VectorType(_I64, vector.lanes)
            bits = builder.bitcast(args[0], integers)
            bits = getattr(builder, direction)(bits, integers([52] * vector.lanes))
            if direction == "lshr":
                bits = builder.or_(bits, integers([0x433 << 52] * vector.lanes))
            return builder.bitcast(bits, vector.llvm)

        return vector(vector), emit

    return intrinsic(shift)


# These map 2**52 + e to the number whose exponent field is e, and back.
into_exponent, from_exponent = _shift_bits("shl"), _shift_bits("lshr")


def _reader(kind: Any) -> Any:
    def read(_: Any, address: Any) -> Typed:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            at = builder.inttoptr(args[0], context.get_data_type(kind).as_pointer())
            return context.cast(builder, builder.load(at, align=1), kind, types.float64)

        return types.float64(types.intp), emit

    return intrinsic(read)


read_float64, read_float32 = _reader(types.float64), _reader(types.float32)
