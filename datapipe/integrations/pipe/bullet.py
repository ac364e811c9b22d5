"""A stream's batches as bulletformat. Each record is made straight from the shuffle, with no batch in between."""

from typing import Any

import numpy as np

from datapipe.board.record import NO_RESULT, unpack_board, unpack_label, words_at
from datapipe.errors import DataError
from datapipe.formats.records.bullet_encode import put_record
from datapipe.formats.records.record32 import RECORD_BYTES
from datapipe.jit.compile import ByteArray, Int64Array, compile_kernels, kernel
from datapipe.jit.memory import load64
from datapipe.runtime.arena import Arena
from datapipe.stream.batching.filling import Filler, fetch_ahead, locate
from datapipe.stream.batching.window import Shuffle

_LOCATED_AT_ONCE = 2048  # Their addresses stay in the first-level cache.


@kernel
def _fill_records(shuffle: Shuffle, start: int, records: ByteArray, scratch: Int64Array) -> bool:
    """Fill the records with the shuffle's rows from `start` on. Return whether they all have a result."""
    count, lacks_result = len(records) // RECORD_BYTES, False
    for first in range(0, count, len(scratch)):
        addresses = scratch[: min(len(scratch), count - first)]
        locate(shuffle, start + first, addresses)
        for at in range(len(addresses)):
            fetch_ahead(addresses, at, len(addresses))
            low, middle, high, black, labels, state = words_at(load64(addresses, at))
            board, label = unpack_board(low, middle, high, black, state), unpack_label(labels, state)
            put_record(records, (first + at) * RECORD_BYTES, board, label)
            lacks_result |= label.result == NO_RESULT
    return not lacks_result


class _Records:
    """Stands for `BatchArrays`. A batch is an array with a line of bytes for each record."""

    def __init__(self, size: int, arena: Arena) -> None:
        self._records = arena.empty(np.uint8, size, RECORD_BYTES)

    def fill(self, shuffle: Shuffle, start: int, first: int, stop: int) -> None:
        if not _fill_records(shuffle, start, self._records[first:stop].ravel(), np.empty(_LOCATED_AT_ONCE, np.int64)):
            raise DataError(
                "standard output: bulletformat needs a result, and some positions have none; --where has_result or "
                "--drop-unfit leaves out such positions, and --lossy writes a draw"
            )

    def batch(self, start: int, stop: int) -> ByteArray:
        return self._records[start:stop]


class BulletFiller(Filler):
    def __init__(self) -> None:
        super().__init__(None)
        self.row_bytes += RECORD_BYTES

    def compile(self) -> None:
        compile_kernels(_fill_records)

    def new_arrays(self, size: int, arena: Arena) -> Any:
        return _Records(size, arena)
