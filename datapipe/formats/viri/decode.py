"""A segment's games as spans, and as rows in file order."""

from collections import Counter

import numpy as np

from datapipe.board.order import NO_SUSPICION
from datapipe.board.record import NO_SCORE, Rows
from datapipe.board.tile import new_tile
from datapipe.formats import spans as span
from datapipe.formats.base import Decoded, take_rows
from datapipe.formats.lanes.chains import sort_tile
from datapipe.formats.lanes.state import FAULT, new_state
from datapipe.formats.records.fixed_size import BAD_MOVE, BIG_SCORE, merged_faults
from datapipe.formats.records.record32 import RECORD_BYTES
from datapipe.formats.viri.games import FIRST_ROW, START, STATUS, find_games, read_opening
from datapipe.formats.viri.plies import fill_tile, find_illegal_move, open_spans
from datapipe.io.segment import Segment
from datapipe.jit.compile import ByteArray, Int64Array, Int64Table, inline, kernel
from datapipe.jit.memory import load16
from datapipe.runtime.arena import Arena


@inline
def _begin_span(line: Int64Array, start: int) -> None:
    line[span.START], line[span.SUSPICION], line[span.NEXT_PLY] = start, NO_SUSPICION, span.NO_GUESS


@kernel
def cut_games(data: ByteArray, games: Int64Table, step: int, spans: Int64Table) -> int:
    """Cut about every `step` bytes, where the false-zero rule carries nothing over. Return the count of spans.

    It is 0 if some game is damaged or has no move.
    """
    count = next_cut = 0
    for game in range(len(games) - 1):
        start = games[game, START]
        if games[game, STATUS] or games[game, FIRST_ROW] == games[game + 1, FIRST_ROW]:
            return 0
        if start >= next_cut and (game == 0 or _is_clean_cut(data, games, game)):
            _begin_span(spans[count], start)
            count, next_cut = count + 1, start + step - start % step
        spans[count - 1, span.STOP] = games[game + 1, START]
    return count


@inline
def _is_clean_cut(data: ByteArray, games: Int64Table, game: int) -> bool:
    score = load16(data, games[game, START] + RECORD_BYTES + 2)
    if score:
        return score != NO_SCORE
    plies_before = games[game, FIRST_ROW] - games[game - 1, FIRST_ROW]
    last_ply = read_opening(data, games[game - 1, START])[2].ply + plies_before - 1
    return bool(read_opening(data, games[game, START])[2].ply <= last_ply)


def cut_spans(segment: Segment, step: int) -> Int64Table:
    spans = span.new_spans(segment.size // step + 1)
    return spans[: cut_games(segment.data, find_games(segment.data), step, spans)]


@kernel
def play_games(data: ByteArray, spans: Int64Table, state: Int64Array, tile: Int64Array, rows: Rows) -> bool:
    """Put each span's rows at its ROW. Return whether all moves were legal."""
    open_spans(data, spans, state, tile, 0, len(spans), 0)
    used = 1
    while used:
        used = fill_tile(data, spans, state, tile)
        sort_tile(tile, used, spans, 1, rows)
    return bool(state[FAULT] == 0)


@kernel
def mark_illegal_games(data: ByteArray, games: Int64Table, rows: Rows) -> None:
    for game in range(len(games) - 1):
        start, stop = games[game, START], games[game + 1, START]
        if not games[game, STATUS] and find_illegal_move(data, start, stop, rows, games[game, FIRST_ROW]):
            games[game, STATUS] = BAD_MOVE


def _game_spans(games: Int64Table) -> Int64Table:
    """A span for each game, which is empty if the game is damaged or has no move.

    Each begins under no suspicion. `mark_order` later adds the false zeros that owe something to the game before.
    """
    spans, is_played = span.new_spans(len(games) - 1), (games[:-1, STATUS] == 0) & (np.diff(games[:, FIRST_ROW]) > 0)
    spans[:, span.START], spans[:, span.ROW] = games[:-1, START], games[:-1, FIRST_ROW]
    spans[:, span.STOP] = spans[:, span.LIMIT] = np.where(is_played, games[1:, START], games[:-1, START])
    spans[:, span.SUSPICION] = NO_SUSPICION
    return spans


def decode_games(segment: Segment, lossy: bool, arena: Arena) -> Decoded:
    games = find_games(segment.data)
    rows, spans = take_rows(arena, int(games[-1, FIRST_ROW])), _game_spans(games)
    if not play_games(segment.data, spans, new_state(), new_tile(), rows):
        mark_illegal_games(segment.data, games, rows)
        spans = _game_spans(games)
        play_games(segment.data, spans, new_state(), new_tile(), rows)
    statuses, clamped = games[:-1, STATUS], spans[:, span.CLAMPED]
    if not lossy:
        statuses[clamped > 0] |= BIG_SCORE
    decoded = Decoded(rows, changes=+Counter({"score clamped": int(clamped[statuses == 0].sum())}))
    if statuses.any():
        decoded.rows = rows[np.repeat(statuses == 0, np.diff(games[:, FIRST_ROW]))]
        decoded.faults = merged_faults(segment, "game", games[:, START], statuses, rows, games[:, FIRST_ROW])
    return decoded
