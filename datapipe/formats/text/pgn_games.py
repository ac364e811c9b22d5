"""From games of PGN to rows, in kernels. A game gives all its positions or none."""

from typing import NamedTuple

from datapipe.board.fen import NO_PLY
from datapipe.board.legality import play
from datapipe.board.moves import next_clock
from datapipe.board.order import NO_SUSPICION, judge_zero
from datapipe.board.record import (
    BLACK,
    FALSE_ZERO,
    LOSS,
    MAX_CLOCK,
    MAX_PLY,
    NO_MOVE,
    NO_RESULT,
    STARTS_CHAIN,
    Board,
    Label,
    Rows,
    load_label,
    other_result,
    set_flags,
    store_row,
)
from datapipe.board.san import read_san
from datapipe.board.uci import NOT_A_MOVE
from datapipe.formats.text.lines import UNSCORED, note_unread, store_fitted
from datapipe.formats.text.pgn_moves import END, SCORE, START, list_main_line
from datapipe.formats.text.pgn_scores import Conventions, contradicted_style, settle_scores
from datapipe.formats.text.pgn_syntax import (
    ILLEGAL_SAN,
    LONG_GAME,
    MAX_GAME,
    NOT_PGN,
    OTHER_RESULT,
    OTHER_VIEW,
    TRUNCATED,
    next_game,
    skip_gap,
)
from datapipe.formats.text.pgn_tags import first_position, read_tags
from datapipe.formats.text.results import FORFEIT, NOT_A_RESULT
from datapipe.formats.text.scores import FINE, rounded
from datapipe.io.segment import PADDING
from datapipe.jit.compile import ByteArray, Float64Array, Int64Array, Int64Table, inline, kernel, routine

NOTES = 5
NEXT_GAME, BLAMED, BLAMED_PLY, BLAMED_ROW, BLAMED_STYLE = range(NOTES)
"""What `read_games` keeps between calls, all 0 at first: where the next tags are; and the text, the ply, the game's row
and the style that a status is about."""


class GameTables(NamedTuple):
    """Room for working on one game."""

    line: Int64Table
    mentions: Int64Table
    votes: Int64Array  # One for each style.


@routine
def _replay(
    data: ByteArray, line: Int64Table, board: Board, first: Label, rows: Rows, lossy: bool, tally: Int64Array
) -> tuple[int, int]:
    """Store a row for each move of a main line. Return a status, and the index of the move that it is about."""
    ply, clock, result, flags, suspicion = first.ply, first.clock, first.result, first.flags, NO_SUSPICION
    for index in range(len(line)):
        move = read_san(board, data, line[index, START], line[index, END])
        if move < 0:  # The row is left for the message.
            store_row(rows, index, board, Label(0, NO_MOVE, min(max(ply, 0), MAX_PLY), min(clock, MAX_CLOCK), 0, 0, 0))
            return NOT_PGN if move == NOT_A_MOVE else ILLEGAL_SAN, index
        label = Label(rounded(line[index, SCORE]), move, ply, clock, result, flags, first.place + index)
        status = store_fitted(rows, index, board, label, lossy, tally)
        if status:
            return status, index
        false_zero, suspicion = judge_zero(load_label(rows, index), suspicion)
        set_flags(rows, index, FALSE_ZERO if false_zero else 0)
        board, clock = play(board, move), next_clock(board, move, clock)
        ply, result, flags = ply + (ply != NO_PLY), other_result(result), 0
    return 0, 0


@inline
def _agreed_result(tagged: int, ending: int, has_only_tags: bool) -> tuple[int, int]:
    """A status, and White's result from the Result tag and from the end of the moves."""
    if tagged == FORFEIT or (ending == FORFEIT and tagged == NO_RESULT):
        return 0, NO_RESULT
    if ending == NOT_A_RESULT:
        return TRUNCATED if tagged != NO_RESULT or has_only_tags else 0, NO_RESULT
    if tagged == NO_RESULT or ending in (NO_RESULT, tagged):
        return 0, ending if tagged == NO_RESULT else tagged
    return OTHER_RESULT + tagged - LOSS, NO_RESULT


@inline
def _read_game(
    data: ByteArray,
    start: int,
    tables: GameTables,
    rows: Rows,
    lossy: bool,
    given: Conventions,
    tally: Int64Array,
    notes: Int64Array,
) -> tuple[int, int, int]:
    """A status, where the game ends, and its count of rows. If its text is no PGN, it ends at the next game's tags."""
    limit, notes[BLAMED] = notes[NEXT_GAME], start
    if limit - start > MAX_GAME:
        return LONG_GAME, limit, 0
    status, moves_start, fen, tagged = read_tags(data, start, limit)
    if status:
        notes[BLAMED] = moves_start
        return status, limit, 0
    status, board, clock, ply = first_position(data, fen)
    if status:
        notes[BLAMED] = fen
        return status, limit, 0

    line, has_tags = tables.line, moves_start > start
    status, end, count, mentioned, ending = list_main_line(
        data, moves_start, limit, line, tables.mentions, has_tags, tagged == FORFEIT
    )
    notes[BLAMED] = end
    if status:
        return status, limit, 0
    status, result = _agreed_result(tagged, ending, has_tags and count == 0)
    if status:
        return status, end, 0

    white_sign, mentions = -1 if board.turn == BLACK else 1, tables.mentions[:mentioned]
    unread, first_unread = settle_scores(data, mentions, line[: count + 1], white_sign, given, tables.votes)
    notes[BLAMED_STYLE] = contradicted_style(line[: count + 1])
    if notes[BLAMED_STYLE] >= 0:
        return OTHER_VIEW, end, 0
    first = Label(UNSCORED, 0, ply, clock, other_result(result) if board.turn == BLACK else result, STARTS_CHAIN, start)
    status, index = _replay(data, line[:count], board, first, rows, lossy, tally)
    if status:
        notes[BLAMED], notes[BLAMED_PLY] = line[index, START], max(ply, board.turn) + index
        notes[BLAMED_ROW] = index
        return status, end, 0
    note_unread(tally, unread, first_unread)
    return 0, end, count


@kernel
def read_games(
    data: ByteArray,
    at: int,
    tables: GameTables,
    rows: Rows,
    unrounded_scores: Float64Array,
    count: int,
    lossy: bool,
    given: Conventions,
    tally: Int64Array,
    notes: Int64Array,
) -> tuple[int, int, int, int]:
    """Read on to the end or to a bad game. Return a status, that game's start and end, and the count of rows."""
    while at < len(data) - PADDING:
        if at >= notes[NEXT_GAME]:
            notes[NEXT_GAME] = next_game(data, at)
        start = at = skip_gap(data, at, notes[NEXT_GAME])
        if start < notes[NEXT_GAME]:
            status, at, added = _read_game(data, start, tables, rows[count:], lossy, given, tally, notes)
            if status:
                return status, start, at, count
            for index in range(added):
                unrounded_scores[count + index] = tables.line[index, SCORE] / FINE
            count += added
    return 0, at, at, count
