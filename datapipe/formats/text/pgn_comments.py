"""Finding the scores in a comment of PGN, and the form of each, in kernels. `pgn_scores` says what they mean.

Each function takes text between a comment's braces, from `at` to `end`.
"""

from datapipe.board.words import word
from datapipe.formats.text.lines import find_byte, line_end
from datapipe.formats.text.pgn_styles import (
    ALONE,
    ANY_PROFILE,
    COMMA_DEPTH,
    COMMAND_KEYS,
    DEPTH,
    DEPTH_NUMBER,
    DEPTH_TEXT,
    DEPTH_TIME,
    FIELD_KEYS,
    FORMS,
    KEY_BIT,
    KEY_LETTERS,
    KEY_SIZE,
    LINE,
    NO_KEY,
    PLUS,
    PROFILE,
    STYLE_TABLE,
    TWO_DEPTHS,
)
from datapipe.formats.text.pgn_syntax import starts_with
from datapipe.formats.text.scores import (
    DECIMAL,
    DECIMAL_COMMA,
    HASH_MATE,
    NOT_A_SCORE,
    WHOLE,
    WRAPPED,
    is_digit,
    is_letter,
    is_sign,
    read_score,
    skip_digits,
    skip_white_space,
)
from datapipe.formats.text.unread import COMMAND, continues_word, looks_like_score, names_a_score
from datapipe.jit.compile import ByteArray, Int64Table, inline, routine
from datapipe.jit.memory import load8, load16

MENTION_COLUMNS = 6
MOVES_BEFORE, BRACE, FORM, SIZE, FITTING_STYLES, STYLE = range(MENTION_COLUMNS)
"""A mention is a score in a comment, or text that looks like one. A game's mentions are a table with these columns: how
many moves come before it, where its comment opens, its form, its size as `read_score` gives it, a bit for each row of
STYLES that fits it, and the row that is chosen. In place of a size, a profile has the place of its first number."""

# These bits of a form are no part of any style.
MINUS = 1 << 40
DOUBTFUL = 1 << 41  # It may as well be a date, a time, a result or a number in a list.
LIKE_BOOK = 1 << 42  # A zero from no search, as in `+0.00/1 0s` and `ev=0.00, d=1`.
UNKNOWN = 1 << 39
"""The form of text that only looks like a score. No style fits it."""

_NO_FORM = 0
_DEEPEST = 255
_MILLISECONDS, _DEPTH_KEY, _CLOCK = word("ms"), word("d="), word("[%clk")


@inline
def _fitting_styles(form: int) -> int:
    found = 0
    for style in range(len(STYLE_TABLE)):
        found |= (form & (MINUS - 1) & ~STYLE_TABLE[style, FORMS] == 0) << style
    return found


@inline
def _read_depth(data: ByteArray, at: int) -> tuple[int, int]:
    """A depth or -1, and where it ends."""
    start = at = skip_white_space(data, at)
    depth = 0
    while is_digit(load8(data, at)) and depth <= _DEEPEST:
        depth, at = 10 * depth + load8(data, at) - ord("0"), at + 1
    return depth if at > start and depth <= _DEEPEST else -1, at


@inline
def _form_from_depth(data: ByteArray, at: int, end: int, is_zero: bool) -> int:
    """The bits for what follows a score's slash."""
    depth, after = _read_depth(data, at)
    if depth < 0:
        return UNKNOWN
    time = at = skip_white_space(data, after)
    if at == end or data[after] == ord(",") or data[at] == ord("["):
        return DEPTH
    if not is_digit(load8(data, at)):
        return DEPTH_TEXT
    while continues_word(data, at) and not is_letter(load8(data, at)):
        is_zero, at = is_zero and not ord("1") <= data[at] <= ord("9"), at + 1
    at += 1 if data[at] == ord("s") else 2 if load16(data, at) == _MILLISECONDS else 0
    if continues_word(data, at) or data[at] == ord("/"):
        return DEPTH_TEXT
    form = DEPTH_NUMBER if at == skip_digits(data, time) else DEPTH_TIME
    return form | LIKE_BOOK if is_zero and depth <= 1 else form


@inline
def _form_after_score(data: ByteArray, after: int, end: int, is_zero: bool) -> int:
    """The bits for what follows a score that opens its comment."""
    at = skip_white_space(data, after)
    if data[at] == ord("/"):
        return _form_from_depth(data, at + 1, end, is_zero)
    if at == end or data[at] == ord("[") or (data[after] == ord(",") and data[after + 1] <= ord(" ")):
        return ALONE
    depth, slash = _read_depth(data, at)
    return TWO_DEPTHS if at > after and depth >= 0 and data[slash] == ord("/") else UNKNOWN


@inline
def _sign_bits(data: ByteArray, at: int, sign: int) -> int:
    return MINUS if sign < 0 else PLUS if data[at] == ord("+") or data[at + 1] == ord("+") else 0


@inline
def _is_doubtful(form: int, has_one_decimal: bool) -> bool:
    """Prose has `5`, `#82`, `12/10` and `4.5/9` too."""
    is_signed = form & (MINUS | PLUS) != 0
    if form & ALONE:
        return form & WHOLE != 0 or (form & HASH_MATE != 0 and not is_signed)
    return (form & WHOLE != 0 or has_one_decimal) and not is_signed and not form & DEPTH_TIME


@inline
def _read_opening_score(data: ByteArray, at: int, end: int) -> tuple[int, int]:
    """The form and the size of a score that opens its comment, perhaps after a line of play."""
    form = NO_KEY
    if data[at] == ord("("):
        at, form = skip_white_space(data, min(find_byte(data, at, end, ord(")")) + 1, end)), form | LINE
    spelling, sign, size, after = read_score(data, at, WRAPPED | DECIMAL_COMMA)
    digits = skip_white_space(data, at + is_sign(load8(data, at)))
    if spelling == NOT_A_SCORE or (spelling == WHOLE and line_end(data, digits, after) < after):  # Two numbers.
        return _NO_FORM, 0
    form |= spelling | _sign_bits(data, at, sign) | _form_after_score(data, after, end, size == 0)
    has_one_decimal = spelling == DECIMAL and (data[after - 2] == ord(".") or data[after - 2] == ord(","))
    form |= DOUBTFUL if _is_doubtful(form, has_one_decimal) else 0
    return form if _fitting_styles(form) else _NO_FORM, size


@inline
def _read_field(data: ByteArray, at: int, end: int) -> tuple[int, int]:
    """The form and the size of the score after a key such as `wv=`."""
    spelling, sign, size, after = read_score(data, at, WRAPPED)
    if spelling == NOT_A_SCORE or not (after == end or data[after] == ord(",") or data[after] <= ord(" ")):
        return UNKNOWN if looks_like_score(data, at, find_byte(data, at, end, ord(","))) else _NO_FORM, 0
    spelling = DECIMAL if spelling == WHOLE and size == 0 else spelling  # Zero needs no unit.
    return spelling | _sign_bits(data, at, sign) | ALONE, size


@inline
def _read_command(data: ByteArray, at: int) -> tuple[int, int]:
    """The form and the size of the score after a key such as `[%eval`."""
    at = skip_white_space(data, at)
    spelling, sign, size, after = read_score(data, at, WRAPPED)
    form, after = spelling | _sign_bits(data, at, sign), skip_white_space(data, after)
    if data[after] == ord(",") or data[after] == ord("/"):
        form |= COMMA_DEPTH if data[after] == ord(",") else DEPTH
        depth, after = _read_depth(data, after + 1)
        form |= UNKNOWN if depth < 0 else LIKE_BOOK if depth <= 1 and size == 0 else 0
        after = skip_white_space(data, after)
    else:
        form |= ALONE | (DOUBTFUL if spelling == WHOLE and size else 0)  # It may be in either unit.
    return form if spelling != NOT_A_SCORE and data[after] == ord("]") else UNKNOWN, size


@inline
def _after_key(data: ByteArray, at: int, end: int, letters: int, size: int) -> int:
    """Where a key's first use ends, or -1."""
    at = find_byte(data, at, end, letters & 0xFF)
    while at < end:
        if starts_with(data, at, letters, size) and not is_letter(load8(data, at - 1)):
            return at + size
        at = find_byte(data, at + 1, end, letters & 0xFF)
    return -1


@inline
def _read_text(data: ByteArray, at: int, end: int) -> tuple[int, int]:
    """The form and the size of a score outside commands. Only the first key in STYLES that a comment has counts."""
    form, size = _read_opening_score(data, at, end)
    if form:
        return form, size
    for key in range(len(FIELD_KEYS)):
        letters, length = FIELD_KEYS[key, KEY_LETTERS], FIELD_KEYS[key, KEY_SIZE]
        after = _after_key(data, at, end, letters, length)
        if after >= 0:
            form, size = _read_field(data, after, end)
            if form & DECIMAL and size == 0:
                depth = _after_key(data, at, end, _DEPTH_KEY, 2)
                form |= LIKE_BOOK if depth >= 0 and 0 <= _read_depth(data, depth)[0] <= 1 else 0
            return form | FIELD_KEYS[key, KEY_BIT] if form else _NO_FORM, size
    return _NO_FORM, 0


@inline
def _add(mentions: Int64Table, count: int, moves: int, brace: int, form: int, size: int) -> int:
    mentions[count, MOVES_BEFORE], mentions[count, BRACE] = moves, brace
    mentions[count, FORM], mentions[count, SIZE] = form, size
    mentions[count, FITTING_STYLES] = _fitting_styles(form)
    return count + 1


@inline
def _read_any_command(data: ByteArray, bracket: int) -> tuple[int, int]:
    """The form and the size of the score in what a bracket opens, if that is a command which has one."""
    for key in range(len(COMMAND_KEYS)):
        after, bit = bracket + COMMAND_KEYS[key, KEY_SIZE], COMMAND_KEYS[key, KEY_BIT]
        if starts_with(data, bracket, COMMAND_KEYS[key, KEY_LETTERS], COMMAND_KEYS[key, KEY_SIZE]):
            form, size = (PROFILE, after) if bit & ANY_PROFILE else _read_command(data, after)
            return form | bit, size
    is_clock = starts_with(data, bracket, _CLOCK, 5)  # Most comments of Lichess have one, so spare the call.
    return UNKNOWN if not is_clock and names_a_score(data, bracket + 2, len(data)) else _NO_FORM, 0


@routine
def add_mentions(data: ByteArray, brace: int, end: int, moves: int, mentions: Int64Table, count: int) -> int:
    """Add those of a comment that follows so many moves to the game's first `count`. Return the new count."""
    before, text = count, skip_white_space(data, brace + 1)  # The text starts after any commands that open the comment.
    at = text if data[text] == ord("[") else find_byte(data, text, end, ord("["))
    while at < end:
        after = at + 1
        if load16(data, at) == COMMAND:
            form, size = _read_any_command(data, at)
            count = _add(mentions, count, moves, brace, form, size) if form else count
            after = skip_white_space(data, min(find_byte(data, at, end, ord("]")) + 1, end))
            text = after if text == at else text
        at = after if data[after] == ord("[") else find_byte(data, after, end, ord("["))
    if text == end:
        return count
    form, size = _read_text(data, text, end)
    # A comment before the first move often describes the players' machines, as with `3.40 GHz`.
    if not form and count == before and moves > 0 and looks_like_score(data, text, end):
        form = UNKNOWN
    return _add(mentions, count, moves, brace, form, size) if form else count
