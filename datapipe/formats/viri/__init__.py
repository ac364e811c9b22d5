"""viriformat: games, each a marlinformat record, then a move and White's score for each ply, then four zero bytes."""

import dataclasses
from collections import Counter

import numpy as np

from datapipe.board.lanewise import mark_chains
from datapipe.board.record import MAX_PLY, STARTS_CHAIN, Rows, load_board, load_label
from datapipe.board.stage import new_stage
from datapipe.formats import marlin
from datapipe.formats.base import Decoded, Format, Piece, take_rows
from datapipe.formats.fitting import fit
from datapipe.formats.listed import RECORD_BYTES
from datapipe.formats.marlin import store_record, turned_score
from datapipe.formats.records import BIG_SCORE, merged_faults
from datapipe.formats.source import Source
from datapipe.formats.viri.games import CLAMPED, FIRST_ROW, PLY_BYTES, START, STATUS, find_games, first_game, move_code
from datapipe.formats.viri.play import new_players, play_games
from datapipe.jit.arena import Arena
from datapipe.jit.compile import ByteArray, kernel
from datapipe.jit.memory import store32

_CAPACITY = dataclasses.replace(marlin.CAPACITY, move=True, missing_move=False)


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
    packing = 1.4

    def align(self, data: ByteArray, offset: int) -> int:
        return first_game(data)

    def decode(self, piece: Piece, source: Source, arena: Arena) -> Decoded:
        if not piece.size:
            first_game(piece.data)
        games = find_games(piece.data)
        rows = take_rows(arena, int(games[-1, FIRST_ROW]))
        play_games(piece.data, games, new_players(), new_stage(), rows)
        statuses, clamped = games[:-1, STATUS], games[:-1, CLAMPED]
        if not source.lossy:
            statuses[clamped > 0] |= BIG_SCORE
        decoded = Decoded(rows, changes=+Counter({"score clamped": int(clamped[statuses == 0].sum())}))
        if statuses.any():
            decoded.rows = rows[np.repeat(statuses == 0, np.diff(games[:, FIRST_ROW]))]
            decoded.faults = merged_faults(piece, "game", games[:, START], statuses)
        return decoded

    def encode(self, rows: Rows, lossy: bool, changes: Counter[str]) -> ByteArray:
        rows = fit(rows, _CAPACITY, lossy, changes)
        mark_chains(rows)
        data = np.empty(len(rows) * (RECORD_BYTES + 2 * PLY_BYTES), np.uint8)
        return data[: _pack(rows, data)].copy()


FORMAT = Viri()
