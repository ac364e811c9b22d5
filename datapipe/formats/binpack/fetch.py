"""Reading a piece from disk inside a kernel, so that it needs no Python.

It gives the piece that `ChunkCutter` would, or declines: at damage, a large chunk, very many chunks, or a failed read.
"""

import os

import numpy as np

from datapipe.board.order import NO_SUSPICION
from datapipe.formats.base import PADDING
from datapipe.formats.binpack.chunks import LARGE_CHUNK, MAGIC_NUMBER, PIECE_BYTES, WALK
from datapipe.formats.binpack.decode import HEADER_BYTES
from datapipe.formats.binpack.lanes import LIMIT, START, STATUS, STOP, SUSPICION
from datapipe.jit.compile import ByteArray, Int64Array, routine
from datapipe.jit.memory import address_of, load32, load_at, store8, store_at
from datapipe.jit.system import close_file, open_file, read_at

DECLINED = -2
DATA_BYTES = PIECE_BYTES + LARGE_CHUNK + PADDING
MOST_RUNS = 1024

# A label's int64s are the file's size, its path's offset, and for each piece 1 more than the start of the chunk that
# holds the byte before its place, or 0. Workers that find the same chunk write the same number.
_SIZE, _PATH, _COVERING = 0, 8, 16
_HEADER_PLACE = DATA_BYTES - HEADER_BYTES  # In the data.
_LOOK = 1 << 16


class FileLabel:
    """What `fetch_piece` knows of a file. Keep it alive while a kernel has its address."""

    def __init__(self, path: str, size: int) -> None:
        name, words = np.frombuffer(os.fsencode(path), np.uint8), 3 + size // PIECE_BYTES
        self._words = np.zeros(words + len(name) // 8 + 1, np.int64)
        self._words[:2] = size, 8 * words
        self._words[words:].view(np.uint8)[: len(name)] = name
        self.address = self._words.ctypes.data


@routine
def _chunk_end(file: int, size: int, at: int, data: ByteArray) -> int:
    """Where an ordinary chunk that begins at an offset ends, or DECLINED."""
    if read_at(file, address_of(data, _HEADER_PLACE), HEADER_BYTES, at) != HEADER_BYTES:
        return DECLINED
    end = at + HEADER_BYTES + load32(data, _HEADER_PLACE + 4)
    return end if load32(data, _HEADER_PLACE) == MAGIC_NUMBER and end - at <= LARGE_CHUNK and end <= size else DECLINED


@routine
def _is_border(file: int, size: int, at: int, data: ByteArray) -> bool:
    return at == size or (at >= 0 and _chunk_end(file, size, at, data) >= 0)


@routine
def _chunk_before(file: int, label: int, index: int, data: ByteArray) -> int:
    """The start of a chunk from which to walk to a piece: a known one nearby, or the last that another follows."""
    size, stop = load_at(label + _SIZE), index * PIECE_BYTES
    for known in range(index, max(index - WALK, 0), -1):
        if load_at(label + _COVERING + 8 * known):
            return load_at(label + _COVERING + 8 * known) - 1
    while stop > max(index * PIECE_BYTES - LARGE_CHUNK, 0):
        stop -= _LOOK
        for at in range(read_at(file, address_of(data, 0), _LOOK + 3, stop) - 4, -1, -1):
            if load32(data, at) == MAGIC_NUMBER and _is_border(
                file, size, _chunk_end(file, size, stop + at, data), data
            ):
                return stop + at
    return DECLINED if index else 0


@routine
def _cut(file: int, label: int, index: int, data: ByteArray, runs: Int64Array) -> int:
    size, low, count, first = load_at(label + _SIZE), index * PIECE_BYTES, 0, 0
    at = _chunk_before(file, label, index, data)
    while 0 <= at < min(low + PIECE_BYTES, size):
        end = _chunk_end(file, size, at, data)
        if end - at >= PIECE_BYTES // 2:  # Small chunks would make a long walk.
            for covered in range(at // PIECE_BYTES + 1, end // PIECE_BYTES + 1):
                store_at(label + _COVERING + 8 * covered, at + 1)
        if at >= low:
            if count == len(runs):
                return DECLINED
            first = first if count else at + HEADER_BYTES
            run, count = runs[count], count + 1
            run[START], run[SUSPICION], run[STATUS] = at + HEADER_BYTES - first, NO_SUSPICION, 0
            run[STOP] = run[LIMIT] = end - first
        at = end
    length = at - first if count else 0
    if not _is_border(file, size, at, data) or read_at(file, address_of(data, 0), length, first) != length:
        return DECLINED
    for place in range(length, length + PADDING):
        store8(data, place, 0)
    return count


@routine
def fetch_piece(label: int, index: int, data: ByteArray, runs: Int64Array) -> int:
    """Fill in a piece's data, which has DATA_BYTES, and its runs. Return their count, or DECLINED."""
    file = open_file(label + load_at(label + _PATH))
    if file < 0:
        return DECLINED
    count = _cut(file, label, index, data, runs)
    close_file(file)
    return count
