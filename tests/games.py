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

AWKWARD_FENS = (
    "8/8/8/K2pP2r/8/8/8/7k w - d6 0 9",  # En passant would bare the rank.
    "8/8/8/2PpP3/8/8/8/2r1K2k w - d6 0 9",  # It does not answer the check.
    "8/8/8/2Pp4/4K3/8/8/7k w - d6 0 9",  # It takes the pawn that checks.
    "4r2k/8/8/2PpP3/8/8/8/4K3 w - d6 0 9",  # One of two pawns is pinned.
    "k7/8/8/8/6pP/8/8/K7 b - h3 0 9",
    "4k3/8/8/8/1p5r/8/2P5/K7 w - - 0 9",
    "8/8/8/8/k2p3R/8/4P3/K7 w - - 0 9",  # The double step leaves no square.
    "r3k2r/1P4P1/8/8/8/8/8/R3K2R w KQkq - 3 9",  # Promotions take rooks that may castle.
    "r3k2r/8/8/8/8/8/8/1R2KR2 b kq - 3 9",  # The king may not cross an attack, but the rook may.
    "4k3/8/8/8/8/8/8/qRK5 w B - 0 9",  # The castling rook shields the king's square.
    "4k3/8/8/8/8/8/8/R5KR w HA - 0 9",  # The king stays where it is.
    "4k3/8/8/8/8/8/8/2RK1R2 w FC - 0 9",  # King and rook change places; the other rook stays.
    "rr2k1rr/8/8/8/8/8/8/RR2K1RR b GBgb - 0 9",  # The inner rooks castle.
    "7k/8/8/Q2Q4/8/Q7/8/K5N1 w - - 0 9",  # SAN needs a file, a rank, or both.
    "k3r3/8/8/8/8/8/4N3/1N2K3 w - - 0 9",  # It needs neither beside a pinned knight.
    "5k2/5p2/3N1P2/8/8/8/8/4K2R w K - 0 9",
    "6k1/4Pppp/8/8/8/8/8/R3K3 w Q - 0 9",  # Mates, one by promoting.
)


def board_of(fen):
    board = chess.Board(fen, chess960=True)
    board.chess960 = board.has_chess960_castling_rights()
    return board


class Entry(NamedTuple):
    """A position as datapipe should give it back. Score and result are the mover's."""

    fen: str
    move: str
    score: int
    ply: int
    result: int

    def board(self):
        return board_of(self.fen)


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
