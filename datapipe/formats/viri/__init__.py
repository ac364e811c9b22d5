"""viriformat: games, each a marlinformat record, then a move and White's score for each ply, then four zero bytes."""

import dataclasses
from collections import Counter

import numpy as np

from datapipe.board.lanewise import mark_chains
from datapipe.board.record import MAX_PLY, STARTS_CHAIN, Rows, load_board, load_label
from datapipe.formats.base import Decoded, Format
from datapipe.formats.capacity import fit
from datapipe.formats.options import ReadOptions
from datapipe.formats.records import marlin
from datapipe.formats.records.marlin import store_record, turned_score
from datapipe.formats.records.record32 import RECORD_BYTES
from datapipe.formats.viri.decode import cut_games, cut_spans, decode_games, mark_illegal_games, play_games
from datapipe.formats.viri.games import PLY_BYTES, first_game, list_games, move_code
from datapipe.formats.viri.plies import READER
from datapipe.io.segment import Segment
from datapipe.jit.compile import ByteArray, Int64Table, kernel
from datapipe.jit.memory import store32
from datapipe.runtime.arena import Arena

_CAPACITY = dataclasses.replace(marlin.CAPACITY, move=True, missing_move=False, missing_ply=False)


@kernel
def _pack(rows: Rows, data: ByteArray) -> int:
    """Return how many bytes the games take."""
    end = 0
    for row in range(len(rows)):
        board, label = load_board(rows, row), load_label(rows, row)
        if label.flags & STARTS_CHAIN or label.ply == MAX_PLY:  # Agreeing with the mover could take that ply higher.
            store_record(data, end, board, label, 0)
            end += RECORD_BYTES + PLY_BYTES
        store32(data, end - PLY_BYTES, move_code(label.move) | turned_score(label.score, board.turn) << 16)
        store32(data, end, 0)
        end += PLY_BYTES
    return end


class Viri(Format):
    has_chains = True
    short_segment_bytes = 1 << 17
    packing = 1.4
    decoding_kernels = first_game, list_games, cut_games, play_games, mark_illegal_games
    span_reader = READER
    encoding_kernels = mark_chains, _pack

    def align(self, data: ByteArray, offset: int) -> int:
        return first_game(data)

    def decode(self, segment: Segment, options: ReadOptions, arena: Arena) -> Decoded:
        return decode_games(segment, bool(options.lossy), arena)

    def cut_spans(self, segment: Segment, step: int) -> Int64Table:
        return cut_spans(segment, step)

    def encode(self, rows: Rows, lossy: bool, changes: Counter[str]) -> ByteArray:
        rows = fit(rows, _CAPACITY, lossy, changes)
        mark_chains(rows)
        data = np.empty(len(rows) * (RECORD_BYTES + 2 * PLY_BYTES), np.uint8)
        return data[: _pack(rows, data)].copy()


FORMAT = Viri()
