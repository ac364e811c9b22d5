"""Reading zstd so that a cut-off frame is an error. The library's own stream reader takes one for the end."""

from typing import BinaryIO

import zstandard

MAX_WINDOW = 1 << 31  # What `zstd --long=31` writes.
_INPUT_STEP = 1 << 12  # Four bytes can stand for 128 KiB, so this is at most 128 MiB.


class ZstdReader:
    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._decompressor = zstandard.ZstdDecompressor(max_window_size=MAX_WINDOW)
        self._frame: zstandard.ZstdDecompressionObj | None = None
        self._unused = b""

    def read1(self, size: int = -1) -> bytes:
        """The next bytes, however many; none at the end. Raises EOFError at any damage."""
        while packed := self._unused or self._file.read(_INPUT_STEP):
            frame = self._frame or self._decompressor.decompressobj()
            try:
                data = frame.decompress(packed)
            except zstandard.ZstdError as error:
                raise EOFError(str(error)) from None
            self._frame, self._unused = (None, frame.unused_data) if frame.eof else (frame, b"")
            if data:
                return data
        if self._frame:
            raise EOFError("the file ends inside a zstd frame")
        return b""
