"""Reading one ply of a chain's bit stream, in every lane at once."""

from datapipe.board.attacks import BACK_RANKS
from datapipe.board.moves import CASTLING, EN_PASSANT, PLAIN, PROMOTION, destinations, make_move
from datapipe.board.record import PAWN, Board, occupied, pieces, pieces_of
from datapipe.formats.binpack.stem import unfold
from datapipe.jit.bits import nth_bit, popcount, shr, sign_extend16
from datapipe.jit.compile import Word, inline
from datapipe.jit.vectors import where

_WIDTHS = 0x5555555544443321  # Nibble n is the bit length of 2n + 1.


@inline
def field_width(choices: Word) -> Word:
    """The bits that it takes to pick one of at most 32 choices."""
    return where(choices > 1, shr(_WIDTHS, (choices - 1) << 1 & 60) & 15, 0)


@inline
def _leading(bits: Word, width: Word) -> Word:
    return shr(shr(bits, 1), 63 - width)  # In two steps, since the width may be 0.


@inline
def read_move(board: Board, bits: Word) -> tuple[Word, Word, Word]:
    """The move at the top of `bits`, how many bits it takes, and whether it is impossible."""
    own = pieces_of(board, board.turn)
    piece_width = field_width(popcount(own))
    piece_rank = _leading(bits, piece_width)
    origin = nth_bit(own, piece_rank)
    start = 1 << origin
    is_pawn, kings = pieces(board, PAWN) & start != 0, board.middle & board.high

    targets = destinations(board, origin)
    promotes = is_pawn & (targets & BACK_RANKS != 0)
    rooks = where(kings & start != 0, board.castling & own, 0)
    steps = popcount(targets)
    choices = where(promotes, steps << 2, steps + popcount(rooks))
    choice_width = field_width(choices)
    choice = _leading(bits << piece_width, choice_width)

    rank = where(promotes, shr(choice, 2), choice)
    castles = rank >= steps  # Long and short come last, in the order of their rooks' squares.
    destination = nth_bit(where(castles, rooks, targets), where(castles, rank - steps, rank))
    end = 1 << destination
    kind = where(is_pawn & (end == board.en_passant), EN_PASSANT, where(castles, CASTLING, PLAIN))
    move = make_move(origin, destination, where(promotes, PROMOTION, kind), where(promotes, choice & 3, 0))

    between = where(destination > origin, end - (start << 1), start - (end << 1))
    in_the_way = where(castles, between & occupied(board), end & kings)  # No king is ever taken.
    return move, piece_width + choice_width, (piece_rank >= popcount(own)) | (choice >= choices) | (in_the_way != 0)


@inline
def read_score(bits: Word, previous: Word) -> tuple[Word, Word, Word]:
    """The score at the top of `bits`, how many bits it takes, and whether it runs past 16."""
    second = bits < 0
    third = second & (bits << 5 < 0)
    fourth = third & (bits << 10 < 0)
    value = shr(bits, 59) & 15 | where(second, shr(bits, 50) & 0xF0, 0)
    value |= where(third, shr(bits, 41) & 0xF00, 0) | where(fourth, shr(bits, 32) & 0xF000, 0)
    width = where(fourth, 20, where(third, 15, where(second, 10, 5)))
    return sign_extend16(unfold(value) - previous), width, fourth & (bits << 15 < 0)
