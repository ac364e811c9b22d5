"""The styles in which programs write scores in PGN's comments. To read another program's, add a row to STYLES.

A comment has a form, which is a set of bits: how the score is spelled, what stands before it and what follows it. A
style lists the bits that its writer uses, and fits each comment that has no others. Where several styles fit a
comment, it has the one that fits the most comments of its game, and of those the first in the table.
"""

from typing import NamedTuple

import numpy as np

from datapipe.board.words import word
from datapipe.formats.text.scores import DECIMAL, HASH_MATE, M_MATE, WHOLE

# The bits of a form, after the four of its spelling.
PLUS = 1 << 4  # +0.31
LINE = 1 << 5  # (d2d4 g8f6) 0.31
ALONE = 1 << 6  # 0.31
DEPTH = 1 << 7  # 0.31/20
DEPTH_TEXT = 1 << 8  # 0.31/20 White resigns
DEPTH_NUMBER = 1 << 9  # 0.31/20 5
DEPTH_TIME = 1 << 10  # 0.31/20 5s, 5ms, 5.2 or 0:05
TWO_DEPTHS = 1 << 11  # 0.31 14/22
COMMA_DEPTH = 1 << 12  # [%eval 31,20]
PROFILE = 1 << 13  # [%evp 0,2,20,31,110]: the first and the last ply, and a score for each.
NO_KEY = 1 << 14  # The score opens the comment. Each key has one of the bits after this one.

_PAWNS = DECIMAL | M_MATE | HASH_MATE
_ANY_DEPTH = DEPTH | DEPTH_TEXT | DEPTH_NUMBER | DEPTH_TIME

USUAL_VIEW, MOVERS, WHITES, ALWAYS_WHITES = range(4)
"""Whose scores are. `--view` replaces a style's MOVERS or WHITES, and USUAL_VIEW stands for no such option."""


class Style(NamedTuple):
    writer: str
    forms: int
    view: int
    key: str = ""
    """What the score follows. A command, which starts with `[%`, scores the position after its move."""
    whole_unit: int = 100
    """Centipawns for each unit of a whole number. A number with a point is always in pawns."""
    counts_moves: bool = False
    """Whether `M3` and mate codes count moves rather than plies. `#3` always counts moves."""
    mate_codes: tuple[int, int] = (-1, -1)
    """The sizes of the whole numbers from which a mate's distance is taken: for a win, and for a loss."""
    clear_evidence: int = 8
    """How much evidence against the view makes an error. `pgn_scores` says how it is weighed."""


STYLES = (
    Style("cutechess, fastchess", _PAWNS | PLUS | DEPTH | DEPTH_TEXT | DEPTH_TIME, MOVERS),
    Style("OpenBench", _PAWNS | PLUS | TWO_DEPTHS, MOVERS),
    Style(
        "c-chess-cli",
        WHOLE | M_MATE | PLUS | DEPTH | DEPTH_NUMBER | DEPTH_TIME,
        MOVERS,
        whole_unit=1,
        counts_moves=True,
        mate_codes=(32767, 32768),
    ),
    Style("ChessBase", _PAWNS | DEPTH | DEPTH_TEXT | DEPTH_NUMBER, WHITES, counts_moves=True),
    Style("Arena, CCRL", _PAWNS | PLUS | LINE | _ANY_DEPTH, MOVERS, counts_moves=True),
    Style("scripts", _PAWNS | WHOLE | ALONE, MOVERS, clear_evidence=2),  # Many of them write White's.
    Style("older OpenBench", _PAWNS | WHOLE | PLUS | ALONE, MOVERS),
    Style("TCEC", _PAWNS | PLUS | ALONE, ALWAYS_WHITES, key="wv="),
    Style("older TCEC", _PAWNS | PLUS | ALONE, WHITES, key="ev="),  # Beside `wv` it is the mover's, and is not read.
    Style("Lichess", DECIMAL | HASH_MATE | WHOLE | PLUS | ALONE, ALWAYS_WHITES, key="[%eval"),
    Style("annotators", DECIMAL | HASH_MATE | PLUS | DEPTH | COMMA_DEPTH, ALWAYS_WHITES, key="[%eval"),
    Style(
        "ChessBase's %eval",
        WHOLE | PLUS | ALONE | COMMA_DEPTH,
        ALWAYS_WHITES,
        key="[%eval",
        whole_unit=1,
        mate_codes=(32767, 32767),
    ),
    Style("ChessBase's profile", PROFILE, ALWAYS_WHITES, key="[%evp", whole_unit=1, mate_codes=(30000, 30000)),
)

# The rest is the same table as numbers, for kernels.

_KEY_BITS = {key: NO_KEY << index for index, key in enumerate(dict.fromkeys(["", *(style.key for style in STYLES)]))}

FORMS, VIEW, WHOLE_UNIT, COUNTS_MOVES, WIN_CODE, LOSS_CODE, CLEAR_EVIDENCE = range(7)
STYLE_TABLE = np.array(
    [
        (s.forms | _KEY_BITS[s.key], s.view, s.whole_unit, s.counts_moves, *s.mate_codes, s.clear_evidence)
        for s in STYLES
    ],
    np.int64,
)

KEY_LETTERS, KEY_SIZE, KEY_BIT = range(3)
FIELD_KEYS = np.array([(word(key), len(key), bit) for key, bit in _KEY_BITS.items() if key and key[0] != "["], np.int64)
COMMAND_KEYS = np.array([(word(key), len(key), bit) for key, bit in _KEY_BITS.items() if key[:1] == "["], np.int64)
ANY_COMMAND = int(COMMAND_KEYS[:, KEY_BIT].sum())
ANY_PROFILE = sum({_KEY_BITS[style.key] for style in STYLES if style.forms & PROFILE})
