"""Giving the kernel that finds survivors its memory, and making `Survivors` of what it leaves there."""

from collections.abc import Mapping

import numpy as np

from datapipe.board.record import ROW_WORDS
from datapipe.board.tile import TILE_ROWS, TILE_WORDS
from datapipe.formats.binpack.plies import READER as BINPACK
from datapipe.formats.binpack.stem import STEM_BYTES
from datapipe.formats.lanes.state import STATE_WORDS
from datapipe.formats.spans import FIRST_BIN, MISFIT, NO_ROOM, READ, SPAN_FIELDS, START, STOP, SpanReader, most_rows
from datapipe.jit.compile import Int64Array, Int64Table
from datapipe.runtime.arena import Arena
from datapipe.stream.reading.finding import Counts, Criteria, Scratch, SurvivorRoom, survivor_kernel
from datapipe.stream.reading.survivors import Survivors, block_arrays, block_size

_BINPACK_BYTES_A_POSITION = 2.4  # In real data.


class SpanFilter:
    """Applies the built-in rules and the holdout. Any thread may call it."""

    def __init__(
        self, criteria: Criteria, rule_count: int, source_count: int, bin_sets: int, keeps_draws: bool, arena: Arena
    ) -> None:
        self._criteria, self._rule_count, self._source_count = criteria, rule_count, source_count
        self._bin_sets, self._keeps_draws, self._arena = bin_sets, keeps_draws, arena

    def survivors(self, spans: Mapping[SpanReader, Int64Table], cutoffs: Int64Array) -> Survivors | None:
        """None if the spans do not fit."""
        sizes = {reader: int((table[:, STOP] - table[:, START]).sum()) for reader, table in spans.items()}
        for guess in (0, -1):  # Room for rows of the usual size, and failing that for the smallest.
            room = sum(most_rows(size, reader.bits_a_row[guess]) for reader, size in sizes.items())
            found = self._find(spans, sizes, self._new_output(room, cutoffs))
            if isinstance(found, Survivors) or found == MISFIT:
                break
        return found if isinstance(found, Survivors) else None

    def _new_output(self, room: int, cutoffs: Int64Array) -> SurvivorRoom:
        most, arena = room + 2 * TILE_ROWS, self._arena
        rows = arena.empty(np.int64, block_size(most), ROW_WORDS)
        bins, origins = arena.own("bins", np.int32, most), arena.own("origins", np.int32, most)
        return SurvivorRoom(room, cutoffs, rows, bins, origins, arena.own("draws", np.uint8, most))

    def _find(
        self, spans: Mapping[SpanReader, Int64Table], sizes: Mapping[SpanReader, int], output: SurvivorRoom
    ) -> Survivors | int:
        """The survivors, NO_ROOM or MISFIT."""
        counts, unwanted = (
            Counts(np.zeros(self._rule_count, np.int64), np.zeros_like(output.cutoffs)) for _ in range(2)
        )
        read, packed_sizes, kept = np.zeros(self._source_count, np.int64), np.zeros(self._bin_sets, np.int64), 0
        for reader, given in spans.items():
            count = len(given)
            games = sizes[reader] // STEM_BYTES + 1 if self._criteria.holdout and reader.take_again else 0
            table = self._arena.own("spans", np.int64, count + games, SPAN_FIELDS)
            table[:count] = given
            scratch = Scratch(
                self._arena.own("data", np.uint8, reader.scratch_bytes(sizes[reader])),
                self._arena.own("state", np.int64, STATE_WORDS),
                self._arena.own("tile", np.int64, TILE_WORDS),
            )
            kept = survivor_kernel(reader)(table, count, self._criteria, scratch, counts, unwanted, output, read, kept)
            if kept in (NO_ROOM, MISFIT):
                return kept
            if self._bin_sets > 1:
                size = (
                    given[:, STOP] - given[:, START]
                    if reader is BINPACK
                    else table[:count, READ] * _BINPACK_BYTES_A_POSITION
                )
                bin_sets = given[:, FIRST_BIN] * self._bin_sets // len(output.cutoffs)
                packed_sizes += np.bincount(bin_sets, size, self._bin_sets).astype(np.int64)

        by_bin = (counts.survivors - unwanted.survivors).reshape(self._bin_sets, -1)
        # A buffer holds so many tasks as have its count of survivors, so thinning is no reason to move the rows.
        memory = self._arena.fit(output.rows[: block_size(int(by_bin.sum()))])
        rows, bins, sources = block_arrays(memory, kept, len(read) > 1)
        bins[:], sources[:] = output.bins[:kept], output.origins[: len(sources)]
        draws = output.draws[: kept if self._keeps_draws else 0].copy()
        skipped = counts.skipped - unwanted.skipped
        return Survivors(
            rows, bins, sources, draws, output.cutoffs, by_bin, packed_sizes, read, skipped, int(read.sum())
        )
