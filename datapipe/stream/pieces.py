"""A worker's task: from a piece of a file to this rank's survivors."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from datapipe.board.order import game_hashes
from datapipe.board.record import empty_rows
from datapipe.formats.base import Fault, Piece, empty_piece
from datapipe.formats.binpack.chunks import ChunkCutter
from datapipe.formats.file import DataFile, compile_for
from datapipe.jit.system import CAN_READ
from datapipe.rules.holdout import hashes_held_out
from datapipe.sampling.draws import draw, draw_each
from datapipe.stream.plan import Feed, Task
from datapipe.stream.recipe import Stream
from datapipe.stream.sift import Survivors
from datapipe.stream.sifter import Sifter


class Sifted(NamedTuple):
    task: Task
    survivors: Survivors
    elsewhere: int  # Positions that belong to another rank.
    piece: Piece | None  # Kept only to place its faults.
    faults: list[Fault]


class PieceReader:
    def __init__(self, stream: Stream, sifter: Sifter, rank: int, world_size: int) -> None:
        self._stream, self._sifter = stream, sifter
        self._rank, self._world_size = rank, world_size

    def _is_direct(self, file: DataFile, in_order: bool) -> bool:
        """Whether the rules can be applied while decoding, which leaves the rows in no useful order."""
        plain = file.format_name == "binpack" and file.source.score_scale == 1
        return plain and not in_order and not self._stream.holdout

    def compile(self, files: Sequence[DataFile], in_order: bool) -> None:
        """`in_order` says that some pieces may be shared or cut short."""
        if any(self._is_direct(file, False) for file in files):
            self._sifter.sift_binpack(empty_piece(), 0)
            ChunkCutter()  # Compiles its kernel, which a declined piece needs.
        if others := [file for file in files if not self._is_direct(file, in_order)]:
            compile_for(others)
            rows = self._sifter.sift_rows(empty_rows(0), 0).rows
            if in_order or self._stream.holdout:
                game_hashes(rows)
        self._sifter.compile_keys()

    def suits_express(self, feed: Feed) -> bool:
        """Whether its pieces need nothing but reading, decoding and the built-in rules."""
        files = (one.file for one in feed.inputs)
        plain = all(not file.sequential and not file.seal and self._is_direct(file, feed.shared) for file in files)
        return plain and CAN_READ and not self._sifter.refines

    def key(self, task: Task) -> int:
        return draw(self._stream.seed, "rules", task.round, task.input.number, task.piece)

    def __call__(self, task: Task, limit: int | None = None) -> Sifted:
        """With a limit, read only a stretch of so many positions."""
        stream, file, piece = self._stream, task.input.file, task.load()
        key, elsewhere = self.key(task), 0
        if self._is_direct(file, task.shared or limit is not None):
            survivors, faults = self._sifter.sift_binpack(piece, key)
        else:
            decoded = file.decode(piece)
            rows, faults = decoded.rows, decoded.faults
            if stream.holdout or task.shared:
                games = game_hashes(rows)
                wanted = hashes_held_out(games, stream.holdout) == (stream.split == "holdout")
                if task.shared:
                    ours = draw_each(draw(stream.seed, "ranks", task.round), games) % self._world_size == self._rank
                    elsewhere = int(np.count_nonzero(wanted & ~ours))
                    wanted &= ours
                rows = rows.compress(wanted, axis=0)
            if limit is not None and limit < len(rows):
                rows = rows.take(np.arange(limit) + key % len(rows), axis=0, mode="wrap")
            survivors = self._sifter.sift_rows(rows, key)
        return Sifted(task, survivors, elsewhere, piece if faults else None, faults)
