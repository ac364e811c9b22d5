"""The outline of PGN, in kernels: white space, where games begin, and what can be wrong with a game."""

from datapipe.board.words import skip_space, word
from datapipe.formats.text.lines import LINE_CAUSES, find_byte, is_line_end, line_end, starts_comment
from datapipe.formats.text.scores import is_digit, is_letter
from datapipe.io.segment import PADDING
from datapipe.jit.compile import ByteArray, inline, kernel, routine
from datapipe.jit.memory import load8, load16, load64

MAX_GAME = 1 << 19  # Bytes from one game's tags to the next game's.

CAUSES = (
    *LINE_CAUSES,
    f"no tags begin a game within the limit of {MAX_GAME >> 10} KiB",
    'a line of tags must hold only [Name "value"]',
    "a game has tags but no moves or result, or has a tag twice",
    "only standard chess and Chess960 can be read, not the variant",
    "the Result tag must be 1-0, 1/2-1/2, 0-1 or *",
    "a game without tags must start at move 1",
    "expected a move of PGN",
    "illegal or ambiguous move",
    "the main line has a null move",
    "a comment is never closed",
    "both sides cannot be winning or losing move after move",
    "a variation is never closed",
    "truncated: the moves do not end in a result",
    *(f"the Result tag is {result}, but the moves end in another" for result in ("0-1", "1/2-1/2", "1-0")),
)
"""What each status of the kernels for PGN means."""
(
    LONG_GAME,
    BAD_TAG_LINE,
    REPEATED_TAG,
    OTHER_VARIANT,
    BAD_RESULT_TAG,
    NO_FIRST_MOVE,
    NOT_PGN,
    ILLEGAL_SAN,
    NULL_MOVE,
    OPEN_COMMENT,
    OTHER_VIEW,
    OPEN_VARIATION,
    TRUNCATED,
    OTHER_RESULT,  # This is for a tag of LOSS. DRAW and WIN follow it.
    *_,
) = range(len(LINE_CAUSES), len(CAUSES))

_RESULT_ENDS = tuple(map(word, ("-0", "-1", ":0", ":1", "/2", ".5", "½")))
_TAG_END = word('"]')
_INDENT_BYTES = tuple(" \t\x1a\xa0\ufeff".encode())
_MARKS_IN_TAG_NAMES = tuple(b"_+#=:-")


@inline
def starts_with(data: ByteArray, at: int, letters: int, size: int) -> bool:
    """`letters` is from `word`, and `size` is its count of bytes."""
    return bool(load64(data, at) & (1 << 8 * size) - 1 == letters)


@routine
def skip_gap(data: ByteArray, at: int, limit: int) -> int:
    """Pass over white space, comments from a semicolon on, and lines that start with `%`, `#` or `//`."""
    starts_line = at == 0 or is_line_end(load8(data, at - 1))
    while at < limit:
        at = skip_space(data, at)
        if is_line_end(load8(data, at)):
            at, starts_line = at + 1, True
        elif data[at] == ord(";") or (starts_line and (data[at] == ord("%") or starts_comment(data, at))):
            at = line_end(data, at, limit)
        else:
            break
    return min(at, limit)


@routine
def starts_tag(data: ByteArray, at: int) -> bool:
    """Whether a bracket, a name and a quote stand here."""
    if data[at] != ord("["):
        return False
    name = at = skip_space(data, at + 1)
    while is_letter(load8(data, at)) or is_digit(load8(data, at)) or load8(data, at) in _MARKS_IN_TAG_NAMES:
        at += 1
    return bool(at > name and data[skip_space(data, at)] == ord('"'))


@inline
def _skip_tags(data: ByteArray, at: int, size: int) -> int:
    at = skip_gap(data, at, size)
    while starts_tag(data, at):
        at = skip_gap(data, line_end(data, at, size), size)
    return at


@inline
def _follows_tag(data: ByteArray, at: int) -> bool:
    """Whether the text before ends as a tag does. The last line of a tag with a line break shows nothing else."""
    while at > 0 and data[at - 1] <= ord(" "):
        at -= 1
    return at > 1 and load16(data, at - 2) == _TAG_END


@routine
def next_game(data: ByteArray, at: int) -> int:
    """Where the first line of tags starts that comes after any tags at `at`; or else the end of the data.

    It takes no notice of comments, so it finds the same place from anywhere in a game, however damaged that is.
    """
    size = len(data) - PADDING
    at = _skip_tags(data, at, size)
    while True:
        start = bracket = find_byte(data, at, size, ord("["))
        if bracket == size:
            return size
        if data[bracket + 1] != ord("%") and starts_tag(data, bracket):  # Most brackets open commands in comments.
            while start > at and load8(data, start - 1) in _INDENT_BYTES:
                start -= 1
            if _follows_tag(data, start):
                at = _skip_tags(data, bracket, size)
                continue
            # `cat` leaves tags straight after a result, when a file has no last newline.
            if start > at and (is_line_end(load8(data, start - 1)) or data[start - 1] == ord("*")):
                return start
            if start > at + 1 and load16(data, start - 2) in _RESULT_ENDS:
                return start
        at = bracket + 1


@kernel
def first_game(data: ByteArray) -> int:
    """Where the tags of a game begin, in bytes from anywhere in a file; or -1."""
    size = len(data) - PADDING
    start = next_game(data, line_end(data, 0, size))
    return start if start < size else -1
