"""The score or the result that stands in a label after a FEN, in kernels."""

from datapipe.board.record import DRAW, LOSS, NO_RESULT, WIN
from datapipe.board.words import in_word, read_number, read_word, skip_space, word, word_end
from datapipe.formats.text.results import FORFEIT, NOT_A_RESULT, read_result
from datapipe.formats.text.scores import STRICT, WHOLE, is_digit, read_score
from datapipe.jit.compile import ByteArray, inline, routine
from datapipe.jit.memory import load8, load32

_WINS, _DRAWS, _LOSSES = (word("1"), word("1.0")), (word("0.5"), word("0,5")), (word("0"), word("0.0"))
_CP = word("cp")


@routine
def read_centipawns(data: ByteArray, at: int) -> tuple[int, int]:
    """As `read_number`, but `cp` may follow."""
    spelling, sign, size, end = read_score(data, at, STRICT)
    unit, after = read_word(data, skip_space(data, end))
    if spelling == WHOLE and unit == _CP:
        return sign * size, after
    return read_number(data, at)


@inline
def _read_number_word(data: ByteArray, at: int) -> tuple[int, int]:
    """As `read_word`, but `0.500000` is `0.5`."""
    name, after = read_word(data, at)
    if name == 0 or data[at + 1] != ord(".") or not is_digit(load8(data, at + 2)):
        return name, after
    for place in range(at + 3, word_end(data, at)):
        if data[place] != ord("0"):
            return name, after
    return load32(data, at) & 0xFFFFFF, after


@routine
def read_result_label(data: ByteArray, at: int, numbers_are_blacks: bool) -> tuple[int, int]:
    """White's result or NOT_A_RESULT, bare or in brackets or quotes; and where the next word starts."""
    closer = ord("]") if data[at] == ord("[") else ord('"') if data[at] == ord('"') else 0
    start = skip_space(data, at + (closer != 0))
    result, at = read_result(data, start)
    if result == NOT_A_RESULT or in_word(data, at):
        name, at = _read_number_word(data, start)
        result = WIN if name in _WINS else DRAW if name in _DRAWS else LOSS if name in _LOSSES else NOT_A_RESULT
        result = LOSS + WIN - result if numbers_are_blacks and result != NOT_A_RESULT else result
    at = skip_space(data, at)
    if closer and data[at] != closer:
        return NOT_A_RESULT, at
    return NO_RESULT if result == FORFEIT else result, skip_space(data, at + (closer != 0))
