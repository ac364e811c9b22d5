"""Piece lists: a nibble for each occupied square in rising order, in 16 bytes. A plane is one bit of every nibble.

Without a quick pext, one loop over the pieces is much faster than its stand-in would be for each plane.
"""

from typing import TypeAlias

from datapipe.board.record import Board, occupied
from datapipe.jit.bits import lowest_bit, pdep, pext, popcount, shr
from datapipe.jit.compile import ByteArray, Word, inline
from datapipe.jit.cpu import FAST_PEXT
from datapipe.jit.memory import load8, load64, store64
from datapipe.jit.vectors import where

Planes: TypeAlias = tuple[Word, Word, Word, Word]

_LOW_BITS = 0x1111111111111111
_MOST = 32


@inline
def _plane(first: int, second: int, bit: int, squares: int) -> int:
    return int(pdep(pext(first, _LOW_BITS << bit) | pext(second, _LOW_BITS << bit) << 16, squares))


@inline
def _load_by_plane(data: ByteArray, at: int, squares: int) -> Planes:
    first, second = load64(data, at), load64(data, at + 8)
    bit0, bit1 = _plane(first, second, 0, squares), _plane(first, second, 1, squares)
    return bit0, bit1, _plane(first, second, 2, squares), _plane(first, second, 3, squares)


@inline
def _load_by_piece(data: ByteArray, at: int, squares: int) -> Planes:
    bit0 = bit1 = bit2 = bit3 = 0
    for index in range(min(popcount(squares), _MOST)):
        nibble, square = load8(data, at + (index >> 1)) >> 4 * (index & 1), squares & -squares
        bit0, bit1 = bit0 | square & -(nibble & 1), bit1 | square & -(nibble >> 1 & 1)
        bit2, bit3 = bit2 | square & -(nibble >> 2 & 1), bit3 | square & -(nibble >> 3 & 1)
        squares ^= square
    return bit0, bit1, bit2, bit3


@inline
def _store_by_plane(data: ByteArray, at: int, squares: int, planes: Planes) -> None:
    first = second = 0
    for bit in range(4):
        packed = pext(planes[bit], squares)
        first |= pdep(packed, _LOW_BITS) << bit
        second |= pdep(shr(packed, 16), _LOW_BITS) << bit
    store64(data, at, first)
    store64(data, at + 8, second)


@inline
def _store_by_piece(data: ByteArray, at: int, squares: int, planes: Planes) -> None:
    for half in range(2):
        word = 0
        for index in range(min(popcount(squares), _MOST // 2)):
            for bit in range(4):
                word |= (shr(planes[bit], lowest_bit(squares)) & 1) << 4 * index + bit
            squares &= squares - 1
        store64(data, at + 8 * half, word)


load_nibbles = _load_by_plane if FAST_PEXT else _load_by_piece
"""`load_nibbles(data, at, squares)` gives the four planes, as bitboards."""
store_nibbles = _store_by_plane if FAST_PEXT else _store_by_piece


@inline
def has_stray_nibbles(squares: Word, first: Word, second: Word) -> Word:
    """Whether the squares are too many, or the list is not zero after the last of them."""
    count = popcount(squares)
    past = where(count < _MOST, shr(second, count << 2), count - _MOST)
    return where(count < _MOST // 2, shr(first, count << 2) | second, past) != 0


@inline
def from_type_codes(squares: Word, bit0: Word, bit1: Word, bit2: Word) -> tuple[Word, Word, Word]:
    """A board's three type planes, from those of codes that count from pawn 0 to king 5."""
    return squares & ~bit0, bit0 ^ bit1, bit2 | bit0 & bit1


@inline
def type_codes(board: Board) -> tuple[Word, Word, Word]:
    squares = occupied(board)
    return squares & ~board.low, squares & ~(board.low ^ board.middle), board.high & (board.low | board.middle)
