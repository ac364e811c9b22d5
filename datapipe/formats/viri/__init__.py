"""viriformat: games, each a marlinformat record, then a move and White's score for each ply, then four zero bytes."""

import dataclasses
from collections import Counter

import numpy as np

from datapipe.board.lanewise import mark_chains
from datapipe.board.record import MAX_PLY, STARTS_CHAIN, Rows, load_board, load_label
from datapipe.board.tile import new_tile
from datapipe.formats.base import Decoded, Format, take_rows
from datapipe.formats.capacity import fit
from datapipe.formats.options import ReadOptions
from datapipe.formats.records import marlin
from datapipe.formats.records.fixed_size import BIG_SCORE, merged_faults
from datapipe.formats.records.marlin import store_record, turned_score
from datapipe.formats.records.record32 import RECORD_BYTES
from datapipe.formats.viri.games import (
    CLAMPED,
    FIRST_ROW,
    PLY_BYTES,
    START,
    STATUS,
    find_games,
    first_game,
    list_games,
    move_code,
)
from datapipe.formats.viri.play import new_players, play_games
from datapipe.io.segment import Segment
from datapipe.jit.compile import ByteArray, kernel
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
    decoding_kernels = first_game, list_games, play_games
    encoding_kernels = mark_chains, _pack

    def align(self, data: ByteArray, offset: int) -> int:
        return first_game(data)

    def decode(self, segment: Segment, options: ReadOptions, arena: Arena) -> Decoded:
        games = find_games(segment.data)
        rows = take_rows(arena, int(games[-1, FIRST_ROW]))
        play_games(segment.data, games, new_players(), new_tile(), rows)
        statuses, clamped = games[:-1, STATUS], games[:-1, CLAMPED]
        if not options.lossy:
            statuses[clamped > 0] |= BIG_SCORE
        decoded = Decoded(rows, changes=+Counter({"score clamped": int(clamped[statuses == 0].sum())}))
        if statuses.any():
            decoded.rows = rows[np.repeat(statuses == 0, np.diff(games[:, FIRST_ROW]))]
            decoded.faults = merged_faults(segment, "game", games[:, START], statuses)
        return decoded

    def encode(self, rows: Rows, lossy: bool, changes: Counter[str]) -> ByteArray:
        rows = fit(rows, _CAPACITY, lossy, changes)
        mark_chains(rows)
        data = np.empty(len(rows) * (RECORD_BYTES + 2 * PLY_BYTES), np.uint8)
        return data[: _pack(rows, data)].copy()


FORMAT = Viri()
