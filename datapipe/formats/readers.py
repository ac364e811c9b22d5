"""Bytes by offset, from a file on disk or from something that can only be read through."""

import io
from collections.abc import Callable, Iterable
from typing import Any, BinaryIO

import numpy as np

from datapipe.errors import DataError
from datapipe.formats.base import PADDING
from datapipe.formats.unpack import Broken
from datapipe.jit.arena import Arena
from datapipe.jit.compile import ByteArray


def _padded(data: ByteArray, size: int) -> ByteArray:
    data[size : size + PADDING] = 0
    return data[: size + PADDING]


class DiskReader:
    def __init__(self, file: BinaryIO, name: str, size: int, arena: Arena) -> None:
        self._file, self._name, self._size, self._arena = file, name, size, arena

    def read(self, offset: int, size: int) -> ByteArray:
        size = max(min(size, self._size - offset), 0)
        data = self._arena.take(size + PADDING)
        done = 0
        while done < size:
            self._file.seek(offset + done)
            count = self._file.readinto(data[done:size])  # type: ignore[attr-defined]
            if not count:
                raise DataError(f"{self._name}: offset {offset + done}: the file shrank while it was being read")
            done += count
        return _padded(data, size)


class SteppedFile(io.RawIOBase):
    """A file made of what a function gives for each offset, which is nothing at the end."""

    def __init__(self, step: Callable[[int], bytes]) -> None:
        self._step, self._offset, self._left = step, 0, memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self._left = self._left or memoryview(self._step(self._offset))
        count = min(len(buffer), len(self._left))
        buffer[:count], self._left = self._left[:count], self._left[count:]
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
        return _padded(data, size)

    def forget(self, offset: int) -> None:
        offset = min(offset, self.end)
        del self._kept[: offset - self._start]
        self._start = offset
