"""Piece lists: a nibble for each occupied square in rising order, in two words. A plane is one bit of every nibble."""

from datapipe.jit.bits import pdep, pext, shr
from datapipe.jit.compile import ByteArray, inline
from datapipe.jit.memory import store64

_LOW_BITS = 0x1111111111111111


@inline
def store_nibbles(data: ByteArray, at: int, squares: int, planes: tuple[int, int, int, int]) -> None:
    first = second = 0
    for bit, plane in enumerate(planes):
        packed = pext(plane, squares)
        first |= pdep(packed, _LOW_BITS) << bit
        second |= pdep(shr(packed, 16), _LOW_BITS) << bit
    store64(data, at, first)
    store64(data, at + 8, second)
