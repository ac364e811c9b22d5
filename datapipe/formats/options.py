"""The options that say how a file's bytes become positions."""

from dataclasses import dataclass
from typing import ClassVar

from datapipe.formats.columns import parse_columns
from datapipe.options import Options, option

LOWEST_DECISIVE = 19000  # Stockfish gives a tablebase win as 20000 less the plies to it.
_SIDES = ("white", "mover")


@dataclass(frozen=True, kw_only=True)
class ReadOptions(Options):
    """Each field is a keyword of `Source`, of `dp.read` and of the commands, a key of a recipe's source, and a flag."""

    heading: ClassVar[str] = "reading"

    lossy: bool = option(False, "clamp or drop what does not fit, and count it")
    score_scale: float = option(1.0, "multiply scores, but not decisive ones", "X", least=-1000, most=1000)
    decisive: int = option(
        LOWEST_DECISIVE, "a score this large is a mate or a tablebase win, not an evaluation", "N", least=1, most=31000
    )
    book_score: str = option("white", "whose score ends 'FEN [1.0] 150'", choices=_SIDES)
    columns: str | None = option(None, "a table's columns: fen,score,result or fen=Board,score=Eval", "NAMES")
    view: str | None = option(
        None, "whose the scores are, where the syntax leaves it open, and a table's results", choices=_SIDES
    )
    scored: str | None = option(
        None, "whether a PGN comment scores the position before its move or after it", choices=("before", "after")
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.score_scale == 0:
            raise ValueError("score_scale must not be 0")
        if self.columns is not None:
            parse_columns(self.columns)
