"""A call of a compiled function, written down with its arguments so that a kernel on another thread can make it."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import xxhash
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from datapipe.jit.compile import Int64Array, brief_kernel, inline, kernel
from datapipe.jit.memory import address_of, load_at, store_at
from datapipe.jit.parts import register_part
from datapipe.jit.translation import link, translate

# A call is an array of int64s. These are offsets in bytes; the last three are for whoever queues it.
_FUNCTION, RESULT, STATE, NEXT, WAITER, ARGUMENTS = range(0, 48, 8)
_CALL_BYTES = 1 << 11

PENDING, RETURNED, RAISED, CANCELLED = range(4)
"""States. Only a test of bounds, under `NUMBA_BOUNDSCHECK=1`, can raise."""

_INT64 = ir.IntType(64)


@functools.cache
def _entry(function: Callable[..., int], arguments: Any) -> Any:
    """Translate a function that takes the address of `function`'s arguments, and calls it."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pointer = builder.inttoptr(values[0], context.get_data_type(arguments).as_pointer())
        return context.unpack_value(builder, arguments, pointer)

    load = intrinsic(lambda _, address: (arguments(types.int64), lower))

    def enter(address: int) -> int:
        return function(*load(address))

    # Code from the cache is linked by name, and every entry has the same signature.
    enter.__qualname__ = f"{function.__name__}_{xxhash.xxh3_64_hexdigest(f'{function.__module__}{arguments}'.encode())}"
    return translate(enter, (types.int64,), inlined=False, returns=types.int64)


@intrinsic
def _enter(_: Any, function: Any, address: Any) -> Any:
    """Call an entry; give whether it raised, and its result."""
    outcome = types.Tuple((types.boolean, types.int64))

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        shape = types.int64, [types.int64]
        callee = builder.inttoptr(values[0], context.call_conv.get_function_type(*shape).as_pointer())
        status, result = context.call_conv.call_function(builder, callee, *shape, values[1:])
        return context.make_tuple(builder, outcome, [status.is_error, result])

    return outcome(types.int64, types.int64), lower


@inline
def make_call(call: int) -> int:
    """Make the call at an address, store its result there, and return its new state."""
    raised, result = _enter(load_at(call + _FUNCTION), call + ARGUMENTS)
    store_at(call + RESULT, result)
    return RAISED if raised else RETURNED


@kernel
def _make_now(call: Int64Array) -> int:
    return make_call(address_of(call, 0))


def result_of(call: Int64Array, state: int) -> int:
    if state == RAISED:
        raise IndexError("a kernel went out of bounds")
    return call.item(RESULT // 8)


class Deferrable:
    """Decorates a kernel that returns an integer, and that a `Crew` can run without the GIL."""

    def __init__(self, function: Callable[..., int]) -> None:
        @intrinsic
        def store(_: Any, address: Any, arguments: Any) -> Any:
            entry = _entry(function, arguments)

            def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
                kind = context.get_data_type(arguments)
                assert ARGUMENTS + context.get_abi_sizeof(kind) <= _CALL_BYTES
                context.pack_value(builder, arguments, values[1], builder.inttoptr(values[0], kind.as_pointer()))
                link(context, entry)
                return builder.ptrtoint(context.declare_function(builder.module, entry.fndesc), _INT64)

            return types.int64(types.int64, arguments), lower

        def write(call: Int64Array, arguments: tuple[Any, ...]) -> None:
            at = address_of(call, 0)
            store_at(at + _FUNCTION, store(at + ARGUMENTS, arguments))

        write.__module__, write.__qualname__ = function.__module__, function.__qualname__  # They name it in the cache.
        self._write = brief_kernel(write)
        register_part(function, inlined=True)

    def written(self, arguments: tuple[Any, ...]) -> Int64Array:
        """A pending call. It holds only the addresses of arrays, so the caller keeps them alive."""
        call = np.zeros(_CALL_BYTES // 8, np.int64)
        self._write(call, arguments)
        return call

    def __call__(self, *arguments: Any) -> int:
        call = self.written(arguments)
        return result_of(call, _make_now(call))
