"""EPD's operations, and the free notes that collections of positions put among them, in kernels."""

from typing import NamedTuple

from datapipe.board.fen import ply_of, square_named
from datapipe.board.record import NO_MOVE, NO_SCORE, Board
from datapipe.board.san import read_san
from datapipe.board.uci import NO_MOVE_NAMES, NOT_A_MOVE
from datapipe.board.words import NOT_A_NUMBER, in_word, read_number, read_word, skip_space, word, word_end
from datapipe.formats.text.label_values import read_centipawns, read_result_label
from datapipe.formats.text.lines import LINE_CAUSES, UNSCORED, ends_line, widened
from datapipe.formats.text.results import NOT_A_RESULT
from datapipe.formats.text.scores import (
    HASH_MATE,
    M_MATE,
    MATE,
    MOST_MOVES_TO_MATE,
    NOT_A_SCORE,
    STRICT,
    WHOLE,
    is_digit,
    is_letter,
    is_sign,
    mate_in_moves,
    read_score,
)
from datapipe.formats.text.unread import continues_word, looks_like_score
from datapipe.jit.compile import ByteArray, inline, routine
from datapipe.jit.memory import load8, load16

EPD_MATE = 32767  # Less the plies to it.

CAUSES = (
    *LINE_CAUSES,
    "expected `| score | result`, `[result]` or EPD operations after the FEN",
    "the score must be a whole number",
    "the result must be 1.0, 0.5 or 0.0, or 1-0, 1/2-1/2 or 0-1",
    "the file's first lines do not show whether a number alone after the bar is a score or a result; say so with "
    '--columns fen,score or --columns fen,result (columns="fen,result")',
    "fmvn and hmvc must be whole numbers from 0",
    f"dm must be a whole number of moves, up to {MOST_MOVES_TO_MATE}",
    "bm must be a move in SAN, or a mate such as #3",
    "bm is an illegal or ambiguous move",
)
"""What each status of the kernels for FEN lines and EPD means."""
BAD_LABELS, BAD_SCORE, BAD_RESULT, SCORE_OR_RESULT, _BAD_COUNTER, _BAD_MATE, _BAD_MOVE, ILLEGAL_BM = range(
    len(LINE_CAUSES), len(CAUSES)
)

_BM, _C9, _CE, _DM, _FMVN, _HMVC, _CDB, _EVAL = map(word, ("bm", "c9", "ce", "dm", "fmvn", "hmvc", "cdb", "eval:"))
_NEVER_SCORES = word("id"), word("acs")
_COMMENTS = tuple(word(f"c{digit}") for digit in range(9))
_SLASHES_IN_A_FEN = 7


class Labels(NamedTuple):
    status: int
    score: int  # For the mover.
    result: int  # For White.
    move: int
    ply: int
    clock: int
    has_unread_score: bool


@inline
def _is_opcode(data: ByteArray, at: int) -> bool:
    for index in range(at, word_end(data, at)):
        if not (is_letter(load8(data, index)) or is_digit(load8(data, index)) or data[index] == ord("_")):
            return False
    return is_letter(load8(data, at))


@inline
def _note_end(data: ByteArray, at: int, end: int) -> int:
    """Where a note or an unknown operation ends, or -1 if it would hide labels or the next line's position.

    A quote after a number, as in `2'30"`, opens no string, and a word with a colon, such as a URL, is no FEN.
    """
    quoting, has_colon, slashes = False, False, 0
    while at < end and (quoting or data[at] != ord(";")):
        has_colon = data[at] == ord(":") or (has_colon and data[at] > ord(" "))
        slashes = 0 if quoting or has_colon or data[at] <= ord(" ") else slashes + (data[at] == ord("/"))
        if data[at] == 0 or slashes == _SLASHES_IN_A_FEN:
            return -1
        if data[at] == ord("|") and not quoting and read_score(data, skip_space(data, at + 1), STRICT)[0]:
            return -1
        quoting ^= data[at] == ord('"') and (quoting or not is_digit(load8(data, at - 1)) or data[at - 2] == ord("c"))
        at += 1 + (data[at] == ord("\\") and data[at + 1] == ord('"'))
    return -1 if quoting else at


@inline
def _is_one_number(data: ByteArray, at: int, end: int) -> bool:
    spelling, _, _, at = read_score(data, skip_space(data, at + (data[at] == ord('"'))), STRICT)
    at = skip_space(data, at)
    return spelling != NOT_A_SCORE and skip_space(data, at + (data[at] == ord('"'))) == end


@routine
def _may_be_score(data: ByteArray, start: int, end: int) -> bool:
    """Other operations than comments have whole numbers too, such as depths and counts of nodes."""
    opcode, operands = read_word(data, start)
    if opcode in _NEVER_SCORES:
        return False
    return _is_one_number(data, operands if opcode in _COMMENTS else start, end) or looks_like_score(data, start, end)


@inline
def _read_moves(data: ByteArray, at: int, board: Board) -> tuple[int, int]:
    """The first of bm's moves. The others must look like moves, or they are operations that lack a semicolon."""
    name, after = read_word(data, at)
    if name in NO_MOVE_NAMES:
        return NO_MOVE, after
    first = NOT_A_MOVE
    while in_word(data, at) and data[at] != ord("#"):
        move = read_san(board, data, at, word_end(data, at))
        if move == NOT_A_MOVE:
            return move, at
        first, at = move if first == NOT_A_MOVE else first, read_word(data, at)[1]
    return first, at


@inline
def _starts_mate(data: ByteArray, at: int) -> bool:
    return bool(data[at] == ord("#")) and (is_digit(load8(data, at + 1)) or is_sign(load8(data, at + 1)))


@inline
def _lists_moves(data: ByteArray, at: int) -> bool:
    """The Strategic Test Suite uses c9 for moves in UCI, not for a result."""
    return bool(data[at] == ord('"')) and square_named(load16(data, at + 1)) >= 0


@inline
def _from_ce(score: int) -> int:
    if score == NO_SCORE or not MATE < abs(score) <= EPD_MATE:
        return widened(score, False)
    return score - (EPD_MATE - MATE) if score > 0 else score + (EPD_MATE - MATE)


@inline
def _read_cdb_score(data: ByteArray, at: int) -> int:
    """From the text after `cdb`: `eval: 31`, or `eval: M5` for a mate in plies. Otherwise UNSCORED."""
    name, at = read_word(data, at)
    spelling, sign, size, at = read_score(data, at, STRICT)
    if name != _EVAL or spelling not in (WHOLE, M_MATE) or continues_word(data, at):
        return UNSCORED
    return sign * (MATE - size if spelling == M_MATE else size)


@routine
def read_operations(data: ByteArray, at: int, end: int, board: Board, known: Labels) -> Labels:
    """Anything after a semicolon that is no known operation is a note. Before it, that must look like an operation.

    A mate that the line states takes the place of any other score, and cdb's score is taken only if there is no other.
    """
    status, score, result, move, ply, clock, has_unread_score = known
    mate = cdb_score = UNSCORED
    while not status and not ends_line(data, at, end):
        after_semicolon = data[at] == ord(";")
        start = at = skip_space(data, at + after_semicolon)
        if ends_line(data, at, end) or data[at] == ord(";"):
            has_unread_score |= _starts_mate(data, at)
            continue
        opcode, at = read_word(data, at)
        if opcode == _BM and _starts_mate(data, at):
            spelling, sign, moves, at = read_score(data, at, STRICT)
            status, mate = 0 if spelling == HASH_MATE else _BAD_MOVE, mate_in_moves(sign * moves)
            at = skip_space(data, at)
        elif opcode == _BM:
            move, at = _read_moves(data, at, board)
            status = 0 if move >= 0 else _BAD_MOVE if move == NOT_A_MOVE else ILLEGAL_BM
        elif opcode == _DM:
            number, at = read_number(data, at)
            status, mate = (0, mate_in_moves(number)) if abs(number) <= MOST_MOVES_TO_MATE else (_BAD_MATE, mate)
        elif opcode == _C9 and not _lists_moves(data, at):
            result, at = read_result_label(data, at, False)
            status = BAD_RESULT if result == NOT_A_RESULT else 0
        elif opcode == _CE:
            number, at = read_centipawns(data, at)
            status, score = BAD_SCORE if number == NOT_A_NUMBER else 0, _from_ce(number)
        elif opcode in (_FMVN, _HMVC):
            number, at = read_number(data, at)
            status = _BAD_COUNTER if number < 0 else 0
            ply, clock = (ply_of(number, board.turn), clock) if opcode == _FMVN else (ply, number)
        else:
            if opcode == _CDB:
                cdb_score = _read_cdb_score(data, at)
            is_quoted, at = data[at] == ord('"'), _note_end(data, start, end)
            is_operation = _is_opcode(data, start) and (is_quoted or at < end)
            status = 0 if at >= 0 and (after_semicolon or is_operation) else BAD_LABELS
            has_unread_score |= not status and _may_be_score(data, start, at)
        if not status and data[at] != ord(";") and not ends_line(data, at, end):
            status = BAD_LABELS
    score = mate if mate != UNSCORED else score if score != UNSCORED else cdb_score
    return Labels(status, score, result, move, ply, clock, has_unread_score and score == UNSCORED)
