"""Attacks by arithmetic alone, so that the same code serves one board or a board in each lane."""

from datapipe.board.record import KNIGHT, PAWN, WHITE, Board, king_square, occupied, pieces, pieces_of
from datapipe.jit.bits import greatest, rotate_left, shr, swap_bytes
from datapipe.jit.compile import Word, inline, signed
from datapipe.jit.vectors import where

FILE_A = 0x0101010101010101
FILE_H = signed(FILE_A << 7)
BACK_RANKS = signed(0xFF000000000000FF)
_DIAGONAL = signed(0x8040201008040201)
_ANTIDIAGONAL = 0x0102040810204080


def _pattern(*steps: int) -> int:
    return signed(sum(1 << step % 64 for step in steps))


KNIGHT_STEPS = _pattern(-17, -15, -10, -6, 6, 10, 15, 17)
KING_STEPS = _pattern(-9, -8, -7, -1, 1, 7, 8, 9)
_WHITE_PAWN_STEPS, _BLACK_PAWN_STEPS = _pattern(7, 9), _pattern(-7, -9)
_FILES_A_TO_F, _FILES_C_TO_H = 0x3F * FILE_A, signed(0xFC * FILE_A)
_RANKS_1_TO_6, _RANKS_3_TO_8 = (1 << 48) - 1, -1 << 16


@inline
def pawn_steps(colour: Word) -> Word:
    return where(colour == WHITE, _WHITE_PAWN_STEPS, _BLACK_PAWN_STEPS)


@inline
def leaps(steps: Word, square: Word) -> Word:
    """Where a pattern of steps lands from a square. Steps that wrap round land on the two far files or ranks."""
    files = where(square & 4 == 0, _FILES_A_TO_F, _FILES_C_TO_H)
    ranks = where(square & 32 == 0, _RANKS_1_TO_6, _RANKS_3_TO_8)
    return rotate_left(steps, square) & files & ranks


@inline
def diagonal_sliders(board: Board) -> Word:
    """Bishops and queens."""
    return board.low & (board.middle | board.high)


@inline
def straight_sliders(board: Board) -> Word:
    return board.high & ~board.middle


@inline
def _slide(line: Word, square: Word, blockers: Word) -> Word:
    """Along a line with one square to a rank. Subtracting borrows up to the first blocker; flipped, down to it."""
    line &= ~(1 << square)
    blockers &= line
    down = swap_bytes(swap_bytes(blockers) - (1 << (square ^ 56)))
    return ((blockers - (1 << square)) ^ down) & line


@inline
def _shifted(line: int, ranks_up: Word) -> Word:
    return shr(line, greatest(-ranks_up, 0)) << greatest(ranks_up, 0)


@inline
def _diagonals(square: Word) -> tuple[Word, Word]:
    rank, file = square & 56, (square & 7) << 3
    return _shifted(_DIAGONAL, rank - file), _shifted(_ANTIDIAGONAL, rank + file - 56)


@inline
def diagonal_attacks(square: Word, blockers: Word) -> Word:
    rising, falling = _diagonals(square)
    return _slide(rising, square, blockers) | _slide(falling, square, blockers)


@inline
def straight_attacks(square: Word, blockers: Word) -> Word:
    """Flipping does not reverse a rank, so to the left a blocker's shadow is smeared out instead."""
    start, left = 1 << square, (1 << square) - 1
    shadow = shr(blockers & left, 1)
    shadow |= shr(shadow, 1)
    shadow |= shr(shadow, 2)
    shadow |= shr(shadow, 4)
    right = blockers & ~(left | start)
    along = (right ^ (right - (start << 1)) | left & ~shadow) & (0xFF << (square & 56))
    return along | _slide(FILE_A << (square & 7), square, blockers)


@inline
def _is_open(line: Word, square: Word, sliders: Word, blockers: Word) -> Word:
    """Whether a slider is the nearest piece on either side. That is cheaper to know than all that lies between."""
    below, above = (1 << square) - 1, -2 << square
    others = blockers & ~sliders
    from_above = line & sliders & above & (line & others & above) - 1
    return (from_above != 0) | (line & sliders & below > line & others & below)


@inline
def is_attacked(board: Board, square: Word, by: Word) -> Word:
    theirs, blockers = pieces_of(board, by), occupied(board)
    near = leaps(KNIGHT_STEPS, square) & pieces(board, KNIGHT) | leaps(KING_STEPS, square) & board.middle & board.high
    near |= leaps(pawn_steps(by ^ 1), square) & pieces(board, PAWN)
    bishops, rooks = theirs & diagonal_sliders(board), theirs & straight_sliders(board)
    rising, falling = _diagonals(square)
    found = _is_open(rising, square, bishops, blockers) | _is_open(falling, square, bishops, blockers)
    found |= _is_open(FILE_A << (square & 7), square, rooks, blockers)
    return found | _is_open(0xFF << (square & 56), square, rooks, blockers) | (near & theirs != 0)


@inline
def in_check(board: Board, colour: Word) -> Word:
    return is_attacked(board, king_square(board, colour), colour ^ 1)
