"""Seeded random legal games, made and written by python-chess alone.

from tests.games import random_games, write_plain
entries = random_games(20, seed=1)                  # a flat list, in the order of play
write_plain(tmp_path / "games.plain", entries)
"""

import functools
import random
from pathlib import Path
from typing import NamedTuple

import chess


class Entry(NamedTuple):
    """A position as datapipe should give it back. Score and result are the mover's."""

    fen: str
    move: str
    score: int
    ply: int
    result: int

    def board(self):
        board = chess.Board(self.fen, chess960=True)
        board.chess960 = board.has_chess960_castling_rights()
        return board


def _choose(board, chance):
    """Favours castling and en passant, and keeps the king at home for a while, so that rare moves are not rare."""
    moves = list(board.legal_moves)
    rare = [move for move in moves if board.is_castling(move) or board.is_en_passant(move)]
    patient = [move for move in moves if not chess.BB_SQUARES[move.from_square] & (board.kings | board.castling_rights)]
    if rare and chance.random() < 0.5:
        return chance.choice(rare)
    return chance.choice(patient if patient and board.castling_rights and chance.random() < 0.8 else moves)


def random_game(seed, *, chess960=False, plies=120):
    """At most `plies` entries, each with a legal move."""
    chance = random.Random(seed)
    board = chess.Board.from_chess960_pos(chance.randrange(960)) if chess960 else chess.Board()
    entries, score, result = [], chance.randint(-50, 50), chance.choice((-1, 0, 1))
    for ply in range(chance.randint((plies + 1) // 2, plies)):
        if not any(board.legal_moves):
            break
        move = _choose(board, chance)
        name = board.uci(move, chess960=board.has_chess960_castling_rights())
        entries.append(Entry(board.fen(), name, score, ply, result))
        board.push(move)
        score, result = max(-3000, min(chance.randint(-60, 60) - score, 3000)), -result
    return entries


@functools.cache
def _games(count, seed, chess960, plies):
    return [entry for game in range(count) for entry in random_game(f"{seed} {game}", chess960=chess960, plies=plies)]


def random_games(count, *, seed=0, chess960=False, plies=120):
    """The entries of so many games, end to end."""
    return list(_games(count, seed, chess960, plies))


def plain_text(entries):
    return "".join("fen {}\nmove {}\nscore {}\nply {}\nresult {}\ne\n".format(*entry) for entry in entries)


def write_plain(path, entries):
    Path(path).write_bytes(plain_text(entries).encode())
    return path


def entries_of(blocks):
    """What `dp.read` gave, to compare with entries. A missing score or result is None, and a missing ply -1."""
    entries = []
    for block in blocks:
        score, result = (
            [None if x != x else int(x) for x in column.tolist()] for column in (block.score, block.result)
        )
        entries += map(Entry, block.fens(), block.moves(), score, block.ply.tolist(), result)
    return entries
