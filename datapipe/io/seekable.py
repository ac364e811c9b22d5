"""zstd's seekable format: independent frames, and then a table of their sizes in a frame that other readers skip."""

import functools
import struct
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import zstandard
from numpy.typing import NDArray
from xxhash import xxh64_intdigest

from datapipe.io.readers import SizedReader, copy_start
from datapipe.io.segment import Fault, Segment
from datapipe.io.zstd import TABLE_FRAME, marked
from datapipe.runtime.pool import ThreadPool

FRAME_BYTES = 1 << 18
"""The content of each frame that we write. Finding a segment's ends decompresses a frame or two beyond them."""
MAX_FRAME = 4 << 20
"""A file with larger frames is read in order, since each of its segments would cost the decompression of many."""
_MAX_FRAMES = 1 << 24
_KEPT_BYTES = 12 << 20  # Of decompressed frames, by one reader.
_FRAMES_A_THREAD = 8  # So many are gathered for each thread before they are compressed.
_MOST_THREADS = 8

_HEADER = struct.Struct("<II")  # The magic of a skippable frame, and the size of the rest of it.
_FOOTER = struct.Struct("<IBI")  # The count of frames, flags, and the magic of the table.
_TABLE_MAGIC = 0x8F92EAB1
_HAS_CHECKSUMS, _RESERVED_FLAGS = 0x80, 0x7C


def _compress(content: bytearray) -> bytes:
    return zstandard.ZstdCompressor(write_checksum=True).compress(content)


class SeekableCompressor:
    """Its bytes depend on the content alone, not on the threads or on how the content is handed in."""

    def __init__(self, threads: int) -> None:
        self._threads = min(threads, _MOST_THREADS)
        self._waiting, self._entries = bytearray(), bytearray()
        self._last_byte = b""  # It is held back, so that the output of a run that fails never ends with a whole frame.

    def compress(self, data: Any) -> bytes:
        self._waiting += memoryview(data)
        count = len(self._waiting) // FRAME_BYTES
        return self._frames(count) if count >= self._threads * _FRAMES_A_THREAD else b""

    def flush(self) -> bytes:
        count = -(-len(self._waiting) // FRAME_BYTES)
        frames = self._frames(count if self._entries else max(count, 1))
        table = bytes(self._entries) + _FOOTER.pack(len(self._entries) // 8, 0, _TABLE_MAGIC)
        return frames + self._last_byte + _HEADER.pack(TABLE_FRAME, len(table)) + table

    def _frames(self, count: int) -> bytes:
        contents = [self._waiting[at : at + FRAME_BYTES] for at in range(0, count * FRAME_BYTES, FRAME_BYTES)]
        del self._waiting[: count * FRAME_BYTES]
        with ThreadPool(self._threads) as pool:
            frames = list(pool.in_order((functools.partial(_compress, content) for content in contents), count))
        if not self._entries:
            frames[0] = marked(frames[0])
        for frame, content in zip(frames, contents, strict=True):
            self._entries += struct.pack("<II", len(frame), len(content))
        packed = b"".join([self._last_byte, *frames])
        self._last_byte = packed[-1:]
        return packed[:-1]


@dataclass(frozen=True, eq=False)
class SeekTable:
    """Where each frame begins, and where the last one ends."""

    in_file: NDArray[np.int64]
    in_content: NDArray[np.int64]
    checksums: NDArray[np.uint32] | None

    @property
    def content_size(self) -> int:
        return int(self.in_content[-1])

    @classmethod
    def read(cls, reader: SizedReader) -> Self | None:
        """The table of a file, if it has one that accounts for all its bytes and whose frames suit us.

        Any other file is read in order. That needs no table, and it reports whatever damage there is.
        """
        if reader.size < _HEADER.size + _FOOTER.size:
            return None
        count, flags, magic = _FOOTER.unpack(reader.read_bytes(reader.size - _FOOTER.size, _FOOTER.size))
        columns = 3 if flags & _HAS_CHECKSUMS else 2
        size = 4 * columns * count + _FOOTER.size
        start = reader.size - size - _HEADER.size
        if magic != _TABLE_MAGIC or flags & _RESERVED_FLAGS or not 0 < count <= _MAX_FRAMES or start < 0:
            return None
        table = reader.read_bytes(start, reader.size - start)
        entries = np.frombuffer(table, "<u4", columns * count, _HEADER.size).reshape(count, columns)
        sizes = entries[:, :2]
        # Nothing would ever read a frame that is said to be empty, and so find that the table is wrong about it.
        if _HEADER.unpack_from(table) != (TABLE_FRAME, size) or sizes.min() == 0:
            return None
        if sizes[:, 0].max() > 2 * MAX_FRAME or sizes[:, 1].max() > MAX_FRAME:
            return None
        in_file, in_content = (np.append(0, column.cumsum(dtype=np.int64)) for column in sizes.T)
        return (
            cls(in_file, in_content, entries[:, 2].copy() if columns == 3 else None) if in_file[-1] == start else None
        )

    def frames(self, start: int, stop: int) -> range:
        """The frames that hold the content from `start` up to `stop`."""
        stop = min(stop, self.content_size)
        if start >= stop:
            return range(0)
        first, last = self.in_content.searchsorted((start, stop - 1), "right").tolist()
        return range(first - 1, last)


class FrameReader(SizedReader):
    """Reads a file's content. A damaged frame reads as zeros, so a segment must pass through `without_damage`."""

    def __init__(self, stored: SizedReader, table: SeekTable) -> None:
        super().__init__(table.content_size, stored.arena)
        self._stored, self._table = stored, table
        self._decompressor = zstandard.ZstdDecompressor()
        self._kept: dict[int, bytes] = {}
        self._kept_bytes = 0
        self._causes: dict[int, str] = {}  # For each frame that has been read: what is wrong with it, if anything.

    def fill(self, view: memoryview, offset: int) -> None:
        frames = self._table.frames(offset, offset + len(view))
        if frames:
            self._stored.prepare(int(self._table.in_file[frames.start]), int(self._table.in_file[frames.stop]))
        for frame in frames:
            count = copy_start(view, self._content(frame), offset - self._span(frame)[0])
            view, offset = view[count:], offset + count

    @property
    def damage(self) -> str:
        """What is wrong with the first damaged frame that has been read, if there is one."""
        return next(filter(None, self._causes.values()), "")

    def without_damage(self, segment: Segment) -> Segment:
        """The segment without the parts that lie in a damaged frame."""
        spans = [(segment.offset, segment.offset + segment.size), *(fault[:2] for fault in segment.faults)]
        frames = sorted({frame for span in spans for frame in self._table.frames(*span)})
        for frame in frames:
            if frame not in self._causes:
                self._content(frame)
        damaged = [frame for frame in frames if self._causes[frame]]
        return segment.without([Fault(*self._span(frame), self._causes[frame]) for frame in damaged])

    def _span(self, frame: int) -> tuple[int, int]:
        start, end = self._table.in_content[frame : frame + 2].tolist()
        return start, end

    def _content(self, frame: int) -> bytes:
        if frame not in self._kept:
            start, end = self._span(frame)
            try:
                content, cause = self._decompress(frame, end - start), ""
            except EOFError as error:  # It fails its seal.
                content, cause = bytes(end - start), str(error)
            except zstandard.ZstdError as error:
                content, cause = bytes(end - start), f"cannot decompress: {error}"
            self._kept[frame], self._causes[frame] = content, cause
            self._kept_bytes += len(content)
            while self._kept_bytes > _KEPT_BYTES:
                self._kept_bytes -= len(self._kept.pop(next(iter(self._kept))))
        return self._kept[frame]

    def _decompress(self, frame: int, size: int) -> bytes:
        start, end = self._table.in_file[frame : frame + 2].tolist()
        packed = self._stored.read_bytes(start, end - start)
        # The library would take as much memory as the frame's header asks for.
        fits = zstandard.frame_content_size(packed) in (size, -1)
        content = self._decompressor.decompress(packed, max_output_size=size, allow_extra_data=False) if fits else b""
        if len(content) != size:
            raise zstandard.ZstdError("a frame does not have the size that the seek table gives")
        if self._table.checksums is not None and xxh64_intdigest(content) & 0xFFFF_FFFF != self._table.checksums[frame]:
            raise zstandard.ZstdError("a frame does not match its checksum in the seek table")
        return content
