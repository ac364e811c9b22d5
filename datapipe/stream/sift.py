"""From rows, or straight from a binpack's bytes, to the survivors of the skip rules and their bins."""

from typing import NamedTuple

import numpy as np

from datapipe.board.record import ROW_BYTES, ROW_WORDS, Rows, empty_rows
from datapipe.board.stage import STAGE_ROWS, new_stage, stage_rows
from datapipe.formats.base import Fault, Piece, take_rows
from datapipe.formats.binpack.decode import BITS_A_ROW, NO_ROOM, most_rows, run_faults
from datapipe.formats.binpack.lanes import AGAIN, RUN_FIELDS, close_run, fill_stage, open_run
from datapipe.formats.binpack.plies import new_decoder
from datapipe.jit.arena import Arena
from datapipe.jit.calls import Deferrable
from datapipe.jit.compile import ByteArray, Int32Array, Int64Array, inline, kernel
from datapipe.jit.crew import Call, Crew
from datapipe.jit.memory import end_streaming, load8, load64, load_block, store64, store_lanes
from datapipe.jit.vectors import as_words, widen
from datapipe.rules.judge import READ, Judge, new_judge, sift_stage
from datapipe.rules.keys import JointKey, joint_key
from datapipe.rules.own import own_rule
from datapipe.rules.skip import NO_KEY, RULES, Skip
from datapipe.sampling.select import count_bins

PIECE_COUNT = joint_key("piece_count")
_MARGIN, _FEW = 1.5, 40_000


class Survivors(NamedTuple):
    rows: Rows
    bins: Int32Array
    have: Int64Array  # Rows in each bin.
    read: int
    skipped: Int64Array  # By rule.


class _Bench(NamedTuple):
    """What a piece is sifted on. It is used again, which spares allocating."""

    decoder: Int64Array
    stage: Int64Array
    counts: Int64Array  # The totals, and those of the run in hand.
    bins: ByteArray


class _Room(NamedTuple):
    bench: _Bench
    size: int  # The survivors that fit.
    memory: Rows  # Their rows, and then their bins.
    counts: Int64Array  # By rule, and then by bin.


class Sifting(NamedTuple):
    """A piece that a crew has been given."""

    piece: Piece
    key: int
    runs: Int64Array
    room: _Room
    call: Call


@inline
def _finish(room: _Room, kept: int) -> int:
    totals, counts, bins = room.bench.counts[0], room.counts, room.bench.bins
    for rule in range(READ + 1):
        counts[rule], totals[rule] = totals[rule], 0
    for row in range(kept):
        at = READ + 1 + load8(bins, row)
        store64(counts, at, load64(counts, at) + 1)
    for row in range(0, kept, 32):
        store_lanes(room.memory, kept * ROW_WORDS + (row >> 1), as_words(widen(widen(load_block(bins, row)))))
    end_streaming()
    return kept


@kernel
def _sift_rows(source: Rows, judge: Judge, key: int, room: _Room) -> int:
    bench, kept = room.bench, 0
    for start in range(0, len(source), STAGE_ROWS):
        used = stage_rows(source, start, bench.stage)
        kept = sift_stage(judge, key, bench.stage, used, bench.counts[0], room.memory, bench.bins, kept)
    return _finish(room, kept)


@Deferrable
def _sift_runs(data: ByteArray, runs: Int64Array, judge: Judge, key: int, room: _Room) -> int:
    """Decode and judge in one go, so that a skipped position never leaves the cache. Return the count, or NO_ROOM."""
    decoder, stage, counts, bins = room.bench
    totals, pending, kept = counts[0], counts[1], 0
    for index in range(len(runs)):
        run, verdict, end = runs[index], AGAIN, kept
        open_run(data, run, decoder)
        while verdict == AGAIN:
            for rule in range(len(pending)):
                pending[rule] = 0
            end, used = kept, 1
            while used:
                if end > room.size:
                    _finish(room, 0)
                    return NO_ROOM
                used = fill_stage(data, run, decoder, stage)
                end = sift_stage(judge, key, stage, used, pending, room.memory, bins, end)
            verdict = close_run(data, run, decoder)
        if verdict == 0:
            kept = end
            for rule in range(len(pending)):
                totals[rule] += pending[rule]
    return _finish(room, kept)


class Sifter:
    """Any thread may call it. A random rule's verdict on a row depends on the key and the row's place alone."""

    def __init__(self, skip: Skip, key: JointKey, arena: Arena) -> None:
        self.key, self._arena, self._judge = key, arena, new_judge(skip)
        self._own = [own_rule(name, rule) for name, rule in dict(skip.rules).items()]
        self._rebins = key != PIECE_COUNT
        self.refines = bool(self._own) or self._rebins  # Whether its kernels leave work for Python.
        self.rule_names = [*RULES, *dict(skip.rules), *[NO_KEY] * self._rebins]
        self._benches: list[_Bench] = []
        self._densest = 0.0  # Survivors for each byte of a piece, so far.

    def sift_rows(self, source: Rows, key: int) -> Survivors:
        """The survivors keep their order."""
        room = self._room(len(source))
        return self._survivors(room, _sift_rows(source, self._judge, key, room))

    def sift_binpack(self, piece: Piece, key: int) -> tuple[Survivors, list[Fault]]:
        for bits_a_row in BITS_A_ROW:
            runs, room = _runs_of(piece), self._room(most_rows(piece, bits_a_row))
            kept = _sift_runs(piece.data, runs, self._judge, key, room)
            if kept != NO_ROOM:
                break
        return self._survivors(room, kept), _faults(piece, runs)

    def start(self, crew: Crew, piece: Piece, key: int) -> Sifting:
        """With `finish`, as `sift_binpack`. Few survivors get little room, so that they need not be moved after."""
        usual, expected = most_rows(piece, BITS_A_ROW[0]), int(_MARGIN * self._densest * piece.size)
        runs, room = _runs_of(piece), self._room(usual if not expected or _FEW < expected < usual else expected)
        return Sifting(piece, key, runs, room, crew.start(_sift_runs, piece.data, runs, self._judge, key, room))

    def finish(self, sifting: Sifting) -> tuple[Survivors, list[Fault]]:
        piece, key, runs, room, call = sifting
        kept = call.result()
        if kept == NO_ROOM:
            survivors, faults = self.sift_binpack(piece, key)
        else:
            survivors, faults = self._survivors(room, kept), _faults(piece, runs)
        self._densest = max(self._densest, len(survivors.rows) / (piece.size + 1))
        return survivors, faults

    def compile_keys(self) -> None:
        if self.refines:
            count_bins(self.key.bins(empty_rows(0)), 1)

    def _room(self, size: int) -> _Room:
        """A kernel may go a stage past the size."""
        most = size + STAGE_ROWS
        try:
            bench = self._benches.pop()
        except IndexError:
            bench = _Bench(new_decoder(), new_stage(), np.zeros((2, READ + 1), np.int64), np.empty(0, np.uint8))
        if len(bench.bins) < most + 32:
            bench = bench._replace(bins=np.empty(2 * most, np.uint8))
        memory = take_rows(self._arena, _with_bins(most))
        return _Room(bench, size, memory, np.zeros(READ + 1 + PIECE_COUNT.size, np.int64))

    def _survivors(self, room: _Room, kept: int) -> Survivors:
        self._benches.append(room.bench)
        memory, counts = self._arena.fit(room.memory[: _with_bins(kept)]), room.counts
        rows, bins = memory[:kept], np.ndarray(kept, np.int32, memory, kept * ROW_BYTES)
        found = Survivors(rows, bins, counts[READ + 1 :], counts.item(READ), counts[:READ])
        return self._refined(found) if self.refines else found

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


def _runs_of(piece: Piece) -> Int64Array:
    """A copy, since decoding fills it in."""
    return np.empty((0, RUN_FIELDS), np.int64) if piece.runs is None else piece.runs.copy()


def _faults(piece: Piece, runs: Int64Array) -> list[Fault]:
    """Those of cutting it and of decoding its runs, in file order."""
    return sorted(piece.faults + run_faults(piece.offset, runs))


def _with_bins(rows: int) -> int:
    """The rows' worth of memory that so many rows take with their bins, which are written 32 at a time."""
    return rows + 4 * (rows + 32) // ROW_BYTES + 1
