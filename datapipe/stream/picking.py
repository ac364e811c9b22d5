"""A worker's task: moving a piece's picked rows, or their weights, into its share of a window."""

from typing import NamedTuple

import numpy as np

from datapipe.board.record import ROW_BYTES, ROW_WORDS, Rows, fields
from datapipe.jit.arena import Arena
from datapipe.jit.compile import Float64Array, Int32Array, Int64Array, kernel
from datapipe.jit.memory import address_of, end_streaming, load32, load64, prefetch, store32, stream_pair
from datapipe.sampling.select import list_picks
from datapipe.stream.sift import Survivors
from datapipe.stream.window import Share

_PREFETCHED = 32  # Rows.


class Member(NamedTuple):
    """A piece in a buffer."""

    survivors: Survivors
    source: int
    key: int  # The same in every round, so that each round goes on round the circle of the piece's rows.
    round: int


@kernel
def _copy_picks(
    rows: Rows,
    bins: Int32Array,
    have: Int64Array,
    take: Int64Array,
    key: int,
    round: int,
    scratch: Int32Array,
    picks: Int64Array,
    to_rows: Rows,
    to_bins: Int32Array,
) -> None:
    list_picks(bins, have, take, key, round, scratch, picks)
    for at in range(len(to_rows)):
        ahead = address_of(rows, load64(picks, min(at + _PREFETCHED, len(to_rows) - 1)) * ROW_WORDS)
        prefetch(ahead)
        prefetch(ahead + ROW_BYTES - 1)
        row = load64(picks, at)
        for word in range(0, ROW_WORDS, 2):
            first = row * ROW_WORDS + word
            stream_pair(to_rows, at * ROW_WORDS + word, load64(rows, first), load64(rows, first + 1))
        store32(to_bins, at, load32(bins, row))
    end_streaming()


def fill_share(share: Share, member: Member, take: Int64Array, arena: Arena) -> None:
    survivors, size = member.survivors, len(share.rows) + 2
    memory = arena.scratch.take(8 * size + 4 * (len(take) + len(survivors.bins)))
    picks, scratch = memory[: 8 * size].view(np.int64), memory[8 * size :].view(np.int32)
    source = survivors.rows, survivors.bins, survivors.have
    _copy_picks(*source, take, member.key, member.round, scratch, picks, share.rows, share.bins)


def write_weights(share: Share, weights: Float64Array) -> None:
    """A row's place has served its purpose, and now carries its weight to the batch."""
    fields(share.rows)["place"] = weights.astype(np.float32).view(np.uint32)[share.bins]
