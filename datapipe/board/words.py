"""Words and numbers in bytes of text, for kernels.

Text that is read ends in a line end or in zeros, at which every scan stops, and has SPARE bytes after that.
So has text that is written. Each function takes an offset, and returns the offset after what it read or wrote.
"""

from collections.abc import Callable

import numpy as np

from datapipe.board.record import Rows
from datapipe.jit.compile import ByteArray, inline, routine
from datapipe.jit.memory import load8, load16, load32, load64, store8, store64

SPARE = 8
NOT_A_NUMBER = -1 << 62
_HUGE = 1 << 40  # Numbers stop growing here, far past any field, so that they cannot wrap.
_LOWER_CASE = 0x2020202020202020
_NO_BREAK_SPACE, _BYTE_ORDER_MARK = 0xA0C2, 0xBFBBEF
_QUOTED = 120

_IN_WORD, _SPACE, _WIDE = 1, 2, 3
_KINDS = np.zeros(256, np.uint8)
_KINDS[33:127] = _IN_WORD
_KINDS[list(b'|;[]"')] = 0
_KINDS[list(b" \t\f\v\x1a")] = _SPACE  # Ctrl-Z ends files that DOS's `copy` has joined.
_KINDS[[_NO_BREAK_SPACE & 0xFF, _BYTE_ORDER_MARK & 0xFF]] = _WIDE


def word(text: str) -> int:
    """Up to seven characters as one number, for `read_word` and `put_word`."""
    return int.from_bytes(text.encode(), "little")


def quoted(text: str) -> str:
    """A user's text in brief, for a message. Escapes show up characters that only look right, such as an en dash."""
    text = text.strip()
    return ascii(text if len(text) <= _QUOTED else text[:_QUOTED] + "...")


def written(writer: Callable[[Rows, ByteArray], int], rows: Rows, longest: int) -> ByteArray:
    """The text from a kernel that writes at most `longest` bytes for a row, and returns their total."""
    text = np.empty(len(rows) * longest + SPARE, np.uint8)
    return text[: writer(rows, text)]


@routine
def _skip_any_space(data: ByteArray, at: int) -> int:
    while True:
        if _KINDS[data[at]] == _SPACE:
            at += 1
        elif load16(data, at) == _NO_BREAK_SPACE:
            at += 2
        elif load32(data, at) & 0xFFFFFF == _BYTE_ORDER_MARK:
            at += 3
        else:
            return at


@inline
def skip_space(data: ByteArray, at: int) -> int:
    at += load8(data, at) == 32
    return _skip_any_space(data, at) if _KINDS[data[at]] >= _SPACE else at


@inline
def in_word(data: ByteArray, at: int) -> bool:
    return bool(_KINDS[data[at]] == _IN_WORD)


@inline
def word_end(data: ByteArray, at: int) -> int:
    while in_word(data, at):
        at += 1
    return at


@inline
def read_word(data: ByteArray, at: int) -> tuple[int, int]:
    """A word in lower case, 0 if none starts here or -1 if it is long; and where the next one starts."""
    end = word_end(data, at)
    found = (load64(data, at) | _LOWER_CASE) & (1 << 8 * (end - at)) - 1 if end - at < 8 else -1
    return found, skip_space(data, end)


@inline
def read_number(data: ByteArray, at: int) -> tuple[int, int]:
    """A word that is a whole number, or NOT_A_NUMBER; and where the next one starts."""
    negative = data[at] == 45
    first = end = at + (negative or data[at] == 43)
    value = 0
    while 48 <= data[end] <= 57:
        value = min(10 * value + load8(data, end) - 48, _HUGE)
        end += 1
    if end == first or in_word(data, end):
        return NOT_A_NUMBER, at
    return -value if negative else value, skip_space(data, end)


@inline
def put_byte(text: ByteArray, at: int, byte: int) -> int:
    store8(text, at, byte)
    return at + 1


@inline
def put_word(text: ByteArray, at: int, letters: int) -> int:
    store64(text, at, letters)
    while letters:
        at, letters = at + 1, letters >> 8
    return at


@routine
def put_number(text: ByteArray, at: int, value: int) -> int:
    """A number of at most seven digits."""
    store8(text, at, 45)
    rest, digits = abs(value) // 10, 48 + abs(value) % 10
    while rest:
        rest, digits = rest // 10, digits << 8 | 48 + rest % 10
    return put_word(text, at + (value < 0), digits)
