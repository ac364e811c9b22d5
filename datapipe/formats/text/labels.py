"""Reading a position a line: a FEN, and after it labels in any of the styles in use, EPD's operations among them."""

import copy
import functools
import re
from typing import Self

from datapipe.board.fen import read_fen
from datapipe.board.record import BLACK, NO_MOVE, NO_RESULT, Board, Label, Rows, other_result
from datapipe.board.words import NOT_A_NUMBER, quoted, skip_space
from datapipe.formats.base import Cutter, Decoded
from datapipe.formats.columns import parse_columns
from datapipe.formats.head import HeadCutter, HeadedSegment
from datapipe.formats.options import ReadOptions
from datapipe.formats.text.label_values import read_centipawns, read_result_label
from datapipe.formats.text.lines import (
    LONG_LINE,
    MAX_LINE,
    UNSCORED,
    TextFormat,
    ends_line,
    line_at,
    next_line,
    note_unread,
    read_lines,
    store_fitted,
    widened,
)
from datapipe.formats.text.operations import (
    BAD_LABELS,
    BAD_RESULT,
    BAD_SCORE,
    CAUSES,
    ILLEGAL_BM,
    SCORE_OR_RESULT,
    Labels,
    read_operations,
)
from datapipe.formats.text.results import NOT_A_RESULT
from datapipe.formats.text.scores import is_letter
from datapipe.io.segment import Segment
from datapipe.jit.compile import ByteArray, Int64Array, inline, kernel
from datapipe.jit.memory import load8
from datapipe.runtime.arena import Arena

# How a file is read, as bits.
_BOOK_IS_MOVERS = 1  # The score in `FEN [1.0] 150`.
_BARS_ARE_MOVERS = 2  # The numbers in `FEN | 150 | 1.0`.
_LONE_SCORES, _LONE_RESULTS = 4, 8  # What `FEN | 1` gives. With neither, it is an error.

_HEAD_BYTES = 1 << 16
_LONE_LABEL = re.compile(r'\s*\w+/[^|"#]*\|([^|;#]*)(?:[;#].*)?')
_SURE_SCORE = re.compile(
    r"""(?!(?:-1|[012]|[01]\.0+|0[.,]50*)$)  # Some programs write results as -1, 0, 1 or as 0, 1, 2.
    [+-]?[0-9]+(?:[.,][0-9]+)?\s*(?:cp)?""",
    re.VERBOSE | re.IGNORECASE,
)
_SURE_RESULT = re.compile(r"[01]\.0+|0[.,]50*|.*(?:1/2|½|[015] ?[-:] ?[01]).*|\[.*\]")


def _lone_label_setting(head: bytes, columns: str | None) -> int:
    """What a number alone after a bar is, from the user's word or else from a file's first lines; or 0."""
    roles = {column.role for column in parse_columns(columns)} - {"fen"} if columns else set()
    if roles in ({"score"}, {"result"}, {"result_points"}):
        return _LONE_SCORES if "score" in roles else _LONE_RESULTS
    lines = head.decode(errors="replace").replace("\ufeff", "").splitlines()
    labels = {found[1].partition("//")[0].strip() for found in map(_LONE_LABEL.fullmatch, lines) if found}
    if any(map(_SURE_SCORE.fullmatch, labels)):
        return _LONE_SCORES
    return _LONE_RESULTS if any(map(_SURE_RESULT.fullmatch, labels)) else 0


@inline
def _read_bars(data: ByteArray, at: int, black: bool, settings: int) -> tuple[int, int, int, int]:
    """`| score | result`, or one of them: a status, the mover's score, White's result, and where they end."""
    movers, start = settings & _BARS_ARE_MOVERS != 0, skip_space(data, at + 1)
    score, at = read_centipawns(data, start)
    if score != NOT_A_NUMBER and data[at] == ord("|"):
        result, at = read_result_label(data, skip_space(data, at + 1), black and movers)
        return BAD_RESULT if result == NOT_A_RESULT else 0, widened(score, black and not movers), result, at

    result, after = read_result_label(data, start, black and movers)
    if settings & _LONE_RESULTS:
        return BAD_RESULT if result == NOT_A_RESULT else 0, UNSCORED, result, after
    if result != NOT_A_RESULT and not settings & _LONE_SCORES and data[after] != ord("|"):
        return SCORE_OR_RESULT, UNSCORED, result, after
    return BAD_SCORE if score == NOT_A_NUMBER else 0, widened(score, black and not movers), NO_RESULT, at


@inline
def _read_book(data: ByteArray, at: int, negated: bool) -> tuple[int, int, int, int]:
    """The same for a result. Only one in brackets may have a score after it: bare numbers could be either way round."""
    bracketed, score = data[at] == ord("["), NOT_A_NUMBER
    result, at = read_result_label(data, at, False)
    if bracketed:
        score, at = read_centipawns(data, at)
    status = 0 if result != NOT_A_RESULT else BAD_RESULT if bracketed else BAD_LABELS
    return status, UNSCORED if score == NOT_A_NUMBER else widened(score, negated), result, at


@inline
def _read_labels(data: ByteArray, at: int, end: int, board: Board, ply: int, clock: int, settings: int) -> Labels:
    status, score, result, black = 0, UNSCORED, NO_RESULT, board.turn == BLACK
    first = skip_space(data, at + (data[at] == ord(";")))
    if data[first] == ord("|"):
        status, score, result, at = _read_bars(data, first, black, settings)
    elif not (ends_line(data, first, end) or is_letter(load8(data, first)) or data[first] == ord(";")):
        status, score, result, at = _read_book(data, first, black and not settings & _BOOK_IS_MOVERS)
    labels = Labels(status, score, result, NO_MOVE, ply, clock, False)
    return labels if at == end else read_operations(data, at, end, board, labels)


@kernel
def _read(
    data: ByteArray, at: int, rows: Rows, count: int, lossy: bool, settings: int, tally: Int64Array
) -> tuple[int, int, int, int]:
    while True:
        start, end = next_line(data, at)
        if start == end or end - start > MAX_LINE:
            return LONG_LINE if start < end else 0, start, end, count
        status, board, clock, ply, at = read_fen(data, start)
        if not status:
            status, score, result, move, ply, clock, unread = _read_labels(data, at, end, board, ply, clock, settings)
            label = Label(score, move, ply, clock, other_result(result) if board.turn == BLACK else result, 0, start)
            status = status or store_fitted(rows, count, board, label, lossy, tally)
            if unread and not status:
                note_unread(tally, 1, start)
        if status:
            return status, start, end, count
        at, count = end + 1, count + 1


def _quote(status: int, data: ByteArray, line: int, end: int) -> str:
    """An illegal move may stand past what a message quotes of a line, so it is picked out."""
    if status != ILLEGAL_BM:
        return line_at(data, line)
    text = data[line:end].tobytes().decode(errors="replace")
    operation = re.search(r"\bbm\s[^;]*", text, re.IGNORECASE)
    return f"{quoted(operation[0])} in {quoted(' '.join(text.split()[:4]))}" if operation else quoted(text)


class FenLines(TextFormat):
    """The fen and epd formats read alike, and differ in the style that they write."""

    decoding_kernels = (_read,)
    _settings = 0

    def cutter(self, options: ReadOptions, arena: Arena) -> Cutter:
        return HeadCutter(functools.partial(self._for_file, options), _HEAD_BYTES, options, arena)

    def _for_file(self, options: ReadOptions, head: bytes) -> Self:
        format = copy.copy(self)
        format._settings = _lone_label_setting(head, options.columns)
        format._settings |= _BOOK_IS_MOVERS if (options.view or options.book_score) == "mover" else 0
        format._settings |= _BARS_ARE_MOVERS if options.view == "mover" else 0
        return format

    def decode_text(self, segment: Segment, options: ReadOptions, arena: Arena) -> Decoded:
        format = segment.format if isinstance(segment, HeadedSegment) else self
        assert isinstance(format, FenLines)
        return read_lines(_read, CAUSES, segment, bool(options.lossy), arena, _quote, format._settings)
