"""King buckets: Chess768's features, once for each bucket in a table of the user's."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from datapipe import checks
from datapipe.board.record import BLACK, WHITE, Board, king_square
from datapipe.features import chess768
from datapipe.features.orientation import FLIP_FILES, unmirrored
from datapipe.features.piece_lists import WIDTH, View
from datapipe.features.row import FeatureRow
from datapipe.jit.compile import Int32Array, Int64Table, inline
from datapipe.jit.memory import load32

NAME = "KingBuckets"
HIGHEST_BUCKET = 255


def _covered(ranks: Int64Table, mirrored: bool | None) -> Int64Table:
    """The files of a table that the layout keeps: a-d if it is mirrored, and otherwise all."""
    if ranks.size == 32:
        if mirrored not in (None, True):
            raise ValueError("a layout of 32 numbers is always mirrored; one that is not has 64")
        return ranks
    unlike = np.flatnonzero((ranks != ranks[:, ::-1]).any(axis=1))
    if mirrored and len(unlike):
        raise ValueError(f"a mirrored table of 64 must be the same on both wings, and its rank {unlike[0] + 1} is not")
    if mirrored is None and not len(unlike):
        raise ValueError(
            "this table of 64 is the same on both wings, which usually means that the engine mirrors the board; say "
            "whether it does, with mirrored=True or False (--mirrored or --no-mirrored; in a recipe, mirrored = true)"
        )
    return ranks[:, :4] if mirrored else ranks


@dataclass(frozen=True, init=False)
class KingBuckets:
    """Each piece is `768 * bucket + 384 * side + 64 * type + square`, where the king's square chooses the bucket.

    The layout starts at a1, as the perspective sees the board. With 64 numbers it covers every square. With 32 it
    covers files a-d, and the board is mirrored while the king is on files e-h. A table of 64 that is the same on
    both wings could mean either, so it needs `mirrored`. If that is true, the layout is its files a-d.
    """

    layout: tuple[int, ...]

    def __init__(self, layout: Iterable[int] | Iterable[Iterable[int]], *, mirrored: bool | None = None) -> None:
        if isinstance(layout, str) or not isinstance(layout, Iterable):
            raise TypeError(f"a layout is a list of 32 or 64 numbers, not {layout!r}")
        table = np.array(list(layout), object)
        if table.shape not in ((32,), (64,), (8, 4), (8, 8)):
            found = " by ".join(map(str, table.shape))
            raise ValueError(f"a layout has 32 numbers (mirrored) or 64 (not mirrored), not {found}")
        if mirrored not in (None, True, False):
            raise TypeError(f"mirrored must be True or False, not {mirrored!r}")
        buckets = [checks.whole_number("a layout's bucket", bucket, 0, HIGHEST_BUCKET) for bucket in table.flat]
        object.__setattr__(self, "layout", tuple(_covered(np.reshape(buckets, (8, -1)), mirrored).ravel().tolist()))

    @property
    def mirrored(self) -> bool:
        return len(self.layout) == 32

    @property
    def buckets(self) -> int:
        return max(self.layout) + 1

    @property
    def inputs(self) -> int:
        return chess768.INPUTS * self.buckets

    @property
    def width(self) -> int:
        return WIDTH

    @property
    def name(self) -> str:
        return NAME

    @property
    def identity(self) -> str:
        return f"{NAME}({','.join(map(str, self.layout))})"


def king_table(buckets: KingBuckets) -> Int32Array:
    """Two numbers for each square of the king before mirroring: the XOR that mirrors, and the bucket."""
    table = np.empty((64, 2), np.int32)
    for king in range(64):
        if buckets.mirrored:
            mirror = FLIP_FILES if king % 8 >= 4 else 0
            rank, file = divmod(king ^ mirror, 8)
            table[king] = mirror, buckets.layout[4 * rank + file]
        else:
            table[king] = 0, buckets.layout[king]
    return table.ravel()


@inline
def _view(board: Board, colour: int, shift: int, table: Int32Array) -> View:
    king = king_square(board, colour) & 63 ^ unmirrored(colour)
    mirror, bucket = load32(table, 2 * king), load32(table, 2 * king + 1)
    return View(unmirrored(colour) ^ mirror, shift + 768 * bucket)


@inline
def write(board: Board, row: FeatureRow, at: int, shift: int, table: Int32Array) -> int:
    """The table is an argument, so that one compiled kernel serves every layout."""
    return chess768.write_pieces(board, row, at, _view(board, WHITE, shift, table), _view(board, BLACK, shift, table))
