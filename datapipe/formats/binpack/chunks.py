"""Finding a binpack's chunks without an index, so that a huge file opens as fast as a small one.

Segment n is the chunks that begin in the file's n-th mebibyte. To know where the first does, look back for a header
that another header follows, and walk on from there. A chunk much larger than that is shared out between chains.
"""

import threading
from typing import NamedTuple

import numpy as np

from datapipe.board.order import NO_SUSPICION
from datapipe.formats.binpack.decode import HEADER_BYTES, Chunks, whole_chunks
from datapipe.formats.spans import END, END_SUSPICION, LIMIT
from datapipe.io.segment import PADDING, Fault, Reader, Segment
from datapipe.jit.bits import lowest_bit
from datapipe.jit.compile import ByteArray, Int32Array, kernel
from datapipe.jit.memory import load32, load_block
from datapipe.jit.vectors import LANES, lane_bits

MAGIC = b"BINP"
SEGMENT_BYTES = 1 << 20  # Stockfish's chunks are just over this, so a segment has one of them at most.
MAX_CHUNK = 100 << 20
LARGE_CHUNK = 2 * SEGMENT_BYTES
_DAMAGE_STEP = 4 * SEGMENT_BYTES  # Bytes without a header are reported up to a multiple of this at a time.
_REMEMBERED = 1 << 17
WALK = 16  # Segments.
MAGIC_NUMBER = int.from_bytes(MAGIC, "little")


class _Extent(NamedTuple):
    """A chunk with its header, or damage."""

    start: int
    end: int
    damage: str = ""


@kernel
def find_magic(data: ByteArray, found: Int32Array) -> int:
    count = 0
    for start in range(0, len(data) - PADDING, 32):
        opens, closes = load_block(data, start), load_block(data, start + 3)
        near = lane_bits((opens == MAGIC_NUMBER & 0xFF) & (closes == MAGIC_NUMBER >> 24))
        while near:
            at = start + lowest_bit(near)
            if load32(data, at) == MAGIC_NUMBER:
                found[count] = at
                count += 1
            near &= near - 1
    return count


def _magics(reader: Reader, start: int, stop: int) -> list[int]:
    """Where `BINP` begins, from `start` up to `stop`."""
    data = reader.read(start, stop - start + len(MAGIC) - 1)
    found = np.empty(len(data) // len(MAGIC), np.int32)
    return [start + at for at in found[: find_magic(data, found)].tolist()]


def _is_anchor(reader: Reader, at: int) -> bool:
    """Whether the `BINP` at an offset is followed, where its chunk would end, by another or by the file's end."""
    size = int.from_bytes(reader.read_bytes(at + len(MAGIC), 4), "little")
    if size > MAX_CHUNK:
        return False
    after = reader.read_bytes(at + HEADER_BYTES + size - 1, 1 + len(MAGIC))
    return len(after) == 1 or after[1:] == MAGIC


def _next_magic(reader: Reader, start: int, stop: int, *, anchor: bool = False) -> int | None:
    for at in range(start, stop, SEGMENT_BYTES):
        for found in _magics(reader, at, min(at + SEGMENT_BYTES, stop)):
            if not anchor or _is_anchor(reader, found):
                return found
    return None


def _end_of_data(reader: Reader, start: int, stop: int) -> int:
    """`stop`, or the file's end if that is sooner."""
    while start < stop:
        middle = (start + stop) // 2
        start, stop = (middle + 1, stop) if reader.read_bytes(middle, 1) else (start, middle)
    return start


def _extent(reader: Reader, at: int) -> _Extent | None:
    """What begins at an offset where a chunk should; None at the file's end."""
    header = reader.read_bytes(at, HEADER_BYTES)
    if not header:
        return None
    size = int.from_bytes(header[len(MAGIC) :], "little")
    end = (at // _DAMAGE_STEP + 2) * _DAMAGE_STEP
    if not MAGIC.startswith(header[: len(MAGIC)]):
        damage = "no chunk begins here: expected the bytes BINP"
    elif len(header) < HEADER_BYTES:
        damage = "truncated: the file ends inside a chunk's header"
    elif size > MAX_CHUNK:
        damage = f"a chunk of {size} bytes is past the limit of {MAX_CHUNK >> 20} MiB"
    else:
        end = at + HEADER_BYTES + size
        after = reader.read_bytes(end - 1, 1 + len(MAGIC))
        if len(after) == 1 or after[1:] == MAGIC:
            return _Extent(at, end)
        if after and _next_magic(reader, at + 1, end, anchor=True) is None:
            return _Extent(at, end)  # The damage is in what follows.
        damage = f"truncated: a chunk of {size} bytes ends early"
    return _Extent(at, _next_magic(reader, at + 1, end) or _end_of_data(reader, at, end), damage)


class ChunkCutter:
    def __init__(self) -> None:
        self._covering: dict[int, _Extent] = {}  # By segment: the extent that holds the byte just before its place.
        self._splits: dict[int, list[tuple[int, int]] | Fault] = {}  # By large chunk: chains' offsets and suspicions.
        self._splitting = threading.Lock()

    def __call__(self, reader: Reader, index: int) -> Segment:
        low, high = index * SEGMENT_BYTES, (index + 1) * SEGMENT_BYTES
        runs: list[tuple[int, int, int]] = []
        faults = []
        extent = self._extent_before(reader, index) if index else self._step(reader, 0)
        while extent:
            start, end, damage = extent
            if not damage and end - start > LARGE_CHUNK:
                split = self._split(reader, extent)
                if isinstance(split, Fault):
                    faults += [split] if start >= low else []
                else:
                    part = index - start // SEGMENT_BYTES
                    (first, suspicion), (last, _) = split[part : part + 2]
                    runs += [(first, last, suspicion)] if first < last else []
            elif start >= low and damage:
                faults.append(Fault(start, end, damage))
            elif start >= low:
                runs.append((start + HEADER_BYTES, end, NO_SUSPICION))
            extent = self._step(reader, end) if end < high else None

        first = runs[0][0] if runs else low
        data = reader.read(first, runs[-1][1] - first if runs else 0)
        chunks = whole_chunks([(start - first, stop - first, suspicion) for start, stop, suspicion in runs])
        return Chunks(data, first, faults, chunks=chunks)

    def _step(self, reader: Reader, at: int) -> _Extent | None:
        extent = self._covering.get(at // SEGMENT_BYTES + 1)
        if extent and extent.start == at:
            return extent
        extent = _extent(reader, at)
        if extent:
            if len(self._covering) > _REMEMBERED:
                self._covering.clear()
            for index in range(at // SEGMENT_BYTES + 1, extent.end // SEGMENT_BYTES + 1):
                self._covering[index] = extent
        return extent

    def _extent_before(self, reader: Reader, index: int) -> _Extent | None:
        """Walk on from a nearby segment whose start is known, since headers are cheap; or else look back for one."""
        extent, low = self._covering.get(index), index * SEGMENT_BYTES
        if extent is None:
            near = (self._covering.get(known) for known in range(index, max(index - WALK, 0), -1))
            extent = next(filter(None, near), None)
            if extent and extent.end - extent.start < SEGMENT_BYTES // 2:  # Small chunks would make it a long walk.
                extent = None
        stop, farthest = low, max(low - MAX_CHUNK - HEADER_BYTES, 0)
        while extent is None:
            start = max(stop - SEGMENT_BYTES, farthest)
            anchor = next((at for at in reversed(_magics(reader, start, stop)) if _is_anchor(reader, at)), None)
            if anchor is not None or start == farthest:
                extent = self._step(reader, start if anchor is None else anchor)
                break
            extent, stop = self._covering.get(start // SEGMENT_BYTES), start
        while extent and extent.end < low:
            extent = self._step(reader, extent.end)
        return extent

    def _split(self, reader: Reader, chunk: _Extent) -> list[tuple[int, int]] | Fault:
        """Check a large chunk whole, once, and find its first chain in each segment that it reaches."""
        with self._splitting:
            if chunk.start not in self._splits:
                self._splits[chunk.start] = _split(reader, chunk)
            return self._splits[chunk.start]


def _split(reader: Reader, chunk: _Extent) -> list[tuple[int, int]] | Fault:
    size = chunk.end - chunk.start
    data = reader.read(chunk.start, size)
    chains = [(HEADER_BYTES, NO_SUSPICION)]
    for stop in range(SEGMENT_BYTES - chunk.start % SEGMENT_BYTES, size + SEGMENT_BYTES + 1, SEGMENT_BYTES):
        start, suspicion = chains[-1]
        part = Chunks(data, chunk.start, chunks=whole_chunks([(start, max(min(stop, size), start), suspicion)]))
        part.chunks[:, LIMIT] = size  # The part's last chain may go on past its stop.
        spans = part.guess_spans(LANES)
        if faults := part.prove(spans):
            return faults[0]._replace(start=chunk.start)
        chains.append((int(spans[-1, END]), int(spans[-1, END_SUSPICION])))
    return [(chunk.start + at, suspicion) for at, suspicion in chains]
