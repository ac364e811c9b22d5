"""Results that give both sides' points, such as `1-0`, `0:1` and `½-½`, in kernels."""

from datapipe.board.record import DRAW, LOSS, NO_RESULT
from datapipe.board.words import skip_space, word
from datapipe.formats.text.scores import is_digit
from datapipe.jit.compile import ByteArray, inline, routine
from datapipe.jit.memory import load8, load16, load32

NOT_A_RESULT = -1
FORFEIT = -2
"""The points do not add up to one, as in `0-0`. The game is over, but its positions have no result."""

_HALVES = tuple(map(word, ("1/2", "0.5", "0,5")))
_HALF_SIGN, _LATIN_1_HALF_SIGN = word("½"), ord("½")
_LONG_DASHES = tuple(map(word, ("\N{EN DASH}", "\N{EM DASH}", "\N{MINUS SIGN}")))


@inline
def _read_points(data: ByteArray, at: int) -> tuple[int, int]:
    """One side's points in halves, or -1; and where they end."""
    if load32(data, at) & 0xFFFFFF in _HALVES:
        return 1, at + 3
    if load16(data, at) == _HALF_SIGN:
        return 1, at + 2
    byte = load8(data, at)
    return 0 if byte == ord("0") else 2 if byte == ord("1") else 1 if byte == _LATIN_1_HALF_SIGN else -1, at + 1


@routine
def read_result(data: ByteArray, at: int) -> tuple[int, int]:
    """White's result, FORFEIT or NOT_A_RESULT, and where it ends. Half a point may stand alone, and `*` is none."""
    white, end = _read_points(data, at)
    if white < 0 or is_digit(load8(data, end)):
        return (NO_RESULT, end) if data[at] == ord("*") else (NOT_A_RESULT, at)
    dash = skip_space(data, end)
    is_short = data[dash] == ord("-") or data[dash] == ord(":")
    if is_short or load32(data, dash) & 0xFFFFFF in _LONG_DASHES:
        black, end = _read_points(data, skip_space(data, dash + (1 if is_short else 3)))
        if black < 0:
            return NOT_A_RESULT, at
        return LOSS + white if white + black == 2 else FORFEIT, end
    return (DRAW, end) if white == 1 else (NOT_A_RESULT, at)
