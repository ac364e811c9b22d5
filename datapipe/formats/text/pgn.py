"""PGN, with the scores that Lichess and engines' match runners put in its comments. Read only."""

import re

import numpy as np

from datapipe.board.fen import FEN_CAUSES
from datapipe.board.words import quoted
from datapipe.formats.base import Decoded, take_rows
from datapipe.formats.options import ReadOptions
from datapipe.formats.text import pgn_syntax as syntax
from datapipe.formats.text.lines import CLAMPS, TextFormat, clamp_counts
from datapipe.formats.text.pgn_games import BLAMED, BLAMED_PLY, NOTES, UNKNOWN_COMMENT, UNKNOWN_SCORES, read_games
from datapipe.formats.text.pgn_moves import COLUMNS, main_line_rows, most_moves
from datapipe.io.segment import Fault, Segment
from datapipe.jit.compile import ByteArray, Int64Array
from datapipe.runtime.arena import Arena

_QUOTED_BYTES, _QUOTED_TAIL = 256, 60
_LINE, _TAG_VALUE, _MOVE = re.compile(r"[\r\n]"), re.compile(r'["\r\n]'), re.compile(r"[\s{(]")  # What ends each.


def _text(segment: Segment, start: int, end: int) -> str:
    return segment.data[start : min(end, start + _QUOTED_BYTES)].tobytes().decode(errors="replace")


def _describe(segment: Segment, status: int, start: int, end: int, notes: Int64Array) -> str:
    """The cause of a bad game, with the text to blame."""
    cause, text = syntax.CAUSES[status], _text(segment, int(notes[BLAMED]), end)
    if status >= syntax.OPEN_VARIATION:  # These show at the game's end.
        text = " ".join(_text(segment, max(start, end - _QUOTED_TAIL), end).split())
    elif status in (syntax.ILLEGAL_SAN, syntax.NULL_MOVE):
        moves, turn = divmod(int(notes[BLAMED_PLY]), 2)
        number = f"{moves + 1}{'...' if turn else '.'} " if status == syntax.ILLEGAL_SAN else ""
        text = number + _MOVE.split(text)[0]
    elif status in (syntax.OTHER_VARIANT, syntax.BAD_RESULT_TAG):
        text = _TAG_VALUE.split(text)[0]
    elif status < len(FEN_CAUSES):
        cause = cause if cause.startswith("impossible") else f"the FEN tag is not a FEN: {cause}"
        text = _TAG_VALUE.split(text)[0]
    return f"in the game that starts here: {cause}: {quoted(_LINE.split(text)[0])}"


def _doubt(segment: Segment, brace: int) -> Fault:
    comment = " ".join("".join(_text(segment, brace, segment.size).partition("}")[:2]).split())
    cause = f"this game's comments look like scores, but none is understood, so it is read without: {quoted(comment)}"
    return Fault(segment.offset + brace, segment.offset + brace + 1, cause)


class Pgn(TextFormat):
    has_chains, has_order = True, False  # A game stands alone: its scores make no false zero in the next.
    short_segment_bytes = 1 << 18
    reach = 4 * syntax.MAX_GAME
    decoding_kernels = (read_games, syntax.first_game)

    def align(self, data: ByteArray, offset: int) -> int:
        return syntax.first_game(data)

    def decode_text(self, segment: Segment, options: ReadOptions, arena: Arena) -> Decoded:
        rows = take_rows(arena.scratch, most_moves(segment.size))
        line = arena.part("main lines").empty(np.int64, main_line_rows(segment.size), COLUMNS)
        clamps, notes = np.zeros(len(CLAMPS), np.int64), np.zeros(NOTES, np.int64)
        settings = bool(options.lossy), options.view == "white", clamps, notes
        faults: list[Fault] = []
        at = count = 0
        while True:
            status, start, at, count = read_games(segment.data, at, line, rows, count, *settings)
            if not status:
                break
            cause = _describe(segment, status, start, at, notes)
            faults.append(Fault(segment.offset + start, segment.offset + at, cause))

        decoded = Decoded(arena.fit(rows[:count]), faults, clamp_counts(clamps))
        if notes[UNKNOWN_SCORES]:
            decoded.changes["score comment not understood"] = int(notes[UNKNOWN_SCORES])
        if notes[UNKNOWN_COMMENT]:
            decoded.doubt = _doubt(segment, int(notes[UNKNOWN_COMMENT]))
        return decoded


FORMAT = Pgn()
