"""Where an output's bytes go: a file that appears whole, a pipe, or a device; compressed or not."""

import bz2
import contextlib
import lzma
import os
import stat
import sys
import zlib
from collections.abc import Iterator
from typing import Any, BinaryIO, Protocol

from datapipe.atomic import whole_file
from datapipe.io.seal import remove_seal
from datapipe.io.seekable import SeekableCompressor
from datapipe.io.urls import refuse_url
from datapipe.io.zip import ZipCompressor

_GZIP_HEADER = 16  # Added to the window's bits. That header holds no name and no time.


@contextlib.contextmanager
def open_output(path: str) -> Iterator[BinaryIO]:
    refuse_url(path)
    if path == "-":
        sys.stdout.flush()
        yield sys.stdout.buffer
    elif os.path.exists(path) and not os.path.isfile(path):  # Never replace a pipe or a device.
        with open(path, "wb", buffering=0) as file:
            yield file
    else:
        absolute = os.path.abspath(path)
        with whole_file(path) as whole:
            with contextlib.suppress(OSError):
                os.chmod(whole.name, stat.S_IMODE(os.stat(path).st_mode))
            yield whole
        remove_seal(absolute)


class _Compressor(Protocol):
    def compress(self, data: Any, /) -> bytes: ...

    def flush(self) -> bytes: ...


def _compressor(compression: str, name: str, threads: int) -> _Compressor:
    if compression == ".zst":
        return SeekableCompressor(threads)
    if compression == ".gz":
        return zlib.compressobj(wbits=_GZIP_HEADER + zlib.MAX_WBITS)
    if compression == ".zip":
        stem, suffix = os.path.splitext(os.path.basename(name))
        return ZipCompressor(stem if suffix.lower() == ".zip" else "positions")
    return bz2.BZ2Compressor() if compression == ".bz2" else lzma.LZMACompressor()


class Sink:
    """Unless it is finished, compressed data lacks its end, so that the reader of a pipe can tell that a run failed."""

    def __init__(self, file: BinaryIO, name: str, compression: str, threads: int) -> None:
        self._file, self._name = file, name
        self.bytes = 0  # After compression.
        self._compressor = _compressor(compression, name, threads) if compression else None

    def write(self, data: Any) -> None:
        self._put(self._compressor.compress(data) if self._compressor else data)

    def finish(self) -> None:
        if self._compressor:
            self._put(self._compressor.flush())

    def _put(self, data: Any) -> None:
        left = memoryview(data)
        self.bytes += len(left)
        try:
            while left:
                left = left[self._file.write(left) :]
            self._file.flush()
        except OSError as error:
            raise OSError(error.errno, error.strerror, self._name) from None
