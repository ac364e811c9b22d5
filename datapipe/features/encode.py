"""Positions to index arrays."""

import numpy as np

from datapipe.board.positions import Positions, rows_of
from datapipe.board.record import Board, Rows, load_board
from datapipe.errors import DataError
from datapipe.features import chess768, half_ka, pawn_pairs, threats
from datapipe.features.sets import CHESS768, FULL_THREATS, HALF_KA, FeatureSet, feature_set
from datapipe.jit.compile import Int32Array, Int64Array, inline, kernel, routine
from datapipe.jit.memory import store32


@inline
def write_pieces(board: Board, code: int, white: Int32Array, black: Int32Array, row: int) -> None:
    """The common case, apart so that it compiles quickly."""
    if code == HALF_KA:
        half_ka.write(board, 0, white, black, row * white.shape[1])
    else:
        chess768.write(board, 0, white, black, row * white.shape[1])


@routine
def write_joined(rows: Rows, parts: Int64Array, white: Int32Array, black: Int32Array, scratch: Int32Array) -> int:
    """Return the first row with too many threats, or -1."""
    width = white.shape[1]
    for row in range(len(rows)):
        board, at = load_board(rows, row), row * width
        for place in range(at, at + width):
            store32(white, place, -1)
        for place in range(at, at + width):
            store32(black, place, -1)
        for part in range(len(parts)):
            code, shift = parts[part, 0], parts[part, 1]
            if code == FULL_THREATS:
                count = threats.write(board, shift, white, black, at, scratch)
                if count == threats.TOO_MANY:
                    return row
            elif code == HALF_KA:
                count = half_ka.write(board, shift, white, black, at)
            elif code == CHESS768:
                count = chess768.write(board, shift, white, black, at)
            else:
                count = pawn_pairs.write(board, shift, white, black, at)
            at += count
    return -1


@kernel
def _encode_pieces(rows: Rows, code: int, white: Int32Array, black: Int32Array) -> None:
    for row in range(len(rows)):
        write_pieces(load_board(rows, row), code, white, black, row)


@kernel
def _encode_joined(rows: Rows, parts: Int64Array, white: Int32Array, black: Int32Array, scratch: Int32Array) -> int:
    return write_joined(rows, parts, white, black, scratch)


def lists_pieces(features: FeatureSet) -> bool:
    """Whether `write_pieces` can encode it, given the code of its one part."""
    return len(features.parts) == 1 and features.parts[0][0] in (CHESS768, HALF_KA)


def joined_arguments(features: FeatureSet) -> tuple[Int64Array, Int32Array]:
    """The parts and the scratch for `write_joined`."""
    return np.array(features.parts, np.int64), np.empty(threats.PAIRS, np.int32)


def check_encoded(rows: Rows, row: int) -> None:
    """Raise for the row that `write_joined` has returned."""
    if row >= 0:
        raise DataError(f"{Positions(rows)[row].fens()[0]}: has more than the {threats.WIDTH} threats that fit a row")


def encode(positions: Positions, features: str) -> tuple[Int32Array, Int32Array]:
    """The active inputs from White's perspective and from Black's: a row for each position, padded with -1."""
    rows, chosen = rows_of(positions), feature_set(features)
    white, black = (np.empty((len(rows), chosen.width), np.int32) for _ in range(2))
    if lists_pieces(chosen):
        _encode_pieces(rows, chosen.parts[0][0], white, black)
    else:
        parts, scratch = joined_arguments(chosen)
        check_encoded(rows, _encode_joined(rows, parts, white, black, scratch))
    return white, black
