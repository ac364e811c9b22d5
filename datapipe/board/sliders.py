"""What a bishop and a rook see from one square: each line up to its first blocker, which is included."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from datapipe.board.geometry import (
    FALLING_DIAGONALS,
    FILE,
    FILES,
    RANK,
    RIGHT,
    RISING_DIAGONALS,
    UP,
    bitboards,
)
from datapipe.jit.bits import shr, swap_bytes
from datapipe.jit.compile import Int64Array, inline
from datapipe.jit.memory import load8, load64

_ENTRY_WORDS = 4


class SliderTable(NamedTuple):
    """For pext and pdep. An entry is for one set of blockers, and has a bit for each square that is seen."""

    blockers: Int64Array  # By square: where blockers matter,
    starts: Int64Array  # and where its entries start.
    entries: NDArray[np.uint16]


def _by_square(*columns: Int64Array) -> Int64Array:
    return np.pad(np.column_stack(columns), ((0, 0), (0, _ENTRY_WORDS - len(columns)))).ravel()


def _slider_table(on_line: NDArray[np.bool_]) -> SliderTable:
    direction, distance = 3 * np.sign(UP) + np.sign(RIGHT), np.maximum(abs(UP), abs(RIGHT))
    rank_after, file_after = RANK + np.sign(UP), FILE + np.sign(RIGHT)
    can_block = on_line & (rank_after // 8 == 0) & (file_after // 8 == 0)  # A line's last square hides nothing.
    entries = []
    for origin in range(64):
        targets, blockers = np.flatnonzero(on_line[origin])[:, None], np.flatnonzero(can_block[origin])
        is_nearer = distance[origin, blockers] < distance[origin, targets]
        hides = (is_nearer & (direction[origin, blockers] == direction[origin, targets])).T
        hidden = np.zeros(1, np.uint16)
        for by_blocker in (hides @ (1 << np.arange(len(targets)))).tolist():
            hidden = np.concatenate([hidden, hidden | by_blocker])
        entries.append(~hidden)
    return SliderTable(bitboards(can_block), np.cumsum([0, *map(len, entries[:-1])]), np.concatenate(entries))


def _rank_table() -> NDArray[np.uint8]:
    """By the six inner squares of a rank and then a file: the files that are seen."""
    blockers, file, target, between = np.ix_(range(64), range(8), range(8), range(8))
    blocks = ((between - file) * (between - target) < 0) & (blockers << 1 >> between & 1 == 1)
    return np.packbits(~blocks.any(axis=3) & (file != target)[..., 0], axis=2, bitorder="little").ravel()


DIAGONALS, STRAIGHTS = _slider_table((abs(UP) == abs(RIGHT)) & (UP != 0)), _slider_table((UP == 0) != (RIGHT == 0))
_LINES, _RANK_SEEN = _by_square(RISING_DIAGONALS, FALLING_DIAGONALS, FILES), _rank_table()


@inline
def _slide(line: int, square: int, blockers: int) -> int:
    """Along a line with one square to a rank. Subtracting borrows up to the first blocker; flipped, down to it."""
    start, blockers = 1 << square, blockers & line
    return int(((blockers - start) ^ swap_bytes(swap_bytes(blockers) - swap_bytes(start))) & line)


@inline
def diagonal_attacks(square: int, blockers: int) -> int:
    """A bitboard. Among other work, this is quicker than the large tables, which that work pushes out of the cache."""
    rising, falling = load64(_LINES, _ENTRY_WORDS * square), load64(_LINES, _ENTRY_WORDS * square + 1)
    return _slide(rising, square, blockers) | _slide(falling, square, blockers)


@inline
def straight_attacks(square: int, blockers: int) -> int:
    first = square & 56
    along_rank = load8(_RANK_SEEN, (shr(blockers, first) & 0x7E) << 2 | square & 7) << first
    return along_rank | _slide(load64(_LINES, _ENTRY_WORDS * square + 2), square, blockers)
