"""PGN, with the scores that Lichess and engines' match runners put in its comments. Read only."""

import re

import numpy as np

from datapipe.board.fen import FEN_CAUSES
from datapipe.board.messages import fen_at
from datapipe.board.words import quoted
from datapipe.formats.base import Decoded, take_rows
from datapipe.formats.options import ReadOptions
from datapipe.formats.text import pgn_syntax as syntax
from datapipe.formats.text.lines import FIRST_UNREAD, UNREAD, TextFormat, new_tally, tallied_changes, unread_warning
from datapipe.formats.text.pgn_comments import MENTION_COLUMNS
from datapipe.formats.text.pgn_games import BLAMED, BLAMED_PLY, BLAMED_ROW, BLAMED_STYLE, NOTES, GameTables, read_games
from datapipe.formats.text.pgn_moves import COLUMNS, main_line_rows, most_moves
from datapipe.formats.text.pgn_scores import Conventions
from datapipe.formats.text.pgn_styles import MOVERS, STYLES, USUAL_VIEW, WHITES
from datapipe.io.segment import Fault, Segment
from datapipe.jit.compile import ByteArray, Int64Array
from datapipe.runtime.arena import Arena

_QUOTED_BYTES, _QUOTED_TAIL = 256, 60
_LINE, _TAG_VALUE, _MOVE = re.compile(r"[\r\n]"), re.compile(r'["\r\n]'), re.compile(r"[\s{(]")  # What ends each.
_VIEWS = {None: USUAL_VIEW, "mover": MOVERS, "white": WHITES}


def _text(segment: Segment, start: int, end: int) -> str:
    return segment.data[start : min(end, start + _QUOTED_BYTES)].tobytes().decode(errors="replace")


def _describe(segment: Segment, status: int, start: int, end: int, notes: Int64Array) -> str:
    """The cause of a bad game, with the text to blame."""
    cause, text = syntax.CAUSES[status], _text(segment, int(notes[BLAMED]), end)
    if status == syntax.OTHER_VIEW:
        view = "the mover's" if STYLES[notes[BLAMED_STYLE]].view == MOVERS else "White's"
        return (
            f"in the game that starts here: {cause}, so the scores may not be {view}, as is usual in their style; say "
            'whose they are with --view white or --view mover (view="white"), and add --scored after (scored="after") '
            "if a comment scores the position after its move"
        )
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


def _comment_at(segment: Segment, brace: int) -> str:
    return quoted(" ".join("".join(_text(segment, brace, segment.size).partition("}")[:2]).split()))


def _game_tables(size: int, arena: Arena) -> GameTables:
    line = arena.part("main lines").empty(np.int64, main_line_rows(size), COLUMNS)
    mentions = arena.part("mentions").empty(np.int64, main_line_rows(size), MENTION_COLUMNS)
    return GameTables(line, mentions, np.empty(len(STYLES), np.int64))


class Pgn(TextFormat):
    has_chains, has_order = True, False  # A game stands alone: its scores make no false zero in the next.
    short_segment_bytes = 1 << 18
    reach = 4 * syntax.MAX_GAME
    decoding_kernels = (read_games, syntax.first_game)

    def align(self, data: ByteArray, offset: int) -> int:
        return syntax.first_game(data)

    def decode_text(self, segment: Segment, options: ReadOptions, arena: Arena) -> Decoded:
        rows = take_rows(arena.scratch, most_moves(segment.size))
        unrounded = arena.part("unrounded scores").empty(np.float64, len(rows))
        tables, tally, notes = _game_tables(segment.size, arena), new_tally(), np.zeros(NOTES, np.int64)
        settings = bool(options.lossy), Conventions(_VIEWS[options.view], options.scored == "after"), tally, notes
        faults: list[Fault] = []
        at = count = 0
        while True:
            status, start, at, count = read_games(segment.data, at, tables, rows, unrounded, count, *settings)
            if not status:
                break
            cause = _describe(segment, status, start, at, notes)
            cause += f" in {fen_at(rows, count + notes[BLAMED_ROW])}" if status == syntax.ILLEGAL_SAN else ""
            faults.append(Fault(segment.offset + start, segment.offset + at, cause, status != syntax.OTHER_VIEW))

        decoded = Decoded(arena.fit(rows[:count]), faults, tallied_changes(tally))
        if options.score_scale != 1:
            decoded.unrounded_scores = unrounded[:count].copy()
        if tally[UNREAD]:
            decoded.doubt = unread_warning(segment, tally, _comment_at(segment, int(tally[FIRST_UNREAD])))
        return decoded


FORMAT = Pgn()
