"""Lines of text as people save them, and the loop that takes a compiled reader past the bad ones."""

import re
from collections import Counter
from collections.abc import Callable, Sequence

import numpy as np

from datapipe.board.fen import FEN_CAUSES, NO_PLY
from datapipe.board.record import HAS_PLY, MAX_CLOCK, MAX_PLY, NO_SCORE, Board, Label, Rows, store_row
from datapipe.board.words import quoted, skip_space, word
from datapipe.formats.base import Decoded, Format, take_rows
from datapipe.formats.options import ReadOptions
from datapipe.io.segment import PADDING, Fault, Segment
from datapipe.jit.bits import lowest_bit
from datapipe.jit.compile import ByteArray, Int64Array, inline, routine
from datapipe.jit.memory import load16, load_block
from datapipe.jit.vectors import lane_bits
from datapipe.runtime.arena import Arena

MAX_LINE = 1 << 16
UNSCORED = 1 << 50
"""No score, while a score is still as wide as its text. A change of sign must not make one of NO_SCORE."""

LINE_CAUSES = (
    *FEN_CAUSES,
    "the score does not fit in 16 bits; --lossy clamps it",
    f"the ply is above {MAX_PLY}; --lossy clamps it",
    f"the halfmove clock is above {MAX_CLOCK}; --lossy clamps it",
    f"the line is past the limit of {MAX_LINE >> 10} KiB",
    "illegal move",
)
"""The statuses that all text formats have. Each adds its own."""
BIG_SCORE, BIG_PLY, BIG_CLOCK, LONG_LINE, ILLEGAL = range(len(FEN_CAUSES), len(LINE_CAUSES))

_TALLIED = ("score clamped", "ply clamped", "halfmove clock clamped", "score comment not understood")
UNREAD, FIRST_UNREAD = len(_TALLIED) - 1, len(_TALLIED)
"""A reader's tally is an array of those counts, and then the place of the first score that was not read."""

_SHORTEST_RECORD = len("k1K5/8/8/8/8/8/8/8 w - -")
_SLASHES = word("//")
_LINE_END = re.compile(rb"\r?\n|\r(?=[^\n])")
_NOT_TEXT = {
    re.compile(rb"\xff\xfe|\xfe\xff|\0?(?:[\t-~]\0){8}"): "the text is UTF-16 or UTF-32; save it as UTF-8",
    re.compile(rb"\x1f\x8b"): "the file is compressed with gzip; end its name or its format with .gz",
    re.compile(rb"\x28\xb5\x2f\xfd"): "the file is compressed with zstd; end its name or its format with .zst",
}

LineReader = Callable[[ByteArray, int, Rows, int, bool, int, Int64Array], tuple[int, int, int, int]]
"""A kernel: (data, offset, rows, count of rows, lossy, the format's own settings as bits, tally).

It reads on to the end or to a bad record, and returns a status, the bad line's offset, where to go on, and the count.
"""


@inline
def starts_comment(data: ByteArray, at: int) -> bool:
    return bool(data[at] == ord("#") or load16(data, at) == _SLASHES)


@inline
def is_line_end(byte: int) -> bool:
    return byte == ord("\n") or byte == ord("\r")


@inline
def _find_either(data: ByteArray, at: int, end: int, one: int, other: int) -> int:
    while at < end:
        block = load_block(data, at)
        found = lane_bits((block == one) | (block == other))
        at += lowest_bit(found | 1 << 32)
        if found:
            break
    return min(at, end)


@inline
def find_byte(data: ByteArray, at: int, end: int, byte: int) -> int:
    """The first place of an ASCII character from `at` on, or `end` if it has none before that."""
    return _find_either(data, at, end, byte, byte)


@inline
def line_end(data: ByteArray, at: int, end: int) -> int:
    return _find_either(data, at, end, ord("\n"), ord("\r"))


@inline
def next_line(data: ByteArray, at: int) -> tuple[int, int]:
    """Where the next line that is neither blank nor a comment starts and ends, less its indent; or the size twice."""
    size = len(data) - PADDING
    while at < size:
        start = skip_space(data, at)
        end = line_end(data, start, size)
        comment = starts_comment(data, start) or data[start] == ord(";") or data[start] == ord("%")
        if end - start > MAX_LINE or (start < end and not comment):
            return start, end
        at = end + 1
    return size, size


@inline
def ends_line(data: ByteArray, at: int, end: int) -> bool:
    return at == end or starts_comment(data, at)


@inline
def widened(score: int, negated: bool) -> int:
    """A score from text, for the other side if `negated`."""
    return UNSCORED if score == NO_SCORE else -score if negated else score


@routine
def store_fitted(rows: Rows, row: int, board: Board, label: Label, lossy: bool, tally: Int64Array) -> int:
    """Store a row whose numbers may be of any size, UNSCORED or NO_PLY; or return what does not fit."""
    score = NO_SCORE - 1 if label.score == NO_SCORE else min(max(label.score, -0x8000), 0x7FFF)
    big = (score != label.score and label.score != UNSCORED, label.ply > MAX_PLY, label.clock > MAX_CLOCK)
    for which in range(len(big)):
        if big[which] and not lossy:
            return BIG_SCORE + which
        tally[which] += big[which]
    score = NO_SCORE if label.score == UNSCORED else score
    ply, flags = min(max(label.ply, 0), MAX_PLY), label.flags | (0 if label.ply == NO_PLY else HAS_PLY)
    store_row(
        rows, row, board, Label(score, label.move, ply, min(label.clock, MAX_CLOCK), label.result, flags, label.place)
    )
    return 0


@inline
def note_unread(tally: Int64Array, count: int, place: int) -> None:
    if not tally[UNREAD]:
        tally[FIRST_UNREAD] = place
    tally[UNREAD] += count


def new_tally() -> Int64Array:
    return np.zeros(FIRST_UNREAD + 1, np.int64)


def tallied_changes(tally: Int64Array) -> Counter[str]:
    return +Counter(dict(zip(_TALLIED, tally[:FIRST_UNREAD].tolist(), strict=True)))


def unread_warning(segment: Segment, tally: Int64Array, quotation: str) -> Fault:
    at = segment.offset + int(tally[FIRST_UNREAD])
    return Fault(at, at + 1, f"this looks like a score, but its style is not known, so it is not read: {quotation}")


def line_at(data: ByteArray, start: int) -> str:
    """The start of a line, quoted."""
    return quoted(_LINE_END.split(data[:-PADDING][start : start + 256].tobytes(), 1)[0].decode(errors="replace"))


def read_lines(
    reader: LineReader,
    causes: Sequence[str],
    segment: Segment,
    lossy: bool,
    arena: Arena,
    quote: Callable[[int, ByteArray, int, int], str],
    settings: int = 0,
) -> Decoded:
    """`quote` gives the text to blame, from a status, the data, the bad line's offset and the record's end."""
    rows, tally = take_rows(arena.scratch, segment.size // _SHORTEST_RECORD + 1), new_tally()
    faults: list[Fault] = []
    at = count = 0
    while True:
        status, line, at, count = reader(segment.data, at, rows, count, lossy, settings, tally)
        if not status:
            break
        text = quote(status, segment.data, line, at)
        faults.append(Fault(segment.offset + line, segment.offset + at, f"{causes[status]}: {text}"))
    decoded = Decoded(arena.fit(rows[:count]), faults, tallied_changes(tally))
    if tally[UNREAD]:
        decoded.doubt = unread_warning(segment, tally, line_at(segment.data, int(tally[FIRST_UNREAD])))
    return decoded


class TextFormat(Format):
    text = True
    packing = 6.0
    before_record = _LINE_END  # What a record comes straight after.

    def align(self, data: ByteArray, offset: int) -> int:
        found = self.before_record.search(data[:-PADDING].data)
        return found.end() if found else -1

    def decode(self, segment: Segment, options: ReadOptions, arena: Arena) -> Decoded:
        for start, cause in _NOT_TEXT.items():
            if start.match(segment.data.data):
                return Decoded(take_rows(arena, 0), [Fault(segment.offset, segment.offset + segment.size, cause)])
        return self.decode_text(segment, options, arena)

    def decode_text(self, segment: Segment, options: ReadOptions, arena: Arena) -> Decoded:
        raise NotImplementedError
