"""Large arrays whose memory is used again once no view of them is alive. Fresh pages cost more than filling them."""

import contextlib
import math
import mmap
import threading
import weakref
from collections import defaultdict
from typing import Any

import numpy as np
from numpy.typing import NDArray

from datapipe.jit.compile import ByteArray

_SMALL = 1 << 18  # Below this many bytes, malloc recycles well enough.
_HUGE_PAGE = 1 << 21


class _Slab(mmap.mmap):
    """Memory straight from the system. Only the pages that have been written are resident."""

    filled = 0  # The most bytes that `Arena.fit` has seen in use.


def _new_slab(size: int, *, huge_pages: bool = True) -> _Slab:
    slab = _Slab(-1, size, access=mmap.ACCESS_COPY)  # Private, so that a forked child does not share the pages.
    if huge_pages and size >= 2 * _HUGE_PAGE and hasattr(mmap, "MADV_HUGEPAGE"):
        with contextlib.suppress(OSError):  # Linux can be built without huge pages.
            slab.madvise(mmap.MADV_HUGEPAGE)
    return slab


def _give_back(owner: "weakref.ref[Arena]", slab: _Slab) -> None:
    if (arena := owner()) and arena._is_open:
        arena._spare[len(slab)].append(slab)


class Arena:
    """Hands out uninitialised arrays to any thread. Its spare memory goes back to the system when it is closed."""

    def __init__(self) -> None:
        self._spare: defaultdict[int, list[_Slab]] = defaultdict(list)  # By size.
        self._parts: defaultdict[str, Arena] = defaultdict(Arena)
        self._of_thread = threading.local()
        self._is_open = True

    def part(self, use: str) -> "Arena":
        """An arena for one use. Pages stay resident once written, so a slab should be filled about as far each time."""
        return self._parts[use] if self._is_open else self

    @property
    def scratch(self) -> "Arena":
        """For memory that a job gives back before it ends."""
        return self.part("scratch")

    def take(self, size: int) -> ByteArray:
        if size < _SMALL:
            return np.empty(size, np.uint8)
        rounded = 1 << (size - 1).bit_length()
        try:
            slab = (self._spare[rounded] or self._spare[2 * rounded]).pop()  # So that rare sizes add no slabs.
        except IndexError:
            slab = _new_slab(rounded)
        # Every view that NumPy makes of this array has it as its base, so it is the last to go.
        whole = np.frombuffer(slab, np.uint8, size)
        weakref.finalize(whole, _give_back, weakref.ref(self), slab).atexit = False
        return whole

    def empty(self, dtype: type, *shape: int) -> NDArray[Any]:
        """As `numpy.empty`."""
        return self.take(np.dtype(dtype).itemsize * math.prod(shape)).view(dtype).reshape(shape)

    def own(self, use: str, dtype: type, *shape: int) -> NDArray[Any]:
        """As `empty`, but quicker: the calling thread gets the same memory each time that it asks for this use."""
        size, memory = np.dtype(dtype).itemsize * math.prod(shape), getattr(self._of_thread, use, None)
        if memory is None or len(memory) < size:
            memory = np.frombuffer(_new_slab(2 * size + 1, huge_pages=False), np.uint8)
            setattr(self._of_thread, use, memory)
        return np.ndarray(shape, dtype, memory)

    def fit(self, used: NDArray[Any]) -> NDArray[Any]:
        """The start of a taken array, or a copy of it if it would keep far more memory than its own from reuse."""
        memory = getattr(used.base, "base", None)
        if isinstance(memory, memoryview) and isinstance(slab := memory.obj, _Slab):
            slab.filled = max(slab.filled, used.nbytes)
            if 2 * used.nbytes >= max(slab.filled, min(len(slab) // 2, 2 * _HUGE_PAGE)):
                return used
        copy = self.part("fitted").empty(used.dtype.type, *used.shape)
        copy[...] = used
        return copy

    def close(self) -> None:
        self._is_open = False
        self._spare.clear()
        self._of_thread = threading.local()
        for part in list(self._parts.values()):
            part.close()
