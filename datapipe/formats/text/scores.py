"""Scores as text spells them: whole numbers, pawns with a decimal point, and mates."""

from datapipe.board.words import skip_space
from datapipe.formats.text.lines import UNSCORED, is_line_end
from datapipe.jit.compile import ByteArray, inline, routine
from datapipe.jit.memory import load8

MATE = 32000  # Less the plies to it.
MOST_PLIES_TO_MATE, MOST_MOVES_TO_MATE = 999, 499  # Scores from 31,000 up are mates.

FINE = 1_000_000
"""A fine score counts this many to the centipawn. It keeps what text says until the score is scaled and rounded."""

NOT_A_SCORE, WHOLE, DECIMAL, M_MATE, HASH_MATE = 0, 1, 2, 4, 8
"""How a score is spelled, as in `31`, `0.31`, `M3` and `#3`. Each is a bit, so that a style can list several."""

STRICT, WRAPPED, DECIMAL_COMMA = 0, 1, 2
"""What `read_score` allows, as bits: a line break inside the number, and a comma for its point."""

_LARGEST = 1_000_000  # The whole part stops growing here, far past any score, so that it cannot wrap.


@inline
def is_digit(byte: int) -> bool:
    return ord("0") <= byte <= ord("9")


@inline
def is_letter(byte: int) -> bool:
    return ord("a") <= byte | 32 <= ord("z")


@inline
def is_sign(byte: int) -> bool:
    return byte == ord("+") or byte == ord("-")


@inline
def skip_digits(data: ByteArray, at: int) -> int:
    while is_digit(load8(data, at)):
        at += 1
    return at


@inline
def skip_white_space(data: ByteArray, at: int) -> int:
    """Unlike `skip_space`, it passes the ends of lines."""
    at = skip_space(data, at)
    while is_line_end(load8(data, at)):
        at = skip_space(data, at + 1)
    return at


@inline
def mate_in_moves(moves: int) -> int:
    """The mover's score for a mate in so many moves, which are negative or 0 when the mover is mated."""
    return MATE - (2 * moves - 1) if moves > 0 else -(MATE + 2 * moves)


@inline
def rounded(fine_score: int) -> int:
    """In centipawns. UNSCORED stays as it is."""
    return UNSCORED if fine_score == UNSCORED else round(fine_score / FINE)


@routine
def _skip_break(data: ByteArray, at: int) -> int:
    after = skip_space(data, at)
    return skip_white_space(data, after) if is_line_end(load8(data, after)) else at


@inline
def _skip_wrap(data: ByteArray, at: int, is_allowed: int) -> int:
    """Pass a line break and the spaces around it, but not spaces alone."""
    return _skip_break(data, at) if is_allowed and data[at] <= ord(" ") else at


@inline
def _read_sign(data: ByteArray, at: int, wraps: int) -> tuple[int, int]:
    return -1 if data[at] == ord("-") else 1, _skip_wrap(data, at + is_sign(load8(data, at)), wraps)


@inline
def _first_decimal(data: ByteArray, point: int, wraps: int) -> int:
    """Where a wrapped file was wrapped again, the old line break is a space, as in `0. 31/20`."""
    if wraps and data[point + 1] == ord(" ") and skip_digits(data, point + 2) == point + 4:
        return point + 2 if data[point + 4] == ord("/") else point + 1
    return _skip_wrap(data, point + 1, wraps)


@routine
def read_score(data: ByteArray, at: int, allowed: int) -> tuple[int, int, int, int]:
    """A score's spelling, its sign as 1 or -1, its size, and where it ends. A DECIMAL's size is a fine score."""
    wraps = allowed & WRAPPED
    sign, at = _read_sign(data, at, wraps)
    spelling = M_MATE if data[at] == ord("M") else HASH_MATE if data[at] == ord("#") else WHOLE
    if spelling != WHOLE:
        inner_sign, at = _read_sign(data, at + 1, wraps)
        sign = min(sign, inner_sign)
    first, end, size = at, at, 0
    while is_digit(load8(data, at)):
        size, end = min(10 * size + load8(data, at) - ord("0"), _LARGEST), at + 1
        at = _skip_wrap(data, end, 0 if spelling == M_MATE else wraps)  # In OpenBench's `-M8 15/24` a depth follows.

    has_comma = allowed & DECIMAL_COMMA != 0 and data[at] == ord(",") and end > first
    if spelling == WHOLE and (data[at] == ord(".") or has_comma):
        at, unit = _first_decimal(data, at, wraps), 100 * FINE
        if is_digit(load8(data, at)):
            size *= unit
            while is_digit(load8(data, at)):
                unit //= 10
                size, end = size + unit * (load8(data, at) - ord("0")), at + 1
                at = _skip_wrap(data, end, wraps if unit > FINE else 0)  # A depth may follow two decimals, too.
            return DECIMAL, sign, size, end
    too_long = spelling != WHOLE and size > (MOST_PLIES_TO_MATE if spelling == M_MATE else MOST_MOVES_TO_MATE)
    return NOT_A_SCORE if end == first or too_long else spelling, sign, size, end
