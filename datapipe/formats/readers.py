"""Bytes by offset, from a file on disk or from something that can only be read through."""

import contextlib
import gzip
import os
import sys
import zlib
from collections.abc import Iterator
from typing import BinaryIO, cast

import numpy as np

from datapipe.errors import DataError
from datapipe.formats.base import PADDING
from datapipe.formats.zstd import ZstdReader
from datapipe.jit.arena import Arena
from datapipe.jit.compile import ByteArray

_STEP = 1 << 20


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


class ForwardReader:
    """Keeps what it has read until told to forget it. Damage to the compression ends the data, and is noted."""

    def __init__(self, file: BinaryIO, arena: Arena) -> None:
        self._file, self._arena = file, arena
        self._kept, self._start = bytearray(), 0
        self._ended = False
        self.damage = ""

    @property
    def end(self) -> int:
        """How far the data has been read."""
        return self._start + len(self._kept)

    def read(self, offset: int, size: int) -> ByteArray:
        assert offset >= self._start
        while not self._ended and self.end < offset + size:
            try:
                more = self._file.read1(_STEP)  # type: ignore[attr-defined]
            except (EOFError, gzip.BadGzipFile, zlib.error) as error:
                more, self.damage = b"", f"cannot decompress: {error}"
            self._kept += more
            self._ended = not more
        size = max(min(size, self.end - offset), 0)
        data = self._arena.take(size + PADDING)
        data[:size] = np.frombuffer(self._kept, np.uint8)[offset - self._start :][:size]
        return _padded(data, size)

    def forget(self, offset: int) -> None:
        offset = min(offset, self.end)
        del self._kept[: offset - self._start]
        self._start = offset


@contextlib.contextmanager
def open_bytes(path: str, compression: str) -> Iterator[BinaryIO]:
    """A file or standard input, decompressed."""
    # A reader of our own: Python aborts at exit if a thread is then waiting in sys.stdin.
    with open(os.dup(sys.stdin.fileno()) if path == "-" else path, "rb") as file:
        if compression == ".gz":
            yield cast(BinaryIO, gzip.GzipFile(fileobj=file))
        else:
            yield cast(BinaryIO, ZstdReader(file)) if compression else file
