"""Played games as PGN."""

import chess
import chess.pgn

from datapipe import chess_version  # noqa: F401  # It refuses an old python-chess.
from datapipe.board.bridge import boards_of
from datapipe.board.moves import PROMOTION
from datapipe.board.record import fields
from datapipe.jobs.play.game import Game

_RESULTS = {1.0: "1-0", 0.5: "1/2-1/2", 0.0: "0-1"}


def _tag(name: str, value: str) -> str:
    """Some versions of python-chess escape a value and some do not, so the tags are written here."""
    escaped = value.replace("\\", "\\\\").replace('"', '\\"')
    return f'[{name} "{escaped}"]\n'


def game_text(game: Game, white: str, black: str, round_name: str) -> str:
    """The names must be printable."""
    (board,) = boards_of(game.rows[:1])
    record = chess.pgn.Game()
    record.setup(board)
    record.headers.update(Event="datapipe play", Round=round_name, White=white, Black=black)
    record.headers["Result"] = _RESULTS[game.white_points]
    moves = []
    for code in fields(game.rows)["move"].tolist():  # python-chess, too, takes castling as going to the rook.
        promotion = chess.KNIGHT + (code >> 12 & 3) if code >> 14 == PROMOTION else None
        moves.append(chess.Move(code & 63, code >> 6 & 63, promotion))
    record.add_line(moves, comment=game.ending)
    tags = "".join(_tag(name, value) for name, value in record.headers.items())
    return f"{tags}\n{record.accept(chess.pgn.StringExporter(headers=False))}\n\n"
