"""CPython's own portable locks, which need no GIL, for kernels. A lock is an address, and any thread may release it."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from datapipe.jit.compile import inline
from datapipe.jit.system import call_c

_INT32, _INT64 = ir.IntType(32), ir.IntType(64)


def _on_a_lock(name: str) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> None:
        call_c(builder, name, ir.VoidType(), builder.inttoptr(values[0], cgutils.voidptr_t))

    return intrinsic(lambda _, lock: (types.none(types.int64), lower))


release, free_lock = _on_a_lock("PyThread_release_lock"), _on_a_lock("PyThread_free_lock")


@intrinsic
def new_lock(_: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.ptrtoint(call_c(builder, "PyThread_allocate_lock", cgutils.voidptr_t), _INT64)

    return types.int64(), lower


@intrinsic
def try_acquire(_: Any, lock: Any, microseconds: Any) -> Any:
    """Whether it was acquired before the time was up or a signal came. A time of -1 has no end."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        lock, interruptible, acquired = builder.inttoptr(values[0], cgutils.voidptr_t), _INT32(1), _INT32(1)
        status = call_c(builder, "PyThread_acquire_lock_timed", _INT32, lock, values[1], interruptible)
        return builder.icmp_signed("==", status, acquired)

    return types.boolean(types.int64, types.int64), lower


@inline
def acquire(lock: int) -> None:
    while not try_acquire(lock, -1):
        pass
