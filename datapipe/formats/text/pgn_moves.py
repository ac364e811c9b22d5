"""Listing the main line of a game of PGN, in kernels: where each move is written, and the scores in its comments."""

from datapipe.board.words import word
from datapipe.formats.text.lines import find_byte
from datapipe.formats.text.pgn_comments import add_mentions
from datapipe.formats.text.pgn_syntax import (
    MAX_GAME,
    NO_FIRST_MOVE,
    NOT_PGN,
    NULL_MOVE,
    OPEN_COMMENT,
    OPEN_VARIATION,
    skip_gap,
    starts_with,
)
from datapipe.formats.text.results import FORFEIT, NOT_A_RESULT, read_result
from datapipe.formats.text.scores import is_digit, is_letter, skip_digits
from datapipe.jit.compile import ByteArray, Int64Table, inline, routine
from datapipe.jit.memory import load8, load16

COLUMNS = 6
START, END, SCORE, RANK, CHECKED_STYLE, HAS_READ_COMMENT = range(COLUMNS)
"""A main line is a table with a row for each position. The first two columns say where the text of its move starts and
ends. `pgn_scores` fills the others: its fine score; how good a source that has; the style whose usual view it was read
in, or -1; and whether a score was read between the move before and its own."""

_SHORTEST_MOVE = len("e4 ")
_GLYPHS = tuple(b".!?+-=#$")
_JOINERS = tuple(b"-=:")
_ZERO_CASTLING, _ZERO_NULL, _DOTTED_P, _EP = map(word, ("0-0", "0000", ".p", "ep"))
_NULL_MOVES = word("--"), word("Z0")


def most_moves(size: int) -> int:
    """A bound on the positions that so many bytes hold."""
    return size // _SHORTEST_MOVE + 2


def main_line_rows(size: int) -> int:
    """It bounds a game's mentions too, since the shortest of them, `{1}`, is no shorter than a move."""
    return most_moves(min(size, MAX_GAME))


@inline
def _move_end(data: ByteArray, start: int) -> tuple[int, int]:
    """Where a move ends, less any `e.p.` or glyph that is joined to it; and where the next token may start."""
    after = start
    while is_letter(load8(data, after)) or is_digit(load8(data, after)) or load8(data, after) in _JOINERS:
        after += 1
    if data[after - 1] == ord("e") and load16(data, after) == _DOTTED_P:
        return after - 1, after + 2
    end = after
    while load8(data, end - 1) in _JOINERS:
        end -= 1
    return end - 2 if end - start >= 2 and load16(data, end - 2) == _EP else end, after


@inline
def _next_token(data: ByteArray, at: int, limit: int) -> int:
    """As `skip_gap`, which is not called for the usual single space before a move, a number or a comment."""
    after = at + (data[at] == ord(" "))
    byte = load8(data, after)
    is_usual = is_letter(byte) or is_digit(byte) or byte == ord("{")
    return after if is_usual and after < limit else skip_gap(data, at, limit)


@inline
def _number_end(data: ByteArray, at: int) -> int:
    """Where a move's number and its points end; or `at` if none is here. `0.5` is a result."""
    after = skip_digits(data, at)
    if after == at or data[after] != ord(".") or data[at] == ord("0"):
        return at
    while data[after] == ord("."):
        after += 1
    return after


@routine
def _ends_game(data: ByteArray, at: int, limit: int) -> bool:
    """Whether only comments follow."""
    at = skip_gap(data, at, limit)
    while at < limit and data[at] == ord("{"):
        at = skip_gap(data, find_byte(data, at, limit, ord("}")) + 1, limit)
    return at == limit


@routine
def list_main_line(
    data: ByteArray, at: int, limit: int, line: Int64Table, mentions: Int64Table, has_tags: bool, is_forfeit: bool
) -> tuple[int, int, int, int, int]:
    """Read up to a result or to `limit`. If the tags say that the game is a forfeit, a last `0-0` is no castling.

    Return a status, the place that it is about or else the game's end, the counts of moves and of mentions, and the
    result, FORFEIT or NOT_A_RESULT.
    """
    count = mentioned = depth = status = 0
    may_move = has_tags
    while not status:
        at = _next_token(data, at, limit)
        if at == limit:
            return OPEN_VARIATION if depth else 0, at, count, mentioned, NOT_A_RESULT
        byte, after = load8(data, at), _number_end(data, at)
        if after > at:
            may_move |= byte == ord("1") and data[at + 1] == ord(".")
        elif byte == ord("{"):
            after = find_byte(data, at, limit, ord("}")) + 1
            if after > limit:
                status = OPEN_COMMENT
            elif not depth:
                mentioned = add_mentions(data, at, after - 1, count, mentions, mentioned)
        elif is_forfeit and not depth and starts_with(data, at, _ZERO_CASTLING, 3) and _ends_game(data, at + 3, limit):
            return 0, limit, count, mentioned, FORFEIT
        elif load16(data, at) in _NULL_MOVES or starts_with(data, at, _ZERO_NULL, 4):
            status, after = 0 if depth else NULL_MOVE, at + 2
        elif is_letter(byte) or starts_with(data, at, _ZERO_CASTLING, 3):
            end, after = _move_end(data, at)
            if end == at + 1:
                status = NOT_PGN
            elif not may_move:
                status = NO_FIRST_MOVE
            elif end > at and not depth:
                line[count, START], line[count, END] = at, end
                count += 1
        elif byte == ord("(") or byte == ord(")"):
            depth, after = depth + 1 if byte == ord("(") else max(depth - 1, 0), at + 1
        elif byte in _GLYPHS or (byte == ord("/") and at > 0 and load8(data, at - 1) in _GLYPHS):  # As in `+/-`.
            after += 1
        else:
            result, after = read_result(data, at)
            if result != NOT_A_RESULT and not depth:
                return 0, after, count, mentioned, result
            if result == NOT_A_RESULT:  # A move's number without a point, or a glyph's after its `$`.
                after = skip_digits(data, at)
                status = NOT_PGN if after == at or data[after] == ord("-") or data[after] == ord("/") else 0
                may_move |= byte == ord("1") and after == at + 1
        at = at if status else after
    return status, at, count, mentioned, NOT_A_RESULT
