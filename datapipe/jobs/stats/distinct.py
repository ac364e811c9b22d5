"""How many different values there are among any number of hashes, in bounded memory."""

import numpy as np

from datapipe.jit.compile import Int64Array

CAPACITY = 1 << 21
"""Up to so many the count is exact. Past it, the standard error is one over this number's root: 0.07%."""
_HIGHEST = (1 << 63) - 1


class HashSample:
    """Keeps the lowest hashes. How low the highest of them lies tells how many there are in all."""

    def __init__(self) -> None:
        self.ceiling = _HIGHEST  # Hashes above it no longer matter. It only falls, so a stale one does no harm.
        self._lowest: Int64Array = np.empty(0, np.int64)
        self._fresh: list[Int64Array] = []
        self._fresh_size = 0

    def add(self, hashes: Int64Array) -> None:
        self._fresh.append(hashes[hashes <= self.ceiling])
        self._fresh_size += len(self._fresh[-1]) + 32  # An empty array takes room too.
        if self._fresh_size >= CAPACITY:
            self.lowest()

    def lowest(self) -> Int64Array:
        """In rising order; one more than the capacity, if there are so many."""
        if self._fresh:
            hashes = np.concatenate([self._lowest, *self._fresh])
            self._fresh, self._fresh_size = [], 0
            hashes.sort()  # Many times faster than np.unique.
            first = np.ones(len(hashes), np.bool_)
            first[1:] = hashes[1:] != hashes[:-1]
            self._lowest = hashes[first][: CAPACITY + 1]
            if len(self._lowest) > CAPACITY:
                self.ceiling = int(self._lowest[-1])
        return self._lowest

    def count(self) -> tuple[int, bool]:
        """The number of different hashes, and whether that is an estimate."""
        size = len(self.lowest())
        return (size, False) if size <= CAPACITY else (CAPACITY * _HIGHEST // self.ceiling, True)
