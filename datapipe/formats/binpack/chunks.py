"""Finding a binpack's chunks without an index, so that a huge file opens as fast as a small one.

Piece n is the chunks that begin in the file's n-th mebibyte. To know where the first does, look back for a header
that another header follows, and walk on from there. A chunk much larger than that is shared out between chains.
"""

import threading
from typing import NamedTuple

import numpy as np

from datapipe.board.order import NO_SUSPICION
from datapipe.formats.base import PADDING, Fault, Piece, Reader, empty_piece
from datapipe.formats.binpack.decode import HEADER_BYTES, check_runs, run_faults
from datapipe.formats.binpack.lanes import RUN_FIELDS, STATUS, STOP, SUSPICION
from datapipe.jit.bits import lowest_bit
from datapipe.jit.compile import ByteArray, Int32Array, kernel
from datapipe.jit.memory import load32, load_block
from datapipe.jit.vectors import lane_bits

MAGIC = b"BINP"
PIECE_BYTES = 1 << 20  # Stockfish's chunks are just over this, so a piece has one of them at most.
MAX_CHUNK = 100 << 20
LARGE_CHUNK = 2 * PIECE_BYTES
_DAMAGE_STEP = 4 * PIECE_BYTES  # Bytes without a header are reported up to a multiple of this at a time.
_REMEMBERED = 1 << 17
_OVERHANG = 1 << 12  # How far such a chunk's last chain may go past a mebibyte.
WALK = 16  # Pieces.
MAGIC_NUMBER = int.from_bytes(MAGIC, "little")


class _Segment(NamedTuple):
    """A chunk with its header, or damage."""

    start: int
    end: int
    damage: str = ""


@kernel
def _find_magic(data: ByteArray, found: Int32Array) -> int:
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
    return [start + at for at in found[: _find_magic(data, found)].tolist()]


def _is_anchor(reader: Reader, at: int) -> bool:
    """Whether the `BINP` at an offset is followed, where its chunk would end, by another or by the file's end."""
    size = int.from_bytes(reader.read_bytes(at + len(MAGIC), 4), "little")
    if size > MAX_CHUNK:
        return False
    after = reader.read_bytes(at + HEADER_BYTES + size - 1, 1 + len(MAGIC))
    return len(after) == 1 or after[1:] == MAGIC


def _next_magic(reader: Reader, start: int, stop: int, *, anchor: bool = False) -> int | None:
    for at in range(start, stop, PIECE_BYTES):
        for found in _magics(reader, at, min(at + PIECE_BYTES, stop)):
            if not anchor or _is_anchor(reader, found):
                return found
    return None


def _end_of_data(reader: Reader, start: int, stop: int) -> int:
    """`stop`, or the file's end if that is sooner."""
    while start < stop:
        middle = (start + stop) // 2
        start, stop = (middle + 1, stop) if reader.read_bytes(middle, 1) else (start, middle)
    return start


def _segment(reader: Reader, at: int) -> _Segment | None:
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
            return _Segment(at, end)
        if after and _next_magic(reader, at + 1, end, anchor=True) is None:
            return _Segment(at, end)  # The damage is in what follows.
        damage = f"truncated: a chunk of {size} bytes ends early"
    return _Segment(at, _next_magic(reader, at + 1, end) or _end_of_data(reader, at, end), damage)


class ChunkCutter:
    def __init__(self) -> None:
        self._covering: dict[int, _Segment] = {}  # By piece: the segment that holds the byte just before its place.
        self._splits: dict[int, list[tuple[int, int]] | Fault] = {}  # By large chunk: chains' offsets and suspicions.
        self._splitting = threading.Lock()
        _find_magic(empty_piece().data, np.empty(0, np.int32))  # Compiles it on the thread that opens the file.

    def __call__(self, reader: Reader, index: int) -> Piece:
        low, high = index * PIECE_BYTES, (index + 1) * PIECE_BYTES
        runs: list[tuple[int, int, int]] = []
        faults = []
        segment = self._segment_before(reader, index) if index else self._step(reader, 0)
        while segment:
            start, end, damage = segment
            if not damage and end - start > LARGE_CHUNK:
                split = self._split(reader, segment)
                if isinstance(split, Fault):
                    faults += [split] * (start >= low)
                else:
                    part = index - start // PIECE_BYTES
                    (first, suspicion), (last, _) = split[part : part + 2]
                    runs += [(first, last, suspicion)] * (first < last)
            elif start >= low and damage:
                faults.append(Fault(start, end, damage))
            elif start >= low:
                runs.append((start + HEADER_BYTES, end, NO_SUSPICION))
            segment = self._step(reader, end) if end < high else None

        first = runs[0][0] if runs else low
        data = reader.read(first, runs[-1][1] - first if runs else 0)
        table = [(start - first, stop - first, stop - first, suspicion, 0) for start, stop, suspicion in runs]
        return Piece(data, first, faults, np.array(table, np.int64).reshape(-1, RUN_FIELDS))

    def _step(self, reader: Reader, at: int) -> _Segment | None:
        segment = self._covering.get(at // PIECE_BYTES + 1)
        if segment and segment.start == at:
            return segment
        segment = _segment(reader, at)
        if segment:
            if len(self._covering) > _REMEMBERED:
                self._covering.clear()
            for index in range(at // PIECE_BYTES + 1, segment.end // PIECE_BYTES + 1):
                self._covering[index] = segment
        return segment

    def _segment_before(self, reader: Reader, index: int) -> _Segment | None:
        """Walk on from a nearby piece whose start is known, since headers are cheap; or else look back for one."""
        segment, low = self._covering.get(index), index * PIECE_BYTES
        if segment is None:
            near = (self._covering.get(known) for known in range(index, max(index - WALK, 0), -1))
            segment = next(filter(None, near), None)
            if segment and segment.end - segment.start < PIECE_BYTES // 2:  # Small chunks would make it a long walk.
                segment = None
        stop, farthest = low, max(low - MAX_CHUNK - HEADER_BYTES, 0)
        while segment is None:
            start = max(stop - PIECE_BYTES - _OVERHANG, farthest)
            anchor = next((at for at in reversed(_magics(reader, start, stop)) if _is_anchor(reader, at)), None)
            if anchor is not None or start == farthest:
                segment = self._step(reader, start if anchor is None else anchor)
                break
            segment, stop = self._covering.get(start // PIECE_BYTES + 1), start
        while segment and segment.end < low:
            segment = self._step(reader, segment.end)
        return segment

    def _split(self, reader: Reader, chunk: _Segment) -> list[tuple[int, int]] | Fault:
        """Check a large chunk whole, once, and find its first chain in each piece that it reaches."""
        with self._splitting:
            if chunk.start not in self._splits:
                self._splits[chunk.start] = _split(reader, chunk)
            return self._splits[chunk.start]


def _split(reader: Reader, chunk: _Segment) -> list[tuple[int, int]] | Fault:
    size = chunk.end - chunk.start
    data = reader.read(chunk.start, size)
    chains = [(HEADER_BYTES, NO_SUSPICION)]
    for stop in range(PIECE_BYTES - chunk.start % PIECE_BYTES, size + PIECE_BYTES + 1, PIECE_BYTES):
        start, suspicion = chains[-1]
        run = np.array([[start, max(min(stop, size), start), size, suspicion, 0]], np.int64)
        check_runs(data, run)
        if run[0, STATUS]:
            return run_faults(chunk.start, run)[0]._replace(start=chunk.start)
        chains.append((int(run[0, STOP]), int(run[0, SUSPICION])))
    return [(chunk.start + at, suspicion) for at, suspicion in chains]
