"""Which positions and moves are possible. These take one board, not lanes."""

from datapipe.board.attacks import is_attacked, pawn_attacks
from datapipe.board.geometry import BACK_RANKS
from datapipe.board.moves import (
    CASTLING,
    EN_PASSANT,
    PLAIN,
    PROMOTION,
    castled_squares,
    destination_of,
    destinations,
    forward,
    home_rank,
    kind_of,
    make_move,
    origin_of,
    promotion_of,
    shift_pieces,
)
from datapipe.board.record import (
    KING,
    PAWN,
    ROOK,
    WHITE,
    Board,
    king_square,
    occupied,
    pieces,
    pieces_of,
    type_at,
)
from datapipe.jit.bits import lowest_bit, popcount, shr
from datapipe.jit.compile import inline, routine, signed

IMPOSSIBLE = (
    "",
    "each side must have exactly one king",
    "a pawn stands on the first or last rank",
    "a side has more than 16 pieces or 8 pawns",
    "a castling right has no king or rook to go with it",
    "the side that is not to move is in check",
)
"""What each result of `impossibility` means."""
_KINGS, _BACK_RANK_PAWN, _CROWD, _RIGHTS, _CHECK = range(1, len(IMPOSSIBLE))

CORNERS = signed(0x8100000000000081)


@routine
def _attacked(board: Board, square: int, by: int) -> bool:
    return bool(is_attacked(board, square, by))


@routine
def _shifted(board: Board, move: int) -> Board:
    return shift_pieces(board, move)


@routine
def impossibility(board: Board) -> int:
    """0 for a position that every kernel can work on; otherwise an index into IMPOSSIBLE."""
    pawns = pieces(board, PAWN)
    if pawns & BACK_RANKS:
        return _BACK_RANK_PAWN
    for colour in range(2):
        own = pieces_of(board, colour)
        king = pieces(board, KING) & own
        if popcount(king) != 1:
            return _KINGS
        if popcount(own) > 16 or popcount(own & pawns) > 8:
            return _CROWD
        rooks = board.castling & home_rank(colour)
        if rooks and (rooks & ~(pieces(board, ROOK) & own) or not king & home_rank(colour)):
            return _RIGHTS
        if popcount(rooks & (king - 1)) > 1 or popcount(rooks & -king) > 1:
            return _RIGHTS
    if board.castling & ~BACK_RANKS:
        return _RIGHTS
    return _CHECK if _attacked(board, king_square(board, board.turn ^ 1), board.turn) else 0


@inline
def standard_rights(board: Board) -> int:
    """Those of the castling rights that standard chess has: from the e-file, with a rook in a corner."""
    kings = pieces(board, KING)
    white = 0xFF if kings & ~board.black & 1 << 4 else 0
    black = -1 << 56 if kings & board.black & 1 << 60 else 0
    return int(board.castling & CORNERS & (white | black))


@inline
def with_rights(board: Board, castling: int, en_passant: int) -> Board:
    return Board(board.low, board.middle, board.high, board.black, board.turn, castling, en_passant)


@routine
def _exposes_king(board: Board, move: int) -> bool:
    after = _shifted(board, move)
    return _attacked(after, king_square(after, board.turn), after.turn)


@routine
def legal_en_passant(board: Board) -> int:
    """The board's en-passant bitboard if a capture there is legal, and 0 if not. It may hold any square."""
    target = board.en_passant & (0xFF << 40 if board.turn == WHITE else 0xFF << 16)
    pawns, enemy = pieces(board, PAWN), board.turn ^ 1
    if not forward(target, enemy) & pawns & pieces_of(board, enemy):
        return 0
    if (target | forward(target, board.turn)) & occupied(board):
        return 0
    square = lowest_bit(target)
    captors = pawn_attacks(enemy, square) & pawns & pieces_of(board, board.turn)
    while captors:
        if not _exposes_king(board, make_move(lowest_bit(captors), square, EN_PASSANT, 0)):
            return int(target)
        captors &= captors - 1
    return 0


@inline
def settled(board: Board) -> Board:
    """The board without an en-passant square that cannot be used."""
    return with_rights(board, board.castling, legal_en_passant(board) if board.en_passant else 0)


@inline
def play(board: Board, move: int) -> Board:
    return settled(_shifted(board, move))


@inline
def _stretch(one: int, other: int) -> int:
    """The squares from one to the other, both included."""
    return (2 << max(one, other)) - (1 << min(one, other))


@routine
def is_pseudo_legal(board: Board, move: int) -> bool:
    """Whether the move, its kind included, can be played if checks are ignored."""
    origin, destination, kind = origin_of(move), destination_of(move), kind_of(move)
    own, end, piece = pieces_of(board, board.turn), 1 << destination, type_at(board, origin)
    if not shr(own, origin) & 1 or (kind != PROMOTION and promotion_of(move)):
        return False
    if kind == CASTLING:
        king_to, rook_to = castled_squares(move)
        way = (_stretch(origin, king_to) | _stretch(destination, rook_to)) & ~(1 << origin | end)
        return bool(piece == KING and board.castling & own & end != 0 and way & occupied(board) == 0)
    expected = PLAIN
    if piece == PAWN:
        expected = PROMOTION if end & BACK_RANKS else EN_PASSANT if end & board.en_passant else PLAIN
    return bool(kind == expected and destinations(board, origin) & end != 0)


@routine
def is_legal(board: Board, move: int) -> bool:
    if not is_pseudo_legal(board, move):
        return False
    if kind_of(move) == CASTLING:
        origin, king_to = origin_of(move), castled_squares(move)[0]
        for square in range(min(origin, king_to), max(origin, king_to) + 1):
            if _attacked(board, square, board.turn ^ 1):
                return False
    return not _exposes_king(board, move)
