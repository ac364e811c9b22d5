"""Where a piece may go, from a table with a line for each kind of piece on each square, and without a branch.

A piece's kind is its type, except that Black's pawns have kind 0. No other piece's moves depend on its colour.
"""

import numpy as np

from datapipe.board import geometry
from datapipe.board.record import BISHOP, BLACK, KING, KNIGHT, PAWN, QUEEN, ROOK, WHITE, Board, pieces
from datapipe.board.sliders import DIAGONALS, STRAIGHTS, diagonal_attacks, straight_attacks
from datapipe.jit.bits import pdep, pext, shr
from datapipe.jit.compile import Int64Array, Word, inline
from datapipe.jit.cpu import FAST_PEXT
from datapipe.jit.memory import address_of, load_at

_BLACK_PAWN = 0
_SQUARE_BITS = 7  # The square may be 64, for none. Nothing is reached from there.
_PAWNS = {PAWN: WHITE, _BLACK_PAWN: BLACK}


@inline
def low_kind_bits(board: Board) -> Word:
    """The lowest bit of each piece's kind. The other two are those of its type."""
    return board.low & ~(pieces(board, PAWN) & board.black)


@inline
def piece_on_square(low_kinds: int, middle: int, high: int, square: int) -> int:
    """A number for the kind of piece that stands on a square, and the square, which has the lowest seven bits."""
    kind = (shr(low_kinds, square) & 1) + 2 * (shr(middle, square) & 1) + 4 * (shr(high, square) & 1)
    return (kind << _SQUARE_BITS) + square


@inline
def is_pawn(piece: Word) -> Word:
    return shr(piece, _SQUARE_BITS) <= PAWN


@inline
def is_king(piece: Word) -> Word:
    return shr(piece, _SQUARE_BITS) == KING


def _pext_table() -> Int64Array:
    """A line has two look-ups like those of `sliders`, each in four words. The entries of all look-ups follow."""
    lines = np.zeros((8, 1 << _SQUARE_BITS, 2, 4), np.int64)
    # After the sliders' entries come that of a piece that only leaps, and then a pawn's for each set of blockers.
    small = {"leaps": [0xFF], "captures": [0, 1, 2, 3], WHITE: [3, 0, 1, 0], BLACK: [3, 2, 0, 0], "step": [1, 0]}
    entries = {"diagonal": DIAGONALS.entries, "straight": STRAIGHTS.entries} | small
    starts = dict(zip(entries, np.cumsum([lines.nbytes // 2, *map(len, entries.values())]).tolist(), strict=False))

    def put(kind: int, look_up: int, blockers: Word, start: Word, squares: Int64Array) -> None:
        lines[kind, :64, look_up, :3] = np.column_stack(np.broadcast_arrays(blockers, 2 * start, squares))

    for kind in (BISHOP, QUEEN):
        put(kind, 0, DIAGONALS.blockers, starts["diagonal"] + DIAGONALS.starts, geometry.DIAGONAL_LINES)
    for kind in (ROOK, QUEEN):
        put(kind, 1, STRAIGHTS.blockers, starts["straight"] + STRAIGHTS.starts, geometry.STRAIGHT_LINES)
    put(KNIGHT, 0, 0, starts["leaps"], geometry.KNIGHT_LEAPS)
    put(KING, 0, 0, starts["leaps"], geometry.KING_STEPS)
    for kind, colour in _PAWNS.items():
        captures, pushes = geometry.PAWN_CAPTURES[colour], geometry.PAWN_PUSHES[colour]
        put(kind, 0, captures, starts["captures"], captures)
        put(kind, 1, pushes, np.where(pushes & pushes - 1, starts[colour], starts["step"]), pushes)
    tail = np.concatenate([*entries.values(), np.zeros(8)]).astype(np.uint16)
    return np.concatenate([lines.ravel(), tail[: len(tail) // 4 * 4].view(np.int64)])


def _plain_table() -> Int64Array:
    """A line has where the piece could go on an empty board, where it could capture, and where it leaps."""
    lines = np.zeros((8, 1 << _SQUARE_BITS, 4), np.int64)
    diagonal, straight = geometry.DIAGONAL_LINES, geometry.STRAIGHT_LINES
    reaches = {KNIGHT: geometry.KNIGHT_LEAPS, BISHOP: diagonal, ROOK: straight, QUEEN: diagonal | straight}
    for kind, reach in (reaches | {KING: geometry.KING_STEPS}).items():
        lines[kind, :64, :2] = reach[:, None]
    lines[KNIGHT, :64, 2] = geometry.KNIGHT_LEAPS
    for kind, colour in _PAWNS.items():
        lines[kind, :64, 0], lines[kind, :64, 1] = geometry.PAWN_PUSHES[colour], geometry.PAWN_CAPTURES[colour]
    return lines.ravel()


_TABLE = _pext_table() if FAST_PEXT else _plain_table()


@inline
def reach_table() -> int:
    """The table's address."""
    return int(address_of(_TABLE, 0))


@inline
def _looked_up(table: int, look_up: int, blockers: int) -> int:
    entry = load_at(table + load_at(look_up + 8) + 2 * pext(blockers, load_at(look_up))) & 0xFFFF
    return int(pdep(entry, load_at(look_up + 16)))


@inline
def _reach_by_pext(table: int, piece: int, blockers: int, own: int) -> int:
    line = table + 64 * piece
    return (_looked_up(table, line, blockers) | _looked_up(table, line + 32, blockers)) & ~own


@inline
def _reach_by_arithmetic(table: int, piece: int, blockers: int, own: int) -> int:
    line, origin = table + 32 * piece, piece & 63
    seen = diagonal_attacks(origin, blockers) | straight_attacks(origin, blockers) | load_at(line + 16)
    return int(seen & (load_at(line) & ~blockers | load_at(line + 8) & (blockers ^ own)))


piece_reach = _reach_by_pext if FAST_PEXT else _reach_by_arithmetic
"""`piece_reach(reach_table(), piece, blockers, own)` is the bitboard of a `piece_on_square`'s destinations."""
