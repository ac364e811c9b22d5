"""Large arrays whose memory is used again once no view of them is alive. Fresh pages cost more than filling them."""

import contextlib
import functools
import mmap
import weakref
from collections import defaultdict
from typing import Any

import numpy as np
from numpy.typing import NDArray

from datapipe.jit.compile import ByteArray

_SMALL = 1 << 18  # Below this many bytes, malloc recycles well enough.
_HUGE = 1 << 21


class _Slab:
    def __init__(self, size: int) -> None:
        # Private, so that a forked child does not share the pages. Only pages that are written become resident.
        self.memory = mmap.mmap(-1, size, access=mmap.ACCESS_COPY)
        self.touched = 0
        if size >= 2 * _HUGE:
            with contextlib.suppress(AttributeError, OSError):  # Only Linux has huge pages to ask for.
                self.memory.madvise(mmap.MADV_HUGEPAGE)


class Arena:
    """Hands out uninitialised bytes to any thread. Spare memory goes back to the system with the arena."""

    def __init__(self) -> None:
        self._spare: defaultdict[int, list[_Slab]] = defaultdict(list)
        self._lent: dict[int, tuple[weakref.ref[Any], _Slab]] = {}
        spare, lent = self._spare, self._lent

        def give_back(view: weakref.ref[Any]) -> None:
            slab = lent.pop(id(view))[1]
            spare[len(slab.memory)].append(slab)

        self._give_back = give_back

    @functools.cached_property
    def scratch(self) -> "Arena":
        """For memory that a task gives back before it ends, so that the pages it touches are not lent to results."""
        return Arena()

    def take(self, size: int) -> ByteArray:
        if size < _SMALL:
            return np.empty(size, np.uint8)
        rounded = 1 << (size - 1).bit_length()
        try:
            slab = self._spare[rounded].pop()
        except IndexError:
            slab = _Slab(rounded)
        # Every view that NumPy makes of this array has it as its base, so it dies last.
        whole = np.frombuffer(slab.memory, np.uint8, size)
        view = weakref.ref(whole, self._give_back)
        self._lent[id(view)] = view, slab
        return whole

    def fit(self, part: NDArray[Any]) -> NDArray[Any]:
        """The used start of a taken array, copied when it would keep much more memory than its own from reuse."""
        for view in weakref.getweakrefs(part.base):
            if lent := self._lent.get(id(view)):
                slab = lent[1]
                slab.touched = max(slab.touched, part.nbytes)
                if 2 * part.nbytes >= max(slab.touched, 2 * _HUGE):
                    return part
        copy = self.take(part.nbytes).view(part.dtype).reshape(part.shape)
        copy[...] = part
        return copy

    def release(self) -> None:
        self._spare.clear()
        self.__dict__.pop("scratch", None)
