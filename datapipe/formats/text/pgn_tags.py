"""The tags of a game of PGN, in kernels. Only FEN, Result and Variant say anything about its positions."""

import numpy as np

from datapipe.board.fen import BAD_FIELDS, read_fen
from datapipe.board.record import NO_RESULT, Board
from datapipe.board.words import SPARE, read_word, skip_space, word
from datapipe.formats.text.lines import find_byte, line_end
from datapipe.formats.text.pgn_syntax import (
    BAD_RESULT_TAG,
    BAD_TAG_LINE,
    OTHER_VARIANT,
    REPEATED_TAG,
    skip_gap,
    starts_tag,
)
from datapipe.formats.text.results import FORFEIT, NOT_A_RESULT, read_result
from datapipe.formats.text.scores import skip_white_space
from datapipe.jit.compile import ByteArray, inline, routine
from datapipe.jit.memory import load8

NO_FEN = -1
_EVENT, _FEN, _RESULT, _VARIANT = map(word, ("event", "fen", "result", "variant"))
_START = np.frombuffer(b"rnbqkbnr/pppppppp/8/8/8/8/PPPPPPPP/RNBQKBNR w KQkq - 0 1" + bytes(SPARE), np.uint8).copy()
_FORFEIT_MARKS = tuple(b"+-/:")

_STANDARD = ("", "normal", "standard", "classical", "chess", "fromposition")
_CHESS960 = ("chess960", "fischerandom", "fischerrandom", "frc", "dfrc", "wild/fr")
_VARIANTS = np.array([list(f'{name}"'.ljust(16).encode()) for name in _STANDARD + _CHESS960], np.uint8)


@inline
def _closes_tag(data: ByteArray, at: int) -> bool:
    return bool(data[at] == ord('"') and data[skip_space(data, at + 1)] == ord("]"))


@inline
def _is_known_variant(data: ByteArray, value: int) -> bool:
    """Letter case and spaces do not count."""
    for row in range(len(_VARIANTS)):
        at, column = value, 0
        while load8(data, at) | 32 == _VARIANTS[row, column]:
            if _VARIANTS[row, column] == ord('"'):
                return _closes_tag(data, at)
            at, column = skip_space(data, at + 1), column + 1
    return False


@inline
def _tag_end(data: ByteArray, value: int, end: int, limit: int) -> int:
    """The place after a tag's closing quote and bracket, or -1. `end` is that of the line on which its value starts.

    Few writers escape the quotes inside a value, so it ends at the first `"]` that no more of its text follows. It may
    go on over several lines, but not past one that starts another tag.
    """
    at = value
    while at < limit:
        at = find_byte(data, at, end, ord('"'))
        if at == end:
            at = skip_white_space(data, end)
            if at == end or starts_tag(data, at):
                break
            end = line_end(data, at, limit)
            continue
        if _closes_tag(data, at):
            after = skip_space(data, skip_space(data, at + 1) + 1)
            if after >= end or data[after] == ord(";") or starts_tag(data, after):
                return after
        at += 1
    return -1


@inline
def _read_result_tag(data: ByteArray, value: int) -> int:
    result, end = read_result(data, value)
    if result == NOT_A_RESULT:
        while load8(data, end) in _FORFEIT_MARKS:  # As in `+/-` and `-:+`.
            end += 1
        result, end = (FORFEIT, end) if end > value else (NO_RESULT, value + (data[value] == ord("?")))
    return result if _closes_tag(data, skip_space(data, end)) else NOT_A_RESULT


@routine
def read_tags(data: ByteArray, at: int, limit: int) -> tuple[int, int, int, int]:
    """A status, the place that it is about or else where the moves start, the FEN's place or NO_FEN, and the result."""
    fen, result, seen, end = NO_FEN, NO_RESULT, 0, at
    while at < limit and starts_tag(data, at):
        end = line_end(data, at, limit) if at >= end else end
        name, quote = read_word(data, skip_space(data, at + 1))
        value = skip_space(data, quote + 1)
        after = _tag_end(data, value, end, limit)
        if after < 0:
            return BAD_TAG_LINE, at, fen, result

        single = 1 if name == _EVENT else 2 if name == _FEN else 4 if name == _RESULT else 0
        if seen & single:
            return REPEATED_TAG, at, fen, result
        seen |= single
        if name == _VARIANT and not _is_known_variant(data, value):
            return OTHER_VARIANT, value, fen, result
        if name == _FEN and not _closes_tag(data, value):
            fen = value
        if name == _RESULT:
            result = _read_result_tag(data, value)
            if result == NOT_A_RESULT:
                return BAD_RESULT_TAG, value, fen, result
        at = skip_gap(data, after, limit)
    return 0, at, fen, result


@inline
def first_position(data: ByteArray, fen: int) -> tuple[int, Board, int, int]:
    """A status, the board, its halfmove clock, and its ply or NO_PLY."""
    if fen == NO_FEN:
        status, board, clock, ply, _ = read_fen(_START, 0)
        return status, board, clock, ply
    status, board, clock, ply, end = read_fen(data, fen)
    return status or (0 if _closes_tag(data, end) else BAD_FIELDS), board, clock, ply
