"""Stockfish's .bin: 40-byte records of a Huffman-coded position and its labels."""

from collections import Counter

import numpy as np

from datapipe.board.lanewise import mark_chains
from datapipe.board.record import Rows
from datapipe.formats.base import Decoded
from datapipe.formats.capacity import Capacity, fit
from datapipe.formats.options import ReadOptions
from datapipe.formats.records.bin_decode import RECORD_BYTES, unpack_records
from datapipe.formats.records.bin_encode import pack_records
from datapipe.formats.records.fixed_size import RecordFormat
from datapipe.io.segment import Segment
from datapipe.jit.compile import ByteArray
from datapipe.runtime.arena import Arena

_CAPACITY = Capacity(chess960=False, max_clock=127, missing_ply=False, missing_result=False)


class Bin(RecordFormat):
    record_bytes = RECORD_BYTES
    label_end = 39
    decoding_kernels = unpack_records, mark_chains
    encoding_kernels = (pack_records,)

    def unpack(self, data: ByteArray, rows: Rows, statuses: ByteArray) -> None:
        unpack_records(data, rows, statuses)

    def decode(self, segment: Segment, options: ReadOptions, arena: Arena) -> Decoded:
        decoded = super().decode(segment, options, arena)
        mark_chains(decoded.rows)
        return decoded

    def encode(self, rows: Rows, lossy: bool, changes: Counter[str]) -> ByteArray:
        data = np.zeros(len(rows) * RECORD_BYTES, np.uint8)
        pack_records(fit(rows, _CAPACITY, lossy, changes), data)
        return data


FORMAT = Bin()
