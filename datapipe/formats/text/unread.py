"""Telling whether text that was not read looks like a score, so that no score is lost without a count."""

from datapipe.board.words import word
from datapipe.formats.text.lines import find_byte
from datapipe.formats.text.scores import (
    DECIMAL,
    M_MATE,
    NOT_A_SCORE,
    STRICT,
    is_digit,
    is_letter,
    is_sign,
    read_score,
    skip_white_space,
)
from datapipe.jit.compile import ByteArray, inline, routine
from datapipe.jit.memory import load8, load16, load64

COMMAND = word("[%")
"""What opens a command in a comment of PGN, such as `[%clk 0:01:00]`."""
_CENTIPAWNS = word("cp")
_SCORE_NAMES = tuple(map(word, ("ce", "cp", "ev", "wv", "eval", "score", "value", "mate")))


@inline
def continues_word(data: ByteArray, at: int) -> bool:
    """A point or a colon before a digit does, as in a date or a time."""
    joins_digits = (data[at] == ord(".") or data[at] == ord(":")) and is_digit(load8(data, at + 1))
    return is_letter(load8(data, at)) or is_digit(load8(data, at)) or joins_digits


@routine
def names_a_score(data: ByteArray, at: int, end: int) -> bool:
    """Whether something like `eval=31`, `score cp 31` or `eval "31"` starts here."""
    after = at
    while is_letter(load8(data, after)) and after - at < 7:
        after += 1
    if (load64(data, at) | 0x2020202020202020) & (1 << 8 * (after - at)) - 1 not in _SCORE_NAMES:
        return False
    at = skip_white_space(data, after)
    at = skip_white_space(data, at + (data[at] == ord("=") or data[at] == ord(":") or data[at] == ord('"')))
    return at < end and read_score(data, at, STRICT)[0] != NOT_A_SCORE


@routine
def looks_like_score(data: ByteArray, at: int, end: int) -> bool:
    """Whether it has a named score, a signed number, pawns to two places or a mate. Times, dates and results do not."""
    first = at
    while at < end:
        if load16(data, at) == COMMAND:
            at = find_byte(data, at, end, ord("]"))
            continue
        spelling, sign, _, after = read_score(data, at, STRICT)
        if names_a_score(data, at, end) or (spelling != NOT_A_SCORE and load16(data, after) == _CENTIPAWNS):
            return True
        if spelling != NOT_A_SCORE and not continues_word(data, after) and not is_sign(load8(data, after)):
            is_signed = (sign < 0 or data[at] == ord("+")) and not continues_word(data, at - 1)
            is_pawns = spelling == DECIMAL and (at == first or data[after - 3] == ord("."))
            if is_signed or is_pawns or spelling == M_MATE:
                return True
        word_start = at
        while continues_word(data, at):
            at += 1
        at += at == word_start
    return False
