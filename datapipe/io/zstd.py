"""Reading zstd a block at a time.

The library's stream reader takes a cut-off frame for the end, and its other reader puts no bound on what one call
returns. A block never gives more than 128 KiB, however few bytes it has.
"""

from collections.abc import Iterator
from typing import BinaryIO

import zstandard

MAX_WINDOW = 1 << 31  # What `zstd --long=31` writes.
_SKIPPABLE = 0x184D2A50  # And the fifteen numbers after it.
_REPEATED_BYTE = 1  # A block of this kind holds one byte, whatever its size says.
_SKIP_STEP = 1 << 20

TABLE_FRAME = _SKIPPABLE + 14  # The magic of the frame that holds a seek table.
_ENTRY_BYTES, _FOOTER_BYTES = 8, 9  # Of our seek tables.
_DESCRIPTOR = 4  # The offset of a frame's flags.
_LONG_DICTIONARY_ID, _SINGLE_SEGMENT = 0x03, 0x20  # Among those flags.
_NO_TABLE = "truncated: datapipe wrote this .zst, and its end, with the table of its frames, is missing"


def marked(frame: bytes) -> bytes:
    """The first frame of a file of ours, which says that a seek table must end the file.

    The mark is a dictionary number of four zero bytes. To any zstd reader that means no dictionary, and other writers
    leave the field out then. A frame of our own would stop programs that read only a file's first frame.
    """
    flags = frame[_DESCRIPTOR]
    at = _DESCRIPTOR + (1 if flags & _SINGLE_SEGMENT else 2)  # Otherwise the window's size comes first.
    return (
        frame[:_DESCRIPTOR] + bytes([flags | _LONG_DICTIONARY_ID]) + frame[_DESCRIPTOR + 1 : at] + bytes(4) + frame[at:]
    )


def _is_marked(header: bytes) -> bool:
    has_field = header[_DESCRIPTOR] & _LONG_DICTIONARY_ID == _LONG_DICTIONARY_ID
    return has_field and zstandard.get_frame_parameters(header).dict_id == 0


def _take(file: BinaryIO, size: int) -> bytes:
    data = file.read(size)
    if len(data) < size:
        raise EOFError("truncated: the file ends inside a zstd frame")
    return data


def _number(data: bytes) -> int:
    return int.from_bytes(data, "little")


def zstd_frames(file: BinaryIO) -> Iterator[bytes | None]:
    """The content, with None after each frame that has passed its checks. Raises EOFError or ZstdError."""
    decompressor = zstandard.ZstdDecompressor(max_window_size=MAX_WINDOW)
    magic = _take(file, 4)
    ours = 0  # The frames from a marked one on, while its table is still to come.
    while magic:
        magic += _take(file, 4 - len(magic))
        if _number(magic) & ~15 == _SKIPPABLE:
            size = _number(_take(file, 4))
            for left in range(size, 0, -_SKIP_STEP):
                _take(file, min(left, _SKIP_STEP))
            if ours and _number(magic) == TABLE_FRAME:
                if size != ours * _ENTRY_BYTES + _FOOTER_BYTES:
                    raise EOFError("datapipe wrote this .zst, and frames have been lost or added since")
                ours = 0
        elif magic == zstandard.FRAME_HEADER:
            header = magic + _take(file, 1)
            header += _take(file, zstandard.frame_header_size(header) - len(header))
            if ours and _is_marked(header):
                raise EOFError(_NO_TABLE)
            if ours or _is_marked(header):
                ours += 1
            yield from _frame(file, header, decompressor)
            yield None
        else:
            raise zstandard.ZstdError("no zstd frame begins here")
        magic = file.read(4)
    if ours:
        raise EOFError(_NO_TABLE)


def _frame(file: BinaryIO, header: bytes, decompressor: zstandard.ZstdDecompressor) -> Iterator[bytes]:
    parameters = zstandard.get_frame_parameters(header)
    if parameters.window_size > MAX_WINDOW:
        raise zstandard.ZstdError(f"a window of {parameters.window_size} bytes is past the limit of 2 GiB")
    frame, last = decompressor.decompressobj(), False
    frame.decompress(header)
    while not last:
        header = _take(file, 3)
        last, kind, size = bool(header[0] & 1), header[0] >> 1 & 3, _number(header) >> 3
        yield frame.decompress(header + _take(file, 1 if kind == _REPEATED_BYTE else size))
    if parameters.has_checksum:
        yield frame.decompress(_take(file, 4))
    if not frame.eof:
        raise zstandard.ZstdError("a frame does not end with its last block")
