"""From rows, or straight from a binpack's bytes, to the survivors of the skip rules and their bins."""

import threading
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from datapipe.board.record import ROW_BYTES, ROW_WORDS, Rows, empty_rows
from datapipe.board.stage import STAGE_ROWS, new_stage, stage_rows
from datapipe.formats.base import Fault, Piece, take_rows
from datapipe.formats.binpack.decode import BITS_A_ROW, NO_ROOM, room, run_faults
from datapipe.formats.binpack.lanes import AGAIN, close_run, fill_stage, new_decoder, open_run
from datapipe.jit.arena import Arena
from datapipe.jit.compile import ByteArray, Int32Array, Int64Array, inline, kernel
from datapipe.jit.memory import copy_words, end_streaming, load32, load64, store64
from datapipe.rules.judge import READ, Judge, new_judge, sift_stage
from datapipe.rules.keys import JointKey, joint_key
from datapipe.rules.own import own_rule
from datapipe.rules.skip import NO_KEY, RULES, Skip
from datapipe.sampling.select import count_bins

PIECE_COUNT = joint_key("piece_count")


@dataclass
class Survivors:
    rows: Rows
    bins: Int32Array
    have: Int64Array  # Rows in each bin.
    read: int
    skipped: Int64Array  # By rule.


class _Bench(NamedTuple):
    """What a thread sifts on. It is made once, since allocating takes the GIL."""

    decoder: Int64Array
    stage: Int64Array
    counts: Int64Array  # The totals, and those of the run in hand.


@inline
def _finish(rows: Rows, bins: Int32Array, kept: int, totals: Int64Array, counts: Int64Array) -> int:
    """Put the bins behind the rows, so that they share their memory; and fill in the counts by rule and by bin."""
    for rule in range(READ + 1):
        counts[rule], totals[rule] = totals[rule], 0
    for row in range(kept):
        bin = load32(bins, row)
        store64(counts, READ + 1 + bin, load64(counts, READ + 1 + bin) + 1)
    end_streaming()
    copy_words(bins, 0, rows, kept * ROW_WORDS, (kept + 1) >> 1)
    return kept


@kernel
def _sift_rows(
    source: Rows, judge: Judge, key: int, bench: _Bench, rows: Rows, bins: Int32Array, counts: Int64Array
) -> int:
    kept = 0
    for start in range(0, len(source), STAGE_ROWS):
        kept = sift_stage(
            judge, key, bench.stage, stage_rows(source, start, bench.stage), bench.counts[0], rows, bins, kept
        )
    return _finish(rows, bins, kept, bench.counts[0], counts)


@kernel
def _sift_runs(
    data: ByteArray,
    runs: Int64Array,
    judge: Judge,
    key: int,
    bench: _Bench,
    rows: Rows,
    bins: Int32Array,
    counts: Int64Array,
) -> int:
    """Decode and judge in one go, so that a skipped position never leaves the cache. Return the count, or NO_ROOM."""
    decoder, stage, totals, pending = bench.decoder, bench.stage, bench.counts[0], bench.counts[1]
    kept = 0
    for index in range(len(runs)):
        run, verdict, end = runs[index], AGAIN, kept
        open_run(data, run, decoder)
        while verdict == AGAIN:
            for rule in range(len(pending)):
                pending[rule] = 0
            end, used = kept, 1
            while used:
                if end + STAGE_ROWS >= len(bins):
                    _finish(rows, bins, 0, totals, counts)
                    return NO_ROOM
                used = fill_stage(data, run, decoder, stage)
                end = sift_stage(judge, key, stage, used, pending, rows, bins, end)
            verdict = close_run(data, run, decoder)
        if verdict == 0:
            kept = end
            for rule in range(len(pending)):
                totals[rule] += pending[rule]
    return _finish(rows, bins, kept, totals, counts)


class Sifter:
    """Any thread may call it. A random rule's verdict on a row depends on the key and the row's place alone."""

    def __init__(self, skip: Skip, key: JointKey, arena: Arena) -> None:
        self.key, self._arena = key, arena
        self._judge, self._thread = new_judge(skip), threading.local()
        self._own = [own_rule(name, rule) for name, rule in dict(skip.rules).items()]
        self._rebins = key != PIECE_COUNT
        self.rule_names = [*RULES, *dict(skip.rules), *[NO_KEY] * self._rebins]

    def sift_rows(self, source: Rows, key: int) -> Survivors:
        """The survivors keep their order."""
        bench, rows, bins, counts = self._room(len(source))
        return self._survivors(rows, _sift_rows(source, self._judge, key, bench, rows, bins, counts), counts)

    def sift_binpack(self, piece: Piece, key: int) -> tuple[Survivors, list[Fault]]:
        assert piece.runs is not None
        for bits_a_row in BITS_A_ROW:
            runs, (bench, rows, bins, counts) = piece.runs.copy(), self._room(room(piece, bits_a_row) + 2 * STAGE_ROWS)
            kept = _sift_runs(piece.data, runs, self._judge, key, bench, rows, bins, counts)
            if kept != NO_ROOM:
                break
        return self._survivors(rows, kept, counts), sorted(piece.faults + run_faults(piece.offset, runs))

    def compile_keys(self) -> None:
        if self._own or self._rebins:
            count_bins(self.key.bins(empty_rows(0)), 1)

    def _room(self, size: int) -> tuple[_Bench, Rows, Int32Array, Int64Array]:
        if not hasattr(self._thread, "bench"):
            self._thread.bench = _Bench(new_decoder(), new_stage(), np.zeros((2, READ + 1), np.int64))
        rows, bins = take_rows(self._arena, _with_bins(size)), self._arena.scratch.take(4 * size + 4).view(np.int32)
        return self._thread.bench, rows, bins, np.zeros(READ + 1 + PIECE_COUNT.size, np.int64)

    def _survivors(self, memory: Rows, kept: int, counts: Int64Array) -> Survivors:
        memory = self._arena.fit(memory[: _with_bins(kept)])
        rows, bins = memory[:kept], np.ndarray(kept, np.int32, memory, kept * ROW_BYTES)
        found = Survivors(rows, bins, counts[READ + 1 :], int(counts[READ]), counts[:READ])
        return self._refined(found) if self._own or self._rebins else found

    def _refined(self, found: Survivors) -> Survivors:
        """Apply the user's rules, and the match's own key."""
        rows, bins, skipped = found.rows, found.bins, found.skipped.tolist()
        for rule in self._own:
            passes = ~rule(rows) if len(rows) else np.empty(0, np.bool_)
            skipped.append(len(rows) - np.count_nonzero(passes))
            rows, bins = rows.compress(passes, axis=0), bins[passes]
        if self._rebins:
            bins = self.key.bins(rows)
            skipped.append(np.count_nonzero(bins < 0))
            if skipped[-1]:
                rows, bins = rows.compress(bins >= 0, axis=0), bins[bins >= 0]
        return Survivors(rows, bins, count_bins(bins, self.key.size), found.read, np.array(skipped))


def _with_bins(rows: int) -> int:
    """The rows' worth of memory that so many rows and their bins take."""
    return rows + 4 * rows // ROW_BYTES + 1
