"""Full_Threats: a feature for each piece that attacks another, of either colour."""

import numpy as np

from datapipe.board.attacks import knight_attacks
from datapipe.board.geometry import FILE_A, FILE_H
from datapipe.board.record import BISHOP, BLACK, KNIGHT, PAWN, QUEEN, ROOK, WHITE, Board, occupied, pieces
from datapipe.board.sliders import diagonal_attacks, straight_attacks
from datapipe.features.orientation import king_on_files_a_to_d
from datapipe.features.row import SCRATCH_SIZE, TOO_MANY, FeatureRow
from datapipe.jit.bits import lowest_bit, shr
from datapipe.jit.compile import Int32Array, inline, routine
from datapipe.jit.memory import load16, load32, store32, store_lanes
from datapipe.jit.vectors import spread_bits

WIDTH = 128
_BOTH_SQUARES = 1 << 6 | 1  # A pair of squares is `origin << 6 | destination`.

_TARGETS = {
    PAWN: (KNIGHT, ROOK),
    KNIGHT: (PAWN, KNIGHT, BISHOP, ROOK, QUEEN),
    BISHOP: (PAWN, KNIGHT, BISHOP, ROOK),
    ROOK: (PAWN, KNIGHT, BISHOP, ROOK),
    QUEEN: (PAWN, KNIGHT, BISHOP, ROOK, QUEEN),
}


def _formula() -> tuple[np.ndarray, np.ndarray]:
    """An index is the sum of two entries: by (attacker, target), and by (attacker, origin, destination).

    A piece is its type, plus 8 for side 1.
    """
    rank, file = np.divmod(np.arange(64), 8)
    up, across = rank - rank[:, None], abs(file - file[:, None])
    diagonal, straight = (abs(up) == across) & (across > 0), (up == 0) != (across == 0)
    blocks, squares = np.zeros((16, 16), np.int32), np.zeros((16, 64, 64), np.uint16)
    start = 0
    for side in range(2):
        pawn = (up == 1 - 2 * side) & (across == 1) & (rank % 7 != 0)[:, None]
        reaches = {
            PAWN: pawn,
            KNIGHT: abs(up) * across == 2,
            BISHOP: diagonal,
            ROOK: straight,
            QUEEN: diagonal | straight,
        }
        for attacker, reach in reaches.items():
            squares[8 * side + attacker] = (reach.cumsum() - reach.ravel()).reshape(64, 64)
            for target in (8 * target_side + kind for target_side in range(2) for kind in _TARGETS[attacker]):
                blocks[8 * side + attacker, target] = start
                start += int(reach.sum())
    return blocks, squares


def _tables() -> tuple[np.ndarray, np.ndarray]:
    """The formula in the form that is quickest to look up.

    The second table has pages with an entry for each (origin, destination). The first has four numbers for each
    (attacker, target) as White sees them: the page and what to add to its entry, and then the same for Black.
    """
    blocks, squares = _formula()
    pages, by_pieces = list(squares), np.zeros((16, 16, 2), np.uint16)
    origin_is_higher = np.arange(64)[:, None] > np.arange(64)
    for attacker, target in np.ndindex(16, 16):
        by_pieces[attacker, target] = attacker, blocks[attacker, target]
        if attacker & 7 == target & 7 and attacker & 7 in _TARGETS:
            # Of two pieces of one type, the one on the higher square counts as the attacker.
            one_way, other_way = (
                blocks[attacker, target] + squares[attacker],
                blocks[target, attacker] + squares[target],
            )
            by_pieces[attacker, target] = len(pages), 0
            pages.append(np.where(origin_is_higher, one_way, other_way.T))
    other_side = np.arange(16) ^ 8
    return np.dstack([by_pieces, by_pieces[other_side][:, other_side]]).ravel(), np.array(pages, np.uint16).ravel()


_BY_PIECES, _PAGES = _tables()
_PIECES_AT = SCRATCH_SIZE - 64  # The end of the scratch holds the piece on each square.


@inline
def _note(origin: int, attacked: int, pairs: Int32Array, end: int) -> int:
    """List an attacker's (origin, destination) pairs. Four stores always are cheaper than a mispredicted loop."""
    while True:
        for _ in range(4):
            store32(pairs, end, origin << 6 | lowest_bit(attacked) & 63)
            end += attacked != 0
            attacked &= attacked - 1
        if not attacked:
            return end


@inline
def _note_pawns(attacked: int, step: int, pairs: Int32Array, end: int) -> int:
    while True:
        for _ in range(2):
            destination = lowest_bit(attacked)
            store32(pairs, end, (destination - step) << 6 | destination)
            end += attacked != 0
            attacked &= attacked - 1
        if not attacked:
            return end


@inline
def _list_attacks(board: Board, pairs: Int32Array) -> int:
    """Pieces of one type attack each other both ways, which is listed once, from the higher square."""
    blockers = occupied(board)
    pawns, knights, rooks = pieces(board, PAWN), pieces(board, KNIGHT), pieces(board, ROOK)
    bishops, queens = pieces(board, BISHOP), pieces(board, QUEEN)
    white_pawns, black_pawns = pawns & ~board.black, pawns & board.black
    end = _note_pawns((white_pawns & ~FILE_A) << 7 & (knights | rooks), 7, pairs, 0)
    end = _note_pawns((white_pawns & ~FILE_H) << 9 & (knights | rooks), 9, pairs, end)
    end = _note_pawns(shr(black_pawns & ~FILE_A, 9) & (knights | rooks), -9, pairs, end)
    end = _note_pawns(shr(black_pawns & ~FILE_H, 7) & (knights | rooks), -7, pairs, end)

    lesser = pawns | knights | bishops | rooks
    for kind, attackers in enumerate((knights, bishops, rooks, queens)):
        targets = lesser | queens if kind == 0 or kind == 3 else lesser
        while attackers:
            origin = lowest_bit(attackers)
            reach = knight_attacks(origin) if kind == 0 else 0
            reach |= diagonal_attacks(origin, blockers) if kind & 1 else 0
            reach |= straight_attacks(origin, blockers) if kind & 2 else 0
            end = _note(origin, reach & targets & ~attackers, pairs, end)
            attackers &= attackers - 1
    return end


@inline
def _list_pieces(board: Board, scratch: Int32Array) -> None:
    for first in (0, 32):
        low, middle, high = shr(board.low, first), shr(board.middle, first), shr(board.high, first)
        types = spread_bits(low, 1) | spread_bits(middle, 2) | spread_bits(high, 4)
        store_lanes(scratch, _PIECES_AT + first, types | spread_bits(shr(board.black, first), 8))


@inline
def _index(entry: int, pair: int) -> int:
    """For a perspective's two numbers from the first table, and its oriented squares."""
    return load16(_PAGES, load16(_BY_PIECES, entry) << 12 | pair) + load16(_BY_PIECES, entry + 1)


@routine
def write(board: Board, row: FeatureRow, at: int, shift: int) -> int:
    """Returns TOO_MANY past the width, which no game has enough promotions for."""
    scratch = row.scratch
    _list_pieces(board, scratch)
    count = _list_attacks(board, scratch)
    if count > WIDTH:
        return TOO_MANY
    white_flip = _BOTH_SQUARES * king_on_files_a_to_d(board, WHITE)
    black_flip = _BOTH_SQUARES * king_on_files_a_to_d(board, BLACK)
    for number in range(count):
        pair = load32(scratch, number)
        attacker, target = load32(scratch, _PIECES_AT + shr(pair, 6)), load32(scratch, _PIECES_AT + (pair & 63))
        entry = 64 * attacker + 4 * target
        store32(row.white, at + number, _index(entry, pair ^ white_flip) + shift)
        store32(row.black, at + number, _index(entry + 2, pair ^ black_flip) + shift)
    return count
