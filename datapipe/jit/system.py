"""Calling C from a kernel, and reading a file that way. Where the C library has no `pread`, all reading fails."""

import os
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

CAN_READ = hasattr(os, "pread")

_INT32, _INT64 = ir.IntType(32), ir.IntType(64)


def call_c(builder: Any, name: str, returns: Any, *arguments: Any, var_arg: bool = False) -> Any:
    declared = ir.FunctionType(returns, [argument.type for argument in arguments], var_arg=var_arg)
    return builder.call(cgutils.get_or_insert_function(builder.module, declared, name), arguments)


def _call(builder: Any, name: str, returns: Any, *arguments: Any) -> Any:
    if not CAN_READ:
        return _INT64(-1)
    return builder.sext(call_c(builder, name, returns, *arguments, var_arg=name == "open"), _INT64)


@intrinsic
def open_file(_: Any, path: Any) -> Any:
    """A descriptor for reading, or -1. The path is the address of bytes that end with a zero."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        flags = _INT32(os.O_RDONLY | getattr(os, "O_CLOEXEC", 0))
        return _call(builder, "open", _INT32, builder.inttoptr(values[0], cgutils.voidptr_t), flags)

    return types.int64(types.int64), lower


@intrinsic
def read_at(_: Any, descriptor: Any, address: Any, size: Any, offset: Any) -> Any:
    """The count of bytes read, or -1."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        file, target = builder.trunc(values[0], _INT32), builder.inttoptr(values[1], cgutils.voidptr_t)
        return _call(builder, "pread", _INT64, file, target, *values[2:])

    return types.int64(*[types.int64] * 4), lower


@intrinsic
def close_file(_: Any, descriptor: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _call(builder, "close", _INT32, builder.trunc(values[0], _INT32))

    return types.int64(types.int64), lower
