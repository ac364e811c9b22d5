"""Reading a position a line: a FEN, and after it labels in any of the styles in use, EPD's operations among them."""

from typing import NamedTuple

from datapipe.board.fen import ply_of, read_fen, square_named
from datapipe.board.record import (
    BLACK,
    DRAW,
    LOSS,
    NO_MOVE,
    NO_RESULT,
    NO_SCORE,
    WIN,
    Board,
    Label,
    Rows,
    other_result,
)
from datapipe.board.san import read_san
from datapipe.board.uci import NO_MOVE_NAMES, NOT_A_MOVE
from datapipe.board.words import NOT_A_NUMBER, in_word, read_number, read_word, skip_space, word, word_end
from datapipe.formats.base import Decoded
from datapipe.formats.options import ReadOptions
from datapipe.formats.text.lines import (
    LINE_CAUSES,
    LONG_LINE,
    MAX_LINE,
    UNSCORED,
    TextFormat,
    ends_line,
    next_line,
    read_lines,
    store_fitted,
    widened,
)
from datapipe.formats.text.scores import HASH_MATE, MATE, WHOLE, is_digit, is_letter, is_sign, mate_in_moves, read_score
from datapipe.io.segment import Segment
from datapipe.jit.compile import ByteArray, Int64Array, inline, kernel, routine
from datapipe.jit.memory import load8, load16, load32
from datapipe.runtime.arena import Arena

EPD_MATE = 32767  # Less the plies to it.

_CAUSES = (
    *LINE_CAUSES,
    "expected `| score | result`, `[result]` or EPD operations after the FEN",
    "the score must be a whole number",
    "the result must be 1.0, 0.5 or 0.0, or 1-0, 1/2-1/2 or 0-1",
    "fmvn and hmvc must be whole numbers from 0",
    "bm must be a move in SAN, or a mate such as #3",
    "bm is an illegal or ambiguous move",
)
_BAD_LABELS, _BAD_SCORE, _BAD_RESULT, _BAD_COUNTER, _BAD_MOVE, _ILLEGAL = range(len(LINE_CAUSES), len(_CAUSES))

_WINS = tuple(map(word, ("1.0", "1-0", "1")))
_DRAWS = tuple(map(word, ("0.5", "1/2-1/2", "1/2")))
_LOSSES = tuple(map(word, ("0.0", "0-1", "0")))
_UNFINISHED, _CP, _BM, _C9, _CE, _FMVN, _HMVC = map(word, ("*", "cp", "bm", "c9", "ce", "fmvn", "hmvc"))


class _Labels(NamedTuple):
    status: int
    score: int  # For the mover.
    result: int  # For White.
    move: int
    ply: int
    clock: int


@routine
def _pass(data: ByteArray, at: int, mark: int) -> int:
    return skip_space(data, at + 1) if data[at] == mark else at


@inline
def _read_result_word(data: ByteArray, at: int) -> tuple[int, int]:
    """As `read_word`, but `0.500000` is `0.5`."""
    name, after = read_word(data, at)
    if name == 0 or data[at + 1] != ord(".") or not is_digit(load8(data, at + 2)):
        return name, after
    for place in range(at + 3, word_end(data, at)):
        if data[place] != ord("0"):
            return name, after
    return load32(data, at) & 0xFFFFFF, after


@routine
def _read_centipawns(data: ByteArray, at: int) -> tuple[int, int]:
    """As `read_number`, but `cp` may follow."""
    spelling, sign, size, end = read_score(data, at, False)
    unit, after = read_word(data, skip_space(data, end))
    if spelling == WHOLE and unit == _CP:
        return sign * size, after
    return read_number(data, at)


@routine
def _read_result(data: ByteArray, at: int) -> tuple[int, int]:
    """White's result or -1, bare or in brackets or quotes; and where the next word starts."""
    closer = ord("]") if data[at] == ord("[") else ord('"') if data[at] == ord('"') else 0
    name, at = _read_result_word(data, skip_space(data, at + (closer != 0)))
    result = WIN if name in _WINS else DRAW if name in _DRAWS else LOSS if name in _LOSSES else -1
    if closer and data[at] != closer:
        return -1, at
    return NO_RESULT if name == _UNFINISHED else result, skip_space(data, at + (closer != 0))


@inline
def _read_bars(data: ByteArray, at: int, black: bool) -> tuple[int, int, int, int]:
    """`| score | result` or `| score`: a status, the mover's score, White's result, and where they end."""
    score, at = _read_centipawns(data, skip_space(data, at + 1))
    if score == NOT_A_NUMBER:
        return _BAD_SCORE, 0, 0, at
    if data[at] != ord("|"):
        return 0, widened(score, black), NO_RESULT, at
    result, at = _read_result(data, skip_space(data, at + 1))
    return _BAD_RESULT if result < 0 else 0, widened(score, black), result, at


@inline
def _read_book(data: ByteArray, at: int, negated: bool) -> tuple[int, int, int, int]:
    """The same for a result. Only one in brackets may have a score after it: bare numbers could be either way round."""
    bracketed, score = data[at] == ord("["), NOT_A_NUMBER
    result, at = _read_result(data, at)
    if bracketed:
        score, at = _read_centipawns(data, at)
    status = 0 if result >= 0 else _BAD_RESULT if bracketed else _BAD_LABELS
    return status, UNSCORED if score == NOT_A_NUMBER else widened(score, negated), result, at


@inline
def _is_opcode(data: ByteArray, at: int, after_semicolon: bool) -> bool:
    """Collections of mates also have `PV:` and times such as `00:01` among their operations."""
    has_colon = False
    for index in range(at, word_end(data, at)):
        byte = load8(data, index)
        has_colon |= byte == ord(":")
        if not (is_letter(byte) or is_digit(byte) or byte == ord("_") or byte == ord(":")):
            return False
    return after_semicolon if has_colon else is_letter(load8(data, at))


@inline
def _skip_operands(data: ByteArray, at: int, end: int) -> int:
    """Where the operation ends, or -1 inside a quote or at bytes that are no text."""
    quoting = False
    while at < end and (quoting or data[at] != ord(";")):
        if data[at] == 0 or (data[at] == ord("|") and not quoting):
            return -1
        quoting ^= data[at] == ord('"')
        at += 1 + (data[at] == ord("\\") and data[at + 1] == ord('"'))
    return -1 if quoting else at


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


@routine
def _read_operations(data: ByteArray, at: int, end: int, board: Board, known: _Labels) -> _Labels:
    """An operation that is not known is passed over, if a semicolon or a quote shows that it is one."""
    status, score, result, move, ply, clock = known
    while not status and not ends_line(data, at, end):
        after_semicolon = data[at] == ord(";")
        at = _pass(data, at, ord(";"))
        if ends_line(data, at, end) or data[at] == ord(";"):
            continue
        if not _is_opcode(data, at, after_semicolon):
            return _Labels(_BAD_LABELS, score, result, move, ply, clock)
        opcode, at = read_word(data, at)
        if opcode == _BM and _starts_mate(data, at):
            spelling, sign, moves, at = read_score(data, at, False)
            status, score = 0 if spelling == HASH_MATE else _BAD_MOVE, mate_in_moves(sign * moves)
            at = skip_space(data, at)
        elif opcode == _BM:
            move, at = _read_moves(data, at, board)
            status = 0 if move >= 0 else _BAD_MOVE if move == NOT_A_MOVE else _ILLEGAL
        elif opcode == _C9 and not _lists_moves(data, at):
            result, at = _read_result(data, at)
            status = _BAD_RESULT if result < 0 else 0
        elif opcode == _CE:
            number, at = _read_centipawns(data, at)
            status, score = _BAD_SCORE if number == NOT_A_NUMBER else 0, _from_ce(number)
        elif opcode in (_FMVN, _HMVC):
            number, at = read_number(data, at)
            status = _BAD_COUNTER if number < 0 else 0
            ply, clock = (ply_of(number, board.turn), clock) if opcode == _FMVN else (ply, number)
        else:
            quoted, at = data[at] == ord('"'), _skip_operands(data, at, end)
            status = _BAD_LABELS if at < 0 or (at == end and not quoted and not after_semicolon) else 0
        if not status and data[at] != ord(";") and not ends_line(data, at, end):
            status = _BAD_LABELS
    return _Labels(status, score, result, move, ply, clock)


@inline
def _read_labels(data: ByteArray, at: int, end: int, board: Board, ply: int, clock: int, movers: bool) -> _Labels:
    status, score, result, first = 0, UNSCORED, NO_RESULT, _pass(data, at, ord(";"))
    if data[first] == ord("|"):
        status, score, result, at = _read_bars(data, first, board.turn == BLACK)
    elif not (ends_line(data, first, end) or is_letter(load8(data, first)) or data[first] == ord(";")):
        status, score, result, at = _read_book(data, first, board.turn == BLACK and not movers)
    labels = _Labels(status, score, result, NO_MOVE, ply, clock)
    return labels if at == end else _read_operations(data, at, end, board, labels)


@kernel
def _read(
    data: ByteArray, at: int, rows: Rows, count: int, lossy: bool, movers: bool, clamps: Int64Array
) -> tuple[int, int, int, int]:
    while True:
        start, end = next_line(data, at)
        if start == end or end - start > MAX_LINE:
            return LONG_LINE if start < end else 0, start, end, count
        status, board, clock, ply, at = read_fen(data, start)
        if not status:
            status, score, result, move, ply, clock = _read_labels(data, at, end, board, ply, clock, movers)
            label = Label(score, move, ply, clock, other_result(result) if board.turn == BLACK else result, 0, start)
            status = status or store_fitted(rows, count, board, label, lossy, clamps)
        if status:
            return status, start, end, count
        at, count = end + 1, count + 1


class FenLines(TextFormat):
    """The fen and epd formats read alike, and differ in the style that they write."""

    decoding_kernels = (_read,)

    def decode_text(self, segment: Segment, options: ReadOptions, arena: Arena) -> Decoded:
        return read_lines(_read, _CAUSES, segment, options, arena)
