"""In every format, the error for a move that cannot be played gives the move and the FEN."""

import chess
import pytest

import datapipe as dp
from datapipe.board.messages import fen_at
from datapipe.board.positions import rows_of
from tests.games import AWKWARD_FENS, random_games

FEN = "rnbqkbnr/pppp1ppp/8/4p3/4P3/8/PPPP1PPP/RNBQKBNR w KQkq - 0 2"
EPD = chess.Board(FEN).epd()
TEXTS = {
    "plain": f"move e1e3\nfen {FEN}\nscore 1\nply 2\nresult 0\ne\n",
    "epd": f'{EPD} id "{"long " * 30}"; bm Ke3;\n',
    "pgn": '[Result "*"]\n\n1. d4 *\n\n[Result "*"]\n\n1. e4 e5 2. Ke3 *\n',
    "csv": f"FEN,Move\n{FEN},e1e3\n",
    "jsonl": f'{{"fen": "{EPD}", "evals": [{{"pvs": [{{"cp": 1, "line": "e1e3"}}], "knodes": 1, "depth": 1}}]}}\n',
}


@pytest.mark.parametrize("format", TEXTS)
def test_in_text(tmp_path, format):
    (path := tmp_path / f"bad.{format}").write_text(TEXTS[format])
    with pytest.raises(dp.DataError, match=r"e1e3|Ke3") as caught:
        list(dp.read(path))
    assert EPD in str(caught.value)


def test_a_messages_fen_is_that_of_the_position():
    fens = [*AWKWARD_FENS, *(entry.fen for entry in random_games(3, seed=2, chess960=True))]
    positions = dp.Positions.from_fens(fens)
    assert [fen_at(rows_of(positions), row) for row in range(len(fens))] == positions.fens()
