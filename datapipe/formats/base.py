"""What a format provides, and what passes between it and the code that reads and writes files."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np

from datapipe.board.record import ROW_BYTES, ROW_WORDS, Rows
from datapipe.formats.source import Source
from datapipe.jit.arena import Arena
from datapipe.jit.compile import ByteArray, Int64Array

PADDING = 64
"""Zero bytes after the end of any data that is read, so that kernels may load whole words."""


class Fault(NamedTuple):
    """A damaged range of a file's bytes, after decompression."""

    start: int
    end: int
    cause: str


@dataclass
class Piece:
    """Bytes that decode alone."""

    data: ByteArray  # With PADDING.
    offset: int  # Of the first byte, in the file.
    faults: list[Fault] = field(default_factory=list)  # Those that cutting it out has shown.
    runs: Int64Array | None = None  # Binpack's: where its chains lie.
    line: int | None = None  # Of the first byte, in text that cannot be read again to count.

    @property
    def size(self) -> int:
        return len(self.data) - PADDING


def empty_piece() -> Piece:
    return Piece(np.zeros(PADDING, np.uint8), 0)


@dataclass
class Decoded:
    rows: Rows  # All that is sound, in file order.
    faults: list[Fault] = field(default_factory=list)
    changes: Counter[str] = field(default_factory=Counter)  # What `lossy` changed, by description.


def take_rows(arena: Arena, count: int) -> Rows:
    return arena.take(count * ROW_BYTES).view(np.int64).reshape(count, ROW_WORDS)


class Reader(Protocol):
    def read(self, offset: int, size: int) -> ByteArray:
        """So many bytes, or those up to the end of the file, and then PADDING. The array is the caller's."""

    def read_bytes(self, offset: int, size: int) -> bytes:
        """The same without the padding."""


Cutter = Callable[[Reader, int], Piece]
"""Gives a file's n-th piece, which lies about `n * piece_bytes` in. Every byte is in exactly one piece.

Any thread may call it. When pieces are asked for in order, it reads nothing before the place of the piece asked for.
"""


Encoded: TypeAlias = Any
"""Bytes, as a `ByteArray`, unless the format has a `Framing` of its own that needs more."""


class Framing:
    """Turns what one file's rows were encoded to, in order, into the file's bytes."""

    def add(self, encoded: Encoded) -> list[ByteArray]:
        return [encoded]

    def finish(self) -> list[ByteArray]:
        return []


class Format:
    text = False  # Faults are placed by line.
    has_chains = False  # Its decoder flags STARTS_CHAIN; otherwise chains are found from the rows.
    has_order = True  # It has plies or moves, so that a row's neighbours say something about it.
    piece_bytes = 1 << 20
    packing = 3.0  # How much smaller compression usually makes it; spreads such a file through an epoch.

    def align(self, data: ByteArray, offset: int) -> int:
        """Where the first record, line or game after `data[0]` begins, or -1. `data` is from `offset` and padded."""
        raise NotImplementedError

    def decode(self, piece: Piece, source: Source, arena: Arena) -> Decoded:
        """Decode whole records, going on past damage. Any thread may call it, and it raises no DataError.

        A row's place rises through the piece, and for a row that can open a game it is the offset of its record in
        the piece. A piece without bytes still calls every kernel, which is how they are compiled before threads start.
        """
        raise NotImplementedError

    def cutter(self, source: Source, arena: Arena) -> Cutter:
        from datapipe.formats.cutting import GameCutter

        return GameCutter(self, source, arena)

    @property
    def writable(self) -> bool:
        return type(self).encode is not Format.encode

    def encode(self, rows: Rows, lossy: bool, changes: Counter[str]) -> Encoded:
        """The bytes of whole chains. Any thread may call it. `changes` counts what was left out or altered.

        It begins with `fitting.fit`, and may change the rows. Their STARTS_CHAIN flags can be stale.
        No rows at all still call every kernel.
        """
        raise NotImplementedError

    def framing(self) -> Framing:
        return Framing()
