"""Bytes by offset, from something of a known size or from something that can only be read through."""

import io
import os
from collections.abc import Callable, Iterable
from typing import Any, Self

import numpy as np

from datapipe.errors import DataError
from datapipe.io.compression import Broken
from datapipe.io.segment import PADDING
from datapipe.jit.compile import ByteArray
from datapipe.runtime.arena import Arena

_ZEROS = bytes(PADDING)
SAMPLED_BYTES = 4096


def unreadable(place: str, error: OSError) -> DataError:
    return DataError(f"{place}: {error.strerror or error}")


def changed(name: str, how: str) -> DataError:
    return DataError(f"{name}: the file changed during the run: {how}")


def sampled_ranges(size: int) -> list[tuple[int, int]]:
    """The offsets and sizes of a file's start, middle and end. Saved states hold a hash of these bytes."""
    offsets = sorted({0, *(max(end - SAMPLED_BYTES, 0) for end in (size // 2, size))})
    return [(offset, min(SAMPLED_BYTES, size)) for offset in offsets]


class SizedReader:
    """Reads anywhere in `size` bytes. One thread uses it, inside a `with` block."""

    def __init__(self, size: int, arena: Arena) -> None:
        self.size, self.arena = size, arena

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        pass

    def fill(self, view: memoryview, offset: int) -> None:
        """Fill all of the view with the bytes from an offset on. They lie within the size."""
        raise NotImplementedError

    def prepare(self, start: int, end: int) -> None:
        """A hint that this range is about to be read in several steps."""

    def read(self, offset: int, size: int) -> ByteArray:
        size = max(min(size, self.size - offset), 0)
        data = self.arena.take(size + PADDING)
        view = data.data
        self.fill(view[:size], offset)
        view[size:] = _ZEROS
        return data

    def read_bytes(self, offset: int, size: int) -> bytes:
        data = bytearray(max(min(size, self.size - offset), 0))
        self.fill(memoryview(data), offset)
        return bytes(data)


def copy_start(view: memoryview, data: bytes, skip: int = 0) -> int:
    """Copy as much of `data[skip:]` as fits to the start of a view, and return how much that was."""
    part = memoryview(data)[skip : skip + len(view)]
    view[: len(part)] = part
    return len(part)


class SteppedFile(io.RawIOBase):
    """A file made of what a function gives for each offset, which is nothing at the end."""

    def __init__(
        self, step: Callable[[int], bytes], size: int | None = None, close: Callable[[], object] = lambda: None
    ) -> None:
        """Without a size it cannot seek."""
        self._step, self._size, self._close, self._offset = step, size, close, 0
        self._start, self._data = 0, b""  # The last step.

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return self._size is not None

    def close(self) -> None:
        if not self.closed:
            self._close()
        super().close()

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        offset += {os.SEEK_SET: 0, os.SEEK_CUR: self._offset, os.SEEK_END: self._size or 0}[whence]
        if offset < 0:
            raise OSError("a place before the start of the file was asked for")
        self._offset = offset
        return offset

    def readinto(self, buffer: Any) -> int:
        if not 0 <= self._offset - self._start < len(self._data):
            self._start, self._data = self._offset, self._step(self._offset)
        count = copy_start(memoryview(buffer), self._data, self._offset - self._start)
        self._offset += count
        return count


class ForwardReader:
    """Keeps what it has read until told to forget it. Damage to the compression ends the data, and is noted."""

    def __init__(self, content: Iterable[bytes], arena: Arena) -> None:
        self._content, self._arena = iter(content), arena
        self._kept, self._start = bytearray(), 0
        self.damage: Broken | None = None

    @property
    def end(self) -> int:
        """How far the data has been read."""
        return self._start + len(self._kept)

    def read(self, offset: int, size: int) -> ByteArray:
        assert offset >= self._start
        try:
            while self.end < offset + size and (more := next(self._content, None)) is not None:
                self._kept += more
        except Broken as damage:
            self.damage = damage
        size = max(min(size, self.end - offset), 0)
        data = self._arena.take(size + PADDING)
        data[:size] = np.frombuffer(self._kept, np.uint8)[offset - self._start :][:size]
        data[size:] = 0
        return data

    def read_bytes(self, offset: int, size: int) -> bytes:
        return self.read(offset, size)[:-PADDING].tobytes()

    def forget(self, offset: int) -> None:
        offset = min(offset, self.end)
        del self._kept[: offset - self._start]
        self._start = offset
