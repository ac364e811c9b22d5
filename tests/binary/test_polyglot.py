import struct

import chess.polyglot
import pytest

import datapipe as dp
from tests.games import random_games


@pytest.mark.parametrize("size", [1, 5, 200])
def test_a_polyglot_book_is_named(tmp_path, size):
    path, book = tmp_path / "book.bin", []
    for entry in random_games(10, plies=30)[:size]:
        move = chess.Move.from_uci(entry.move)
        book.append((chess.polyglot.zobrist_hash(entry.board()), move.from_square << 6 | move.to_square, 1, 0))
    path.write_bytes(b"".join(struct.pack(">QHHI", *entry) for entry in sorted(book)))
    with chess.polyglot.open_reader(path) as oracle:
        assert oracle.find(chess.Board())
    with pytest.raises(dp.DataError, match=r"offset 0: the file is a Polyglot opening book[^;]*$"):
        list(dp.read(path))
