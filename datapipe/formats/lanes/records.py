"""Reading spans of records that all have one size, a tile at a time and in order."""

from collections.abc import Callable

from datapipe.board.record import ROW_BYTES
from datapipe.board.tile import PLACE, TAG, TILE_ROWS, mark_absent, put_rows
from datapipe.formats.lanes.state import FAULT, NEXT_SPAN, STOP_SPAN
from datapipe.formats.spans import READ, SALT, START, STOP, SpanReader
from datapipe.io.segment import PADDING
from datapipe.jit.compile import ByteArray, Int64Array, Int64Table, inline, routine, variant
from datapipe.jit.memory import load_halves, store_halves
from datapipe.jit.vectors import HALVES, LANES


@inline
def _begin(scratch: ByteArray, spans: Int64Table, state: Int64Array, tile: Int64Array, count: int, games: int) -> None:
    state[FAULT], state[NEXT_SPAN], state[STOP_SPAN] = 0, 0, count
    for number in range(count):
        spans[number, READ] = 0


@inline
def _fits(spans: Int64Table, state: Int64Array) -> bool:
    return bool(state[FAULT] == 0)


def record_reader(
    name: str, record_bytes: int, put: Callable[[ByteArray, int, int, int, Int64Array], bool]
) -> SpanReader:
    """`put(scratch, address, offset, count, tile)` copies in so many records, and says whether they are sound.

    The offset is that of the first within its span. The scratch has room for a tile of records.
    """

    @routine
    @variant(name)
    def fill_tile(scratch: ByteArray, spans: Int64Table, state: Int64Array, tile: Int64Array) -> int:
        while state[NEXT_SPAN] < state[STOP_SPAN]:
            number = state[NEXT_SPAN]
            span = spans[number]
            offset = span[READ] * record_bytes
            count = min((span[STOP] - span[START] - offset) // record_bytes, TILE_ROWS)
            if not count:
                state[NEXT_SPAN] += 1
                continue
            if not put(scratch, span[START] + offset, offset, count, tile):
                state[FAULT] = 1
                return 0
            span[READ] += count
            used = (count + LANES - 1) & -LANES
            for at in range(0, used, HALVES):
                places = load_halves(tile, PLACE + at)
                store_halves(tile, PLACE + at, places + span[SALT])
                store_halves(tile, TAG + at, places & 0 | number)
            for at in range(count, used):
                mark_absent(tile, at)
            return used
        return 0

    return SpanReader(name, _begin, fill_tile, _fits, (8 * record_bytes,), lambda _: TILE_ROWS * record_bytes + PADDING)


@inline
def _put_rows(scratch: ByteArray, address: int, offset: int, count: int, tile: Int64Array) -> bool:
    put_rows(address, count, tile)
    return True


ROWS = record_reader("rows", ROW_BYTES, _put_rows)
"""For positions that have been decoded already."""
