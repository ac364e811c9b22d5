"""Cutting what can only be read through, a pipe or a compressed file, into pieces as it comes."""

import itertools
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from datapipe.formats.base import PADDING, Cutter, Fault, Format, Piece
from datapipe.formats.faults import emptied
from datapipe.formats.readers import ForwardReader
from datapipe.jit.compile import ByteArray


def line_ends(data: ByteArray) -> NDArray[np.bool_]:
    """Whether each byte but the last ends a line, as LF does, and CR unless LF follows."""
    feeds = data == ord("\n")
    return feeds[:-1] | (data[:-1] == ord("\r")) & ~feeds[1:]


def cut_through(reader: ForwardReader, format: Format, cutter: Cutter) -> Iterator[Piece]:
    """Damage to the compression is the fault of a last piece, which has no data."""
    step, line, lost = format.piece_bytes, 1, []
    for index in itertools.count():
        reader.forget(index * step)
        piece = cutter(reader, index)
        last = len(reader.read((index + 1) * step, 1)) == PADDING
        if reader.damage:
            # A chunk or record that the damage cuts short is part of that fault, not one of its own.
            lost += [fault.start for fault in piece.faults if fault.end >= reader.end]
            piece.faults = [fault for fault in piece.faults if fault.end < reader.end]
            if piece.runs is None and piece.size and piece.offset + piece.size == reader.end:
                piece.data = reader.read(piece.offset, _whole_records(piece, format))
                lost.append(piece.offset + piece.size)
        if format.text:
            piece.line, line = line, line + int(np.count_nonzero(line_ends(piece.data)))
        yield piece
        if last:
            break
    if reader.damage:
        cause = f"{reader.damage.cause}; the decompressed data is lost from here on"
        yield emptied(piece, [Fault(min([reader.damage.start, *lost]), reader.end, cause)])


def _whole_records(piece: Piece, format: Format) -> int:
    """A size, near the piece's own, at which a record ends. Half a line could be read as a whole one."""
    start, look = piece.size, 1 << 8
    while start:
        start, look = max(piece.size - look, 0), 4 * look
        found = format.align(piece.data[start:], piece.offset + start)
        if 0 <= found <= piece.size - start:
            return start + found
    return 0
