"""Large arrays whose memory is used again once no view of them is alive. Fresh pages cost more than filling them."""

import contextlib
import mmap
import threading
import weakref
from collections import defaultdict
from typing import Any

import numpy as np
from numpy.typing import NDArray

from datapipe.jit.compile import ByteArray

_SMALL = 1 << 18  # Below this many bytes, malloc recycles well enough.
_HUGE = 1 << 21
_MOST_LEFT_OVER = 320 << 20  # What a default stream on two threads uses.


class _Slab:
    def __init__(self, size: int, purpose: str) -> None:
        # Private, so that a forked child does not share the pages. Only pages that are written become resident.
        self.memory = mmap.mmap(-1, size, access=mmap.ACCESS_COPY)
        self.kind = purpose, size
        self.used = self.touched = 0  # The most that was asked for, and that was filled where `fit` has said so.
        if size >= 2 * _HUGE:
            self.advise("MADV_HUGEPAGE")

    def advise(self, advice: str, start: int = 0) -> None:
        with contextlib.suppress(AttributeError, OSError):  # Not every system has it.
            self.memory.madvise(getattr(mmap, advice), start)

    def note_filled(self, size: int) -> None:
        """Pages far past a large filling go back, or every slab would in time be as large as the largest filling."""
        if size >= 2 * _HUGE and 5 * size < 3 * self.touched:
            self.advise("MADV_DONTNEED", -(-size // _HUGE) * _HUGE)
            self.touched = size
        self.touched = max(self.touched, size)


_left_over: list[_Slab] = []  # From arenas that have ended, oldest first.


def _leave(slab: _Slab) -> None:
    """Keep a slab for the next arena of its purpose. The system may take its pages back whenever it needs them."""
    slab.advise("MADV_FREE")
    _left_over.append(slab)
    with contextlib.suppress(IndexError):
        while sum(kept.touched or kept.used for kept in _left_over.copy()) > _MOST_LEFT_OVER:
            del _left_over[0]


def _new_slab(size: int, purpose: str) -> _Slab:
    for slab in _left_over.copy():
        if slab.kind == (purpose, size):
            with contextlib.suppress(ValueError):  # Another thread was quicker.
                _left_over.remove(slab)
                return slab
    del _left_over[:1]  # What does not fit makes way.
    return _Slab(size, purpose)


class Arena:
    """Hands out uninitialised bytes to any thread.

    Spare memory goes back to the system with the arena; with a `purpose`, `release` leaves it to the next such arena.
    """

    def __init__(self, purpose: str = "") -> None:
        self._purpose = purpose
        self._spare: defaultdict[int, list[_Slab]] = defaultdict(list)
        self._lent: dict[int, tuple[weakref.ref[Any], _Slab]] = {}
        self._parts: dict[str, Arena] = {}
        self._released = threading.Event()
        spare, lent, released = self._spare, self._lent, self._released

        def give_back(view: weakref.ref[Any]) -> None:
            slab = lent.pop(id(view))[1]
            if not released.is_set():
                spare[slab.kind[1]].append(slab)
            elif purpose:
                _leave(slab)

        self._give_back = give_back

    def part(self, name: str) -> "Arena":
        """For another use. Pages stay resident once written, so a slab should be filled about as far each time."""
        if name not in self._parts:
            self._parts.setdefault(name, Arena(self._purpose and f"{self._purpose} {name}"))
        return self._parts[name]

    @property
    def scratch(self) -> "Arena":
        """For memory that a task gives back before it ends."""
        return self.part("scratch")

    def take(self, size: int) -> ByteArray:
        if size < _SMALL:
            return np.empty(size, np.uint8)
        rounded = 1 << (size - 1).bit_length()
        try:
            slab = (self._spare[rounded] or self._spare[2 * rounded]).pop()  # So that rare sizes add no slabs.
        except IndexError:
            slab = _new_slab(rounded, self._purpose)
        slab.used = max(slab.used, size)
        # Every view that NumPy makes of this array has it as its base, so it dies last.
        whole = np.frombuffer(slab.memory, np.uint8, size)
        view = weakref.ref(whole, self._give_back)
        self._lent[id(view)] = view, slab
        return whole

    def fit(self, part: NDArray[Any]) -> NDArray[Any]:
        """The used start of a taken array, copied if it would keep much more memory from reuse. The rest is lost."""
        for view in weakref.getweakrefs(part.base):
            if lent := self._lent.get(id(view)):
                slab = lent[1]
                slab.note_filled(part.nbytes)
                if 2 * part.nbytes >= max(slab.touched, min(slab.kind[1] // 2, 2 * _HUGE)):
                    return part
        copy = self.take(part.nbytes).view(part.dtype).reshape(part.shape)
        copy[...] = part
        return copy

    def release(self) -> None:
        self._released.set()
        for slabs in list(self._spare.values()):
            with contextlib.suppress(IndexError):
                while slab := slabs.pop():
                    if self._purpose:
                        _leave(slab)
        for part in list(self._parts.values()):
            part.release()
