"""What the trees see of a position, from the mover's side. Saved models depend on these columns and their order.

The first 64 columns hold the piece on each square, which gives the 768 bits. Nothing shows which colour is to move, or
the trees could learn that one colour's scores have the wrong sign.
"""

from typing import NamedTuple

from datapipe.analysis.tiles import Tiles, empty_tiles, put
from datapipe.board.attacks import king_attacks, knight_attacks
from datapipe.board.geometry import FILE_A, FILE_H
from datapipe.board.measures import phase
from datapipe.board.record import (
    BISHOP,
    KING,
    KNIGHT,
    PAWN,
    QUEEN,
    ROOK,
    WHITE,
    Board,
    Rows,
    king_square,
    load_board,
    occupied,
    pieces,
    pieces_of,
    type_at,
)
from datapipe.board.sliders import diagonal_attacks, straight_attacks
from datapipe.jit.bits import leading_zeros, lowest_bit, popcount, shr, swap_bytes
from datapipe.jit.compile import inline, kernel, routine

SQUARES = 64
_LEADS = SQUARES  # One for each piece type but the king.
_MATERIAL, SETTLED_MATERIAL, _MOBILITY_LEAD, _PIECES, _PHASE, _SIDES = range(_LEADS + 5, _LEADS + 11)
_MOBILITY, _CAPTURE, _CHECKS, _KING_PRESSURE, _PASSED, _BEST_PASSED, _SIDE = range(5, 12)  # After the five counts.
COLUMNS = _SIDES + 2 * _SIDE

LEVEL = 64  # A lead of nothing.
PAWN_WORTH = 2
_WORTHS = 0x130A07060200  # By piece type, a byte each.


class _Reach(NamedTuple):
    """The squares attacked by pawns; by those and minor pieces; by those and rooks; and by anything."""

    pawns: int
    minors: int
    rooks: int
    every: int
    mobility: int


@inline
def _worth(piece_type: int) -> int:
    return _WORTHS >> 8 * piece_type & 0xFF


@inline
def _seen_by(board: Board, colour: int) -> Board:
    """The board with `colour` playing White."""
    if colour == WHITE:
        return Board(board.low, board.middle, board.high, board.black, colour & 0, board.castling, board.en_passant)
    black = swap_bytes(pieces_of(board, WHITE))
    low, middle, high = swap_bytes(board.low), swap_bytes(board.middle), swap_bytes(board.high)
    return Board(low, middle, high, black, colour & 0, board.castling, board.en_passant)


@routine
def _reach(board: Board) -> _Reach:
    """White's."""
    own, blockers = pieces_of(board, WHITE), occupied(board)
    pawns = pieces(board, PAWN) & own
    by_pawns = (pawns & ~FILE_A) << 7 | (pawns & ~FILE_H) << 9
    minors, rooks, every, mobility = by_pawns, by_pawns, by_pawns | king_attacks(king_square(board, WHITE)), 0
    for piece_type in range(KNIGHT, KING):
        left = pieces(board, piece_type) & own
        while left:
            square = lowest_bit(left)
            attacks = knight_attacks(square) if piece_type == KNIGHT else 0
            attacks |= diagonal_attacks(square, blockers) if piece_type & 1 else 0  # Bishops and queens.
            attacks |= straight_attacks(square, blockers) if piece_type >= ROOK else 0
            minors |= attacks if piece_type <= BISHOP else 0
            rooks |= attacks if piece_type <= ROOK else 0
            every |= attacks
            mobility += popcount(attacks & ~own)
            left &= left - 1
    return _Reach(by_pawns, minors, rooks, every, mobility)


@inline
def _best_capture(board: Board, reach: _Reach, defended: int) -> int:
    """What White's best capture wins if a defended piece costs its cheapest attacker."""
    best = 0
    for piece_type in range(PAWN, KING):
        victims = pieces(board, piece_type) & board.black
        cost = _worth(ROOK) if victims & reach.rooks else _worth(QUEEN)
        cost = _worth(BISHOP) if victims & reach.minors else cost
        cost = _worth(PAWN) if victims & reach.pawns else cost
        best = max(best, _worth(piece_type) - (0 if victims & reach.every & ~defended else cost))
    return best


@inline
def _passed_pawns(board: Board) -> int:
    """White's."""
    stopped = shr(pieces(board, PAWN) & board.black, 8)
    stopped |= shr(stopped & ~FILE_A, 1) | (stopped & ~FILE_H) << 1
    stopped |= shr(stopped, 8)
    stopped |= shr(stopped, 16)
    return pieces(board, PAWN) & ~board.black & ~(stopped | shr(stopped, 32))


@routine
def _put_side(tiles: Tiles, row: int, first: int, board: Board, reach: _Reach, defended: int) -> int:
    """Describe White, and return the worth of its best capture."""
    for piece_type in range(PAWN, KING):
        put(tiles, row, first + piece_type - PAWN, popcount(pieces(board, piece_type) & ~board.black))
    king, passed, capture = king_square(board, 1), _passed_pawns(board), _best_capture(board, reach, defended)
    put(tiles, row, first + _MOBILITY, reach.mobility)
    put(tiles, row, first + _CAPTURE, capture)
    put(tiles, row, first + _CHECKS, shr(reach.every, king) & 1)
    put(tiles, row, first + _KING_PRESSURE, popcount(reach.every & king_attacks(king)))
    put(tiles, row, first + _PASSED, popcount(passed))
    put(tiles, row, first + _BEST_PASSED, (63 - leading_zeros(passed)) >> 3)
    return capture


@kernel
def _describe(rows: Rows, tiles: Tiles) -> None:
    for row in range(len(rows)):
        board = load_board(rows, row)
        ours, theirs = _seen_by(board, board.turn), _seen_by(board, board.turn ^ 1)
        left = occupied(ours)
        while left:
            square = lowest_bit(left)
            put(tiles, row, square, type_at(ours, square) + KING * (shr(ours.black, square) & 1))
            left &= left - 1
        material = 0
        for piece_type in range(PAWN, KING):
            lead = popcount(pieces(ours, piece_type)) - 2 * popcount(pieces(ours, piece_type) & ours.black)
            put(tiles, row, _LEADS + piece_type - PAWN, LEVEL + lead)
            material += _worth(piece_type) * lead
        our_reach, their_reach = _reach(ours), _reach(theirs)
        capture = _put_side(tiles, row, _SIDES, ours, our_reach, swap_bytes(their_reach.every))
        _put_side(tiles, row, _SIDES + _SIDE, theirs, their_reach, swap_bytes(our_reach.every))
        put(tiles, row, _MATERIAL, LEVEL + material)
        put(tiles, row, SETTLED_MATERIAL, LEVEL + material + capture)
        put(tiles, row, _MOBILITY_LEAD, LEVEL + our_reach.mobility - their_reach.mobility)
        put(tiles, row, _PIECES, popcount(occupied(board)))
        put(tiles, row, _PHASE, phase(board))


def features_of(rows: Rows) -> Tiles:
    tiles = empty_tiles(len(rows), COLUMNS)
    _describe(rows, tiles)
    return tiles
