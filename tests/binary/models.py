"""The formats as their descriptions have them, on python-chess, and small helpers for these tests."""

import functools
import struct

import chess
import numpy as np

import datapipe as dp
from datapipe.board.positions import rows_of
from datapipe.board.record import fields
from datapipe.files.file import open_files
from datapipe.files.scan import scan
from datapipe.runtime.arena import Arena
from tests.games import Entry, entries_of, write_plain

START = Entry(chess.STARTING_FEN, "e2e4", 25, 0, 1)
POSITION_B = Entry("4k3/8/8/8/8/8/4P3/6K1 b - - 7 40", "e8e7", -150, 79, -1)
NO_SCORE = 32002


def _piece_list(board, code):
    nibbles = sum(code(square) << 4 * n for n, square in enumerate(chess.SquareSet(board.occupied)))
    return struct.pack("<Q", board.occupied) + nibbles.to_bytes(16, "little")


def _code(board, square):
    return board.piece_type_at(square) - 1 + 8 * (board.color_at(square) == chess.BLACK)


def bullet_record(entry):
    board = entry.board() if entry.board().turn else entry.board().mirror()
    tail = struct.pack("<hBBB3x", entry.score, entry.result + 1, board.king(True), board.king(False) ^ 56)
    return _piece_list(board, functools.partial(_code, board)) + tail


def marlin_record(entry):
    board = entry.board()
    sign, passed = 1 if board.turn else -1, board.ep_square if board.has_legal_en_passant() else 64
    pieces = _piece_list(board, lambda square: _code(board, square) + 3 * (board.castling_rights >> square & 1))
    state = passed + 128 * (not board.turn), board.halfmove_clock, entry.ply // 2 + 1
    return pieces + struct.pack("<BBHhBx", *state, sign * entry.score, sign * entry.result + 1)


def viri_game(entries):
    data = marlin_record(entries[0]._replace(score=0))
    for entry in entries:
        board = entry.board()
        board.chess960 = True  # So that castling goes to the rook's square.
        move = board.parse_uci(entry.move) if entry.board().chess960 else _king_to_rook(entry)
        kind = 1 if board.is_en_passant(move) else 2 if board.is_castling(move) else 3 if move.promotion else 0
        code = move.from_square | move.to_square << 6 | ((move.promotion or 2) - 2) << 12 | kind << 14
        data += struct.pack("<Hh", code, entry.score if board.turn else -entry.score)
    return data + bytes(4)


def _king_to_rook(entry):
    return chess.Move.from_uci(entry.board().uci(chess.Move.from_uci(entry.move), chess960=True))


def chunk(payload):
    return b"BINP" + struct.pack("<I", len(payload)) + payload


def payloads(data):
    found = []
    while data:
        size = int.from_bytes(data[4:8], "little")
        found.append(data[8 : 8 + size])
        data = data[8 + size :]
    return found


class Files:
    """Turns entries, bytes and positions into one another through files in a folder."""

    def __init__(self, folder):
        self.folder = folder

    def save(self, suffix, data):
        path = self.folder / f"given.{suffix}"
        path.write_bytes(data)
        return path

    def positions(self, entries):
        return whole(write_plain(self.folder / "entries.plain", entries))

    def encode(self, suffix, entries, **options):
        path = self.folder / f"written.{suffix}"
        dp.write(path, entries if isinstance(entries, dp.Positions) else self.positions(entries), force=True, **options)
        return path.read_bytes()

    def decode(self, suffix, data, **options):
        return entries_of(dp.read(self.save(suffix, data), **options))

    def salvage(self, suffix, data):
        """The sound positions, and the faults."""
        files = open_files([dp.Source(self.save(suffix, data))], Arena())
        found = [block.decoded for block in scan(files, on_error="skip", warns=False, threads=1)]
        sound = dp.Positions.concatenate(dp.Positions(decoded.rows) for decoded in found)
        return sound, [fault for decoded in found for fault in decoded.faults]


def whole(path, **options):
    return dp.Positions.concatenate(dp.read(path, **options))


def content(positions):
    """All that the rows say, flags included, but not where in a file they were."""
    rows = rows_of(positions).copy()
    fields(rows)["place"] = 0
    return rows


def same(one, other):
    return np.array_equal(content(one), content(other))


def flagged(positions, flag):
    return (fields(rows_of(positions))["flags"] & flag != 0).tolist()
