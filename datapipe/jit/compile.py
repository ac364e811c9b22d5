"""The one place for Numba's flags.

Kernels release the GIL and count no references, so they cannot allocate: they take arrays and return a status.
"""

from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar, cast

import numba
import numpy as np
from numpy.typing import NDArray

from datapipe.jit.cache import KernelCache
from datapipe.jit.parts import register_part
from datapipe.jit.translation import KernelCompiler

ByteArray: TypeAlias = NDArray[np.uint8]
Int32Array: TypeAlias = NDArray[np.int32]
Int64Array: TypeAlias = NDArray[np.int64]
Float32Array: TypeAlias = NDArray[np.float32]
Float64Array: TypeAlias = NDArray[np.float64]

Word: TypeAlias = Any
"""An int64, or a vector of them. Code written for words runs on one position or on one in each lane."""

_Function = TypeVar("_Function", bound=Callable[..., Any])


def _entry_point(function: _Function, *, nogil: bool) -> _Function:
    options = {"nogil": nogil, "error_model": "numpy", "no_cfunc_wrapper": True, "_nrt": False}
    dispatcher = numba.njit(pipeline_class=KernelCompiler, **options)(function)
    dispatcher._cache = KernelCache(function)
    return cast(_Function, dispatcher)


def kernel(function: _Function) -> _Function:
    """An entry point from Python, compiled at its first call and cached on disk."""
    return _entry_point(function, nogil=True)


def brief_kernel(function: _Function) -> _Function:
    """One that keeps the GIL, since winning it back from a busy thread would take longer than the call."""
    return _entry_point(function, nogil=False)


def inline(function: _Function) -> _Function:
    """A small part of a kernel, which costs no call."""
    register_part(function, inlined=True)
    return function


def routine(function: _Function) -> _Function:
    """A large or seldom reached part of a kernel, which stays a call and so is compiled once."""
    register_part(function, inlined=False)
    return function


def signed(bits: int) -> int:
    """A 64-bit constant as an int64. Numba would take a larger one as uint64, and round what it is mixed with."""
    return bits - (1 << 64) if bits >> 63 else bits
