"""Loads and stores that Numba has no words for: unaligned, whole vectors, and by address.

Arrays are C-contiguous, and an index counts their elements as if they were flat. `NUMBA_BOUNDSCHECK=1` checks these
accesses too. Numbers are little-endian, and every load gives int64s, which keeps uint64 out of the arithmetic.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils, config
from numba.extending import intrinsic

from datapipe.jit.vectors import GROUP, HALVES, WORDS, Vector, common_type

_INT32, _INT64 = ir.IntType(32), ir.IntType(64)


def _pointer(context: Any, builder: Any, kind: Any, array: Any, index: Any, size: int) -> Any:
    """Where `size` bytes start, at an index of an array."""
    if kind.layout != "C":
        raise TypeError("the array must be contiguous")
    parts = context.make_array(kind)(context, builder, array)
    if config.BOUNDSCHECK:
        last = builder.add(index, _INT64((size - 1) // (kind.dtype.bitwidth // 8)))
        for checked in (index, last):
            cgutils.do_boundscheck(context, builder, checked, parts.nitems)
    return builder.gep(parts.data, [index])


def _read(builder: Any, pointer: Any, kind: Any) -> Any:
    return builder.load(builder.bitcast(pointer, kind.as_pointer()), align=1)


def _write(builder: Any, pointer: Any, value: Any) -> None:
    builder.store(value, builder.bitcast(pointer, value.type.as_pointer()), align=1)


def _loader(bits: int) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pointer = _pointer(context, builder, signature.args[0], values[0], values[1], bits // 8)
        return builder.zext(_read(builder, pointer, ir.IntType(bits)), _INT64)

    return intrinsic(lambda _, array, index: (types.int64(array, types.int64), lower))


def _storer(bits: int) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> None:
        pointer = _pointer(context, builder, signature.args[0], values[0], values[1], bits // 8)
        _write(builder, pointer, builder.trunc(values[2], ir.IntType(bits)))

    return intrinsic(lambda _, array, index, value: (types.none(array, types.int64, types.int64), lower))


load8, load16, load32, load64 = map(_loader, (8, 16, 32, 64))
"""`load16(array, index)` is the unsigned number that starts there."""
store8, store16, store32, store64 = map(_storer, (8, 16, 32, 64))
"""`store16(array, index, value)` writes the value's low bits there."""


def _vector_loader(kind: Vector) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pointer = _pointer(context, builder, signature.args[0], values[0], values[1], 8 * kind.count)
        return _read(builder, pointer, kind.llvm)

    return intrinsic(lambda _, array, index: (kind(array, types.int64), lower))


load_lanes = _vector_loader(WORDS)
"""The int64s from an index on, one for each lane."""
load_group = _vector_loader(Vector(64, GROUP))
"""The same for a group of lanes."""


def _half_pointer(context: Any, builder: Any, kind: Any, array: Any, index: Any, count: int) -> Any:
    """Where so many halves start. Here the index counts the 32-bit halves of an array of int64s."""
    if config.BOUNDSCHECK:
        for half in (index, builder.add(index, _INT64(count - 1))):
            _pointer(context, builder, kind, array, builder.ashr(half, _INT64(1)), 8)
    data = context.make_array(kind)(context, builder, array).data
    return builder.gep(builder.bitcast(data, _INT32.as_pointer()), [index])


def _halves_loader(kind: Any, loaded: Any, count: int) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pointer = _half_pointer(context, builder, signature.args[0], values[0], values[1], count)
        return builder.zext(_read(builder, pointer, loaded), context.get_value_type(kind))

    return intrinsic(lambda _, array, index: (kind(array, types.int64), lower))


load_half = _halves_loader(types.int64, _INT32, 1)
"""An unsigned 32-bit number from an array of int64s. The index counts halves, here and in the next four."""
load_halves = _halves_loader(Vector(32, HALVES), Vector(32, HALVES).llvm, HALVES)
"""A register full of halves, in lanes of 32 bits."""
load_group_of_halves = _halves_loader(Vector(64, GROUP), Vector(32, GROUP).llvm, GROUP)
"""A half for each lane of a group, in lanes of 64 bits."""
load_lanes_of_halves = _halves_loader(WORDS, Vector(32, WORDS.count).llvm, WORDS.count)
"""The same for all lanes."""


@intrinsic
def store_halves(_: Any, array: Any, index: Any, value: Any) -> Any:
    """Write the low 32 bits of a number, or of each lane of a vector."""
    kind = common_type(value)
    count, stored = (kind.count, Vector(32, kind.count).llvm) if isinstance(kind, Vector) else (1, _INT32)

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> None:
        pointer = _half_pointer(context, builder, array, values[0], values[1], count)
        _write(builder, pointer, builder.trunc(values[2], stored))

    return types.none(array, types.int64, kind), lower


@intrinsic
def load_block(_: Any, array: Any, index: Any) -> Any:
    """The 32 elements from `index` on, as a vector."""
    kind = Vector(array.dtype.bitwidth, 32)

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _read(builder, _pointer(context, builder, array, values[0], values[1], 4 * kind.bits), kind.llvm)

    return kind(array, types.int64), lower


@intrinsic
def store_lanes(_: Any, array: Any, index: Any, vector: Any) -> Any:
    """Write a vector from `index` on, each lane cut or sign-extended to the array's type."""
    stored = ir.VectorType(ir.IntType(array.dtype.bitwidth), vector.count)

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> None:
        value = values[2]
        if vector.bits != array.dtype.bitwidth:
            value = (builder.sext if vector.bits < array.dtype.bitwidth else builder.trunc)(value, stored)
        size = vector.count * array.dtype.bitwidth // 8
        _write(builder, _pointer(context, builder, array, values[0], values[1], size), value)

    return types.none(array, types.int64, vector), lower


@intrinsic
def gather(_: Any, array: Any, indices: Any) -> Any:
    """For each lane, the bytes that start at its own index: as many as fill the lane."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        result = ir.Constant(indices.llvm, ir.Undefined)
        for lane in map(_INT32, range(indices.count)):
            index = builder.zext(builder.extract_element(values[1], lane), _INT64)
            pointer = _pointer(context, builder, array, values[0], index, indices.bits // 8)
            result = builder.insert_element(result, _read(builder, pointer, indices.llvm.element), lane)
        return result

    return indices(array, indices), lower


@intrinsic
def look_up_pair(_: Any, array: Any, index: Any) -> Any:
    """The two int64s from an index on. For a vector of indices, a vector of the first ones and one of the second."""
    kind = common_type(index)

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        def pair_at(place: Any) -> Any:
            return _read(builder, _pointer(context, builder, array, values[0], place, 16), ir.VectorType(_INT64, 2))

        if isinstance(kind, Vector):
            pairs = [pair_at(builder.extract_element(values[1], _INT32(lane))) for lane in range(kind.count)]
            even, odd = _joined(builder, pairs[::2]), _joined(builder, pairs[1::2])
            order = [lane % 2 * kind.count + lane // 2 * 2 for lane in range(kind.count)]
            words = [_shuffled(builder, even, odd, [place + word for place in order]) for word in range(2)]
        else:
            words = [builder.extract_element(pair_at(values[1]), _INT32(word)) for word in range(2)]
        return context.make_tuple(builder, signature.return_type, words)

    return types.UniTuple(kind, 2)(array, kind), lower


def _shuffled(builder: Any, first: Any, second: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(_INT32, len(order)), order))


def _joined(builder: Any, vectors: list[Any]) -> Any:
    """Vectors laid end to end. Their number is a power of two."""
    if len(vectors) == 1:
        return vectors[0]
    first, second = _joined(builder, vectors[: len(vectors) // 2]), _joined(builder, vectors[len(vectors) // 2 :])
    return _shuffled(builder, first, second, list(range(2 * first.type.count)))


@intrinsic
def address_of(_: Any, array: Any, index: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.ptrtoint(_pointer(context, builder, array, values[0], values[1], 1), _INT64)

    return types.int64(array, types.int64), lower


@intrinsic
def load_at(_: Any, address: Any) -> Any:
    """The int64 at an address, which nothing checks. The caller keeps the array that holds it alive."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(builder.inttoptr(values[0], _INT64.as_pointer()), align=1)

    return types.int64(types.int64), lower


@intrinsic
def prefetch(_: Any, address: Any) -> Any:
    """Start fetching the cache line at an address. Any address is harmless."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> None:
        declared = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, _INT32, _INT32, _INT32])
        function = cgutils.get_or_insert_function(builder.module, declared, "llvm.prefetch.p0")
        for_reading, keep_close, data = _INT32(0), _INT32(3), _INT32(1)
        builder.call(function, [builder.inttoptr(values[0], cgutils.voidptr_t), for_reading, keep_close, data])

    return types.none(types.int64), lower


@intrinsic
def copy_words(_: Any, source: Any, start: Any, target: Any, to: Any, count: Any) -> Any:
    """Copy `count` int64s between arrays that do not overlap."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> None:
        with builder.if_then(builder.icmp_signed(">", values[4], _INT64(0))):
            ends = []
            for kind, array, index in ((target, values[2], values[3]), (source, values[0], values[1])):
                _pointer(context, builder, kind, array, builder.add(index, builder.sub(values[4], _INT64(1))), 8)
                ends.append(_pointer(context, builder, kind, array, index, 8))
            cgutils.raw_memcpy(builder, *ends, values[4], 8)

    return types.none(source, types.int64, target, types.int64, types.int64), lower


@intrinsic
def copy_from(_: Any, address: Any, target: Any, to: Any, count: Any) -> Any:
    """Copy `count` bytes from an address, which nothing checks, into an array of bytes."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> None:
        _pointer(context, builder, target, values[1], builder.add(values[2], values[3]), 1)
        into = _pointer(context, builder, target, values[1], values[2], 1)
        cgutils.raw_memcpy(builder, into, builder.inttoptr(values[0], into.type), values[3], 1)

    return types.none(types.int64, target, types.int64, types.int64), lower


@intrinsic
def stream_pair(_: Any, array: Any, index: Any, first: Any, second: Any) -> Any:
    """Write two int64s at a multiple of 16 bytes, past the caches: for much data that is not read again soon.

    It spares reading each line before overwriting it. Call `end_streaming` before another thread may look.
    """

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> None:
        pair = ir.Constant(ir.VectorType(_INT64, 2), ir.Undefined)
        for lane in range(2):
            pair = builder.insert_element(pair, values[2 + lane], _INT32(lane))
        pointer = _pointer(context, builder, array, values[0], values[1], 16)
        store = builder.store(pair, builder.bitcast(pointer, pair.type.as_pointer()), align=16)
        store.set_metadata("nontemporal", builder.module.add_metadata([_INT32(1)]))

    return types.none(array, types.int64, types.int64, types.int64), lower


@intrinsic
def end_streaming(_: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.fence("seq_cst")

    return types.none(), lower
