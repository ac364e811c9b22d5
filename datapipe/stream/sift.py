"""From rows, or straight from a binpack's bytes, to the survivors of the skip rules and their bins."""

from dataclasses import dataclass

import numpy as np

from datapipe.board.record import Rows, empty_rows
from datapipe.board.stage import STAGE_ROWS, new_stage, stage_rows
from datapipe.formats.base import Fault, Piece, take_rows
from datapipe.formats.binpack.decode import BITS_A_ROW, NO_ROOM, room, run_faults
from datapipe.formats.binpack.lanes import AGAIN, close_run, fill_stage, new_decoder, open_run
from datapipe.jit.arena import Arena
from datapipe.jit.compile import ByteArray, Int32Array, Int64Array, inline, kernel
from datapipe.jit.memory import load32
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


@inline
def _count_pieces(bins: Int32Array, kept: int, have: Int64Array) -> int:
    for row in range(kept):
        have[load32(bins, row)] += 1
    return kept


@kernel
def _sift_rows(
    source: Rows,
    judge: Judge,
    key: int,
    stage: Int64Array,
    counts: Int64Array,
    rows: Rows,
    bins: Int32Array,
    have: Int64Array,
) -> int:
    kept = 0
    for start in range(0, len(source), STAGE_ROWS):
        kept = sift_stage(judge, key, stage, stage_rows(source, start, stage), counts, rows, bins, kept)
    return _count_pieces(bins, kept, have)


@kernel
def _sift_runs(
    data: ByteArray,
    runs: Int64Array,
    decoder: Int64Array,
    judge: Judge,
    key: int,
    stage: Int64Array,
    counts: Int64Array,
    rows: Rows,
    bins: Int32Array,
    have: Int64Array,
) -> int:
    """Decode and judge in one go, so that a skipped position never leaves the cache. Return the count, or NO_ROOM."""
    kept, totals, pending = 0, counts[0], counts[1]
    for index in range(len(runs)):
        run, verdict, end = runs[index], AGAIN, kept
        open_run(data, run, decoder)
        while verdict == AGAIN:
            for rule in range(len(pending)):
                pending[rule] = 0
            end, used = kept, 1
            while used:
                if end + STAGE_ROWS > len(rows):
                    return NO_ROOM
                used = fill_stage(data, run, decoder, stage)
                end = sift_stage(judge, key, stage, used, pending, rows, bins, end)
            verdict = close_run(data, run, decoder)
        if verdict == 0:
            kept = end
            for rule in range(len(pending)):
                totals[rule] += pending[rule]
    return _count_pieces(bins, kept, have)


class Sifter:
    """Any thread may call it. A random rule's verdict on a row depends on the key and the row's place alone."""

    def __init__(self, skip: Skip, key: JointKey, arena: Arena) -> None:
        self.key, self._arena = key, arena
        self._judge = new_judge(skip)
        self._own = [own_rule(name, rule) for name, rule in dict(skip.rules).items()]
        self._rebins = key != PIECE_COUNT
        self.rule_names = [*RULES, *dict(skip.rules), *[NO_KEY] * self._rebins]

    def sift_rows(self, source: Rows, key: int) -> Survivors:
        """The survivors keep their order."""
        rows, bins, counts, have = self._room(len(source))
        kept = _sift_rows(source, self._judge, key, new_stage(), counts[0], rows, bins, have)
        return self._finish(rows[:kept], bins[:kept], counts[0], have)

    def sift_binpack(self, piece: Piece, key: int) -> tuple[Survivors, list[Fault]]:
        assert piece.runs is not None
        for bits_a_row in BITS_A_ROW:
            runs, (rows, bins, counts, have) = piece.runs.copy(), self._room(room(piece, bits_a_row) + 2 * STAGE_ROWS)
            kept = _sift_runs(piece.data, runs, new_decoder(), self._judge, key, new_stage(), counts, rows, bins, have)
            if kept != NO_ROOM:
                break
        faults = sorted(piece.faults + run_faults(piece.offset, runs))
        return self._finish(rows[:kept], bins[:kept], counts[0], have), faults

    def compile_keys(self) -> None:
        if self._rebins:
            count_bins(self.key.bins(empty_rows(0)), 1)

    def _room(self, size: int) -> tuple[Rows, Int32Array, Int64Array, Int64Array]:
        bins = self._arena.take(4 * size).view(np.int32)
        return (
            take_rows(self._arena, size),
            bins,
            np.zeros((2, READ + 1), np.int64),
            np.zeros(PIECE_COUNT.size, np.int64),
        )

    def _finish(self, rows: Rows, bins: Int32Array, counts: Int64Array, have: Int64Array) -> Survivors:
        skipped = counts[:READ].tolist()
        for rule in self._own:
            passes = ~rule(rows) if len(rows) else np.empty(0, np.bool_)
            skipped.append(len(rows) - np.count_nonzero(passes))
            rows, bins = rows.compress(passes, axis=0), bins[passes]
        if self._rebins:
            bins = self.key.bins(rows)
            skipped.append(np.count_nonzero(bins < 0))
            if skipped[-1]:
                rows, bins = rows.compress(bins >= 0, axis=0), bins[bins >= 0]
        if self._own or self._rebins:
            have = count_bins(bins, self.key.size)
        return Survivors(self._arena.fit(rows), self._arena.fit(bins), have, int(counts[READ]), np.array(skipped))
