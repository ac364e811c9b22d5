"""Decompressing in bounded memory, and holding back data until the checksum that follows it has passed."""

import bz2
import lzma
import re
import tarfile
import zipfile
import zlib
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any, BinaryIO

import zstandard

from datapipe.io.tar import tar_members
from datapipe.io.zip import UnusableZip, zip_member
from datapipe.io.zstd import MAX_WINDOW, zstd_frames

HELD_BACK = 16 << 20
"""Nothing of a frame is handed on until its checksum has passed, or until this much more of it has been read."""
_DOUBTFUL_END = 1 << 16  # A flipped bit near the end of a file can look like a cut, after some wrong data.
_INPUT_STEP, _OUTPUT_STEP = 1 << 16, 1 << 20


class Broken(Exception):
    """Damage that ends a compressed file. The content from `start` on is not to be trusted."""

    def __init__(self, start: int, cause: str) -> None:
        self.start, self.cause = start, cause


class _BadData(Exception):
    pass


def _gzip_members(file: BinaryIO) -> Iterator[bytes | None]:
    """As `zstd_frames`. The gzip module does not show where a member ends, and takes zeroed ones for padding."""
    packed = file.read(_INPUT_STEP)
    while True:
        member = zlib.decompressobj(16 + zlib.MAX_WBITS)
        while not member.eof:
            data = member.decompress(packed, _OUTPUT_STEP)
            if not (data or packed or member.eof):
                raise EOFError("truncated: the file ends inside gzip data")
            yield data
            if not member.eof:
                packed = member.unconsumed_tail or file.read(_INPUT_STEP)
        yield None
        if not (packed := member.unused_data or file.read(_INPUT_STEP)):
            return


def _streams(
    file: BinaryIO, kind: str, start: Callable[[], bz2.BZ2Decompressor | lzma.LZMADecompressor], padding: bytes = b""
) -> Iterator[bytes | None]:
    """As `zstd_frames`. The bz2 and lzma modules' own files ignore a damaged stream that follows a sound one."""
    packed = b""
    while True:
        stream = start()
        while not stream.eof:
            if stream.needs_input and not (packed := packed or file.read(_INPUT_STEP)):
                raise EOFError(f"truncated: the file ends inside {kind} data")
            try:
                data, packed = stream.decompress(packed, _OUTPUT_STEP), b""
            except OSError as error:  # The bz2 module has no exception of its own.
                raise _BadData(error) from None
            yield data
        yield None
        packed = stream.unused_data.lstrip(padding)
        while not packed:
            if not (packed := file.read(_INPUT_STEP)):
                return
            packed = packed.lstrip(padding)


def _xz_decompressor() -> lzma.LZMADecompressor:
    return lzma.LZMADecompressor(lzma.FORMAT_XZ, memlimit=MAX_WINDOW)


def _games_in_tar(file: BinaryIO) -> Iterator[bytes | None]:
    """As `zstd_frames`, for the archive's files one after another, with an empty line after each."""
    try:
        for name, member in tar_members(file):
            suffixes = re.search(r"\.pgn(\.(?:bz2|gz|xz|zst))?$", name.lower())
            if not (member and suffixes):
                raise UnusableZip(f"a .tar may hold only PGN files, and {name!r} is not one; unpack it")
            if suffixes[1]:
                yield from _FRAMES[suffixes[1]](member)
            while data := member.read(_OUTPUT_STEP):
                yield data
            yield from (b"\n\n", None)
    except tarfile.TarError as error:
        raise EOFError(f"truncated or damaged .tar: {error}") from None


_FRAMES: dict[str, Callable[[Any], Iterator[bytes | None]]] = {
    ".zst": zstd_frames,
    ".gz": _gzip_members,
    ".bz2": lambda file: _streams(file, "bzip2", bz2.BZ2Decompressor),
    ".xz": lambda file: _streams(file, "xz", _xz_decompressor, padding=b"\0"),
    ".zip": zip_member,
    ".tar": _games_in_tar,
}


def _as_it_is(file: BinaryIO) -> Iterator[bytes]:
    given = 0
    try:
        while data := file.read1(_OUTPUT_STEP):  # type: ignore[attr-defined]
            given += len(data)
            yield data
    except EOFError as error:  # It fails its seal.
        raise Broken(given, str(error)) from None


def unpack(file: BinaryIO, compression: str, known: Broken | None = None) -> Iterator[bytes]:
    """A file's content. Raises Broken; at once on reaching the frame of an error that is `known` from before."""
    if not compression:
        yield from _as_it_is(file)
        return
    held: deque[bytes] = deque()
    frame_start = given = end = 0
    try:
        for data in _FRAMES[compression](file):
            if known and frame_start >= known.start:
                raise known
            if data is None:
                frame_start = end
            elif data:
                held.append(data)
                end += len(data)
            while held and (data is None or end - given - len(held[0]) >= HELD_BACK):
                given += len(held[0])
                yield held.popleft()
    except EOFError as error:  # What came before the cut is sound, though its checksum is gone.
        rest = b"".join(held)[:-_DOUBTFUL_END]
        yield rest
        raise Broken(given + len(rest), str(error) or "truncated: the compressed data ends early") from None
    except (zlib.error, zstandard.ZstdError, lzma.LZMAError, zipfile.BadZipFile, _BadData) as error:
        raise Broken(frame_start, f"cannot decompress: {error}") from None
