"""Stockfish's .plain: for each position, lines of fen, move, score, ply and result in any order, and then `e`."""

import re
from collections import Counter

from datapipe.board.fen import BAD_FIELDS, LONGEST_FEN, NO_PLY, put_board, put_counters, read_fen
from datapipe.board.record import DRAW, Board, Label, Rows, load_board, load_label, stockfish_ply_flag
from datapipe.board.uci import NOT_A_MOVE, move_name, move_named
from datapipe.board.words import (
    NOT_A_NUMBER,
    put_byte,
    put_number,
    put_word,
    quoted,
    read_number,
    read_word,
    word,
    written,
)
from datapipe.formats.base import Decoded
from datapipe.formats.capacity import Capacity, fit
from datapipe.formats.options import ReadOptions
from datapipe.formats.text.lines import (
    BIG_PLY,
    BIG_SCORE,
    ILLEGAL,
    LINE_CAUSES,
    LONG_LINE,
    MAX_LINE,
    TextFormat,
    ends_line,
    line_at,
    next_line,
    read_lines,
    store_fitted,
    widened,
)
from datapipe.io.segment import PADDING, Segment
from datapipe.jit.bits import lowest_bit
from datapipe.jit.compile import ByteArray, Int64Array, inline, kernel
from datapipe.runtime.arena import Arena

_NAMES = ("fen", "move", "score", "ply", "result")
_KEYS = tuple(map(word, _NAMES))
_FEN, _MOVE, _SCORE, _PLY, _RESULT = range(len(_KEYS))
_ALL = (1 << len(_KEYS)) - 1
_END = word("e")
_FEN_LINE = re.compile(r"\bfen\s+([^\r\n#]+)", re.IGNORECASE)
_NEARBY_BYTES = 4096

_CAPACITY = Capacity(chess960=False, missing_ply=False, missing_result=False)
_LONGEST = LONGEST_FEN + len("fen \nmove a7a8q\nscore -32768\nply 65535\nresult -1\ne\n")
_OPENINGS, _CLOSING = tuple(word(f"{name} ") for name in _NAMES), word("e\n")

_CAUSES = (
    *LINE_CAUSES,
    "expected a line of .plain: fen, move, score, ply, result or e",
    "truncated: the position that starts here has no closing line e",
    "the move must be in UCI, or 0000",
    "the score must be a whole number",
    "the ply must be a whole number from 0",
    "the result must be -1, 0 or 1",
    *(f"the position that starts here has no {name} line" for name in _NAMES),
)
_UNKNOWN, _UNCLOSED, _BAD_MOVE, _BAD_SCORE, _BAD_PLY, _BAD_RESULT, _MISSING, *_ = range(len(LINE_CAUSES), len(_CAUSES))


@inline
def _field_of(key: int) -> int:
    for field in range(len(_KEYS)):
        if key == _KEYS[field]:
            return field
    return -1


@inline
def _read_entry(
    data: ByteArray, first: int, rows: Rows, row: int, lossy: bool, tally: Int64Array
) -> tuple[int, int, int]:
    """A status, the line that it is about, and where the next entry starts."""
    board, end = Board(0, 0, 0, 0, 0, 0, 0), first
    status = blamed = seen = clock = name = score = ply = result = fen_line = move_line = score_line = ply_line = 0
    while True:
        start, end = next_line(data, end)
        key, at = read_word(data, start)
        field = _field_of(key)
        if key == _END and ends_line(data, at, end):
            break
        if start == end or (field >= 0 and seen >> field & 1 and not status):
            return (status, blamed, start) if status else (_UNCLOSED, first, start)
        if status:
            continue
        blamed = start
        if end - start > MAX_LINE or field < 0:
            status = LONG_LINE if end - start > MAX_LINE else _UNKNOWN
            continue
        seen |= 1 << field
        if field == _FEN:
            status, board, clock, _, at = read_fen(data, at)
            status, fen_line = status or (0 if ends_line(data, at, end) else BAD_FIELDS), start
            continue
        value, at = read_word(data, at) if field == _MOVE else read_number(data, at)
        if field == _MOVE:
            name, move_line = value, start
        elif field == _SCORE:
            score, score_line = value, start
        elif field == _PLY:
            ply, ply_line = value, start
        else:
            result = value
        if value == NOT_A_NUMBER or ply < 0 or abs(result) > 1 or not ends_line(data, at, end):
            status = _BAD_MOVE + field - _MOVE

    if status or seen != _ALL:
        return (status, blamed, end) if status else (_MISSING + lowest_bit(~seen), first, end)
    move = move_named(board, name)
    if move < 0:
        return _BAD_MOVE if move == NOT_A_MOVE else ILLEGAL, move_line, end
    ply = ply if stockfish_ply_flag(ply, move) else NO_PLY
    label = Label(widened(score, False), move, ply, clock, DRAW + result, 0, first)
    status = store_fitted(rows, row, board, label, lossy, tally)
    return status, score_line if status == BIG_SCORE else ply_line if status == BIG_PLY else fen_line, end


@kernel
def _read(
    data: ByteArray, at: int, rows: Rows, count: int, lossy: bool, _: int, tally: Int64Array
) -> tuple[int, int, int, int]:
    while True:
        start = next_line(data, at)[0]
        if start == len(data) - PADDING:
            return 0, start, start, count
        status, line, at = _read_entry(data, start, rows, count, lossy, tally)
        if status:
            return status, line, at, count
        count += 1


@inline
def _put_line(text: ByteArray, at: int, field: int, number: int) -> int:
    return put_byte(text, put_number(text, put_word(text, at, _OPENINGS[field]), number), ord("\n"))


@kernel
def _write(rows: Rows, text: ByteArray) -> int:
    at = 0
    for row in range(len(rows)):
        board, label = load_board(rows, row), load_label(rows, row)
        at = put_counters(text, put_board(text, put_word(text, at, _OPENINGS[_FEN]), board), label)
        at = put_word(text, put_byte(text, at, ord("\n")), _OPENINGS[_MOVE])
        at = put_byte(text, put_word(text, at, move_name(board, label.move)), ord("\n"))
        at = _put_line(text, _put_line(text, at, _SCORE, label.score), _PLY, label.ply)
        at = put_word(text, _put_line(text, at, _RESULT, label.result - DRAW), _CLOSING)
    return at


def _quote(status: int, data: ByteArray, line: int, end: int) -> str:
    """An illegal move comes with the entry's FEN, which is the last before the entry's end."""
    if status != ILLEGAL:
        return line_at(data, line)
    fens = _FEN_LINE.findall(data[max(line - _NEARBY_BYTES, 0) : end].tobytes().decode(errors="replace"))
    return line_at(data, line) + (f" in {quoted(fens[-1])}" if fens else "")


class Plain(TextFormat):
    decoding_kernels = (_read,)
    encoding_kernels = (_write,)
    before_record = re.compile(rb"[\r\n][ \t]*[eE][ \t]*(?:(?:#|//)[^\r\n]*)?(?:\r?\n|\r(?=[^\n]))")

    def decode_text(self, segment: Segment, options: ReadOptions, arena: Arena) -> Decoded:
        return read_lines(_read, _CAUSES, segment, bool(options.lossy), arena, _quote)

    def encode(self, rows: Rows, lossy: bool, changes: Counter[str]) -> ByteArray:
        return written(_write, fit(rows, _CAPACITY, lossy, changes), _LONGEST)


FORMAT = Plain()
