"""Stockfish's .bin: 40-byte records of a Huffman-coded position and its labels."""

from collections import Counter

import numpy as np

from datapipe.board.lanewise import mark_chains
from datapipe.board.record import Rows
from datapipe.board.stage import new_stage
from datapipe.formats import bullet, marlin
from datapipe.formats.base import PADDING, Decoded, Piece
from datapipe.formats.bin.decode import RECORD_BYTES, unpack_records
from datapipe.formats.bin.encode import pack_records
from datapipe.formats.fitting import Capacity, fit
from datapipe.formats.records import RecordFormat
from datapipe.formats.source import Source
from datapipe.jit.arena import Arena
from datapipe.jit.compile import ByteArray

_CAPACITY = Capacity(chess960=False, max_clock=127, missing_ply=False, missing_result=False)
_SAMPLE_RECORDS = 64


def _true_format(piece: Piece, source: Source, arena: Arena) -> str | None:
    """The other format that people name .bin, if most of the piece's first records are its."""
    for name, format in (("bullet", bullet.FORMAT), ("marlin", marlin.FORMAT)):
        data = piece.data[-piece.offset % format.record_bytes :][: _SAMPLE_RECORDS * format.record_bytes + PADDING]
        sample = Piece(data if len(data) >= PADDING else piece.data, 0)
        if 2 * len(format.decode(sample, source, arena).rows) > sample.size // format.record_bytes:
            return name
    return None


class Bin(RecordFormat):
    record_bytes = RECORD_BYTES
    label_end = 39

    def unpack(self, data: ByteArray, rows: Rows, statuses: ByteArray) -> None:
        unpack_records(data, rows, statuses, new_stage())

    def decode(self, piece: Piece, source: Source, arena: Arena) -> Decoded:
        decoded = super().decode(piece, source, arena)
        mark_chains(decoded.rows)
        if (decoded.faults or not piece.size) and (name := _true_format(piece, source, arena)):
            cause = f'this is {name}format, not Stockfish\'s .bin; read it with --from {name} (format="{name}")'
            decoded.faults[0] = decoded.faults[0]._replace(cause=cause)
        return decoded

    def encode(self, rows: Rows, lossy: bool, changes: Counter[str]) -> ByteArray:
        data = np.zeros(len(rows) * RECORD_BYTES, np.uint8)
        pack_records(fit(rows, _CAPACITY, lossy, changes), data)
        return data


FORMAT = Bin()
