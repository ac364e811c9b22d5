"""The options that say how a file's bytes become positions."""

from dataclasses import dataclass

from datapipe import checks
from datapipe.formats.columns import parse_columns

LOWEST_DECISIVE = 19000  # Stockfish gives a tablebase win as 20000 less the plies to it.


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    lossy: bool = False
    """Clamp numbers that do not fit, and count them, where they would be errors."""
    score_scale: float = 1.0
    """Multiplies every score but decisive ones: 2.08 turns centipawns into nnue-pytorch's units."""
    decisive: int = LOWEST_DECISIVE
    """A score of this size or more is a mate or a tablebase win, not an evaluation. With 31000, only mates are."""
    book_score: str = "white"
    """Whose score follows the result in `FEN [1.0] 150`: `"white"` or `"mover"`."""
    columns: str | None = None
    """What a table's columns hold, in order or by header: `"fen,score,result"` or `"fen=Board,score=Eval"`."""
    view: str | None = None
    """Whose the scores are, where the syntax leaves it open, and a table's results: `"white"` or `"mover"`."""
    scored: str | None = None
    """Which position a comment in PGN scores: the one `"before"` its move, or the one `"after"` it."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "score_scale", checks.number("score_scale", self.score_scale, -1000, 1000))
        if self.score_scale == 0:
            raise ValueError("score_scale must not be 0")
        object.__setattr__(self, "decisive", checks.whole_number("decisive", self.decisive, 1, 31000))
        checks.one_of("book_score", self.book_score, ("white", "mover"))
        if self.columns is not None:
            parse_columns(self.columns)
        if self.view is not None:
            checks.one_of("view", self.view, ("white", "mover"))
        if self.scored is not None:
            checks.one_of("scored", self.scored, ("before", "after"))
