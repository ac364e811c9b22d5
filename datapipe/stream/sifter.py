"""Applying the skip rules, the user's own included, to a piece that is in memory."""

import numpy as np

from datapipe.board.record import Rows, empty_rows
from datapipe.formats.base import Fault, Piece
from datapipe.formats.binpack.decode import BITS_A_ROW, NO_ROOM, most_rows, run_faults
from datapipe.formats.binpack.lanes import RUN_FIELDS
from datapipe.jit.arena import Arena
from datapipe.rules.judge import new_judge
from datapipe.rules.keys import JointKey
from datapipe.rules.own import own_rule
from datapipe.rules.skip import NO_KEY, RULES, Skip
from datapipe.sampling.select import count_bins
from datapipe.stream.sift import PIECE_COUNT, Benches, Room, Survivors, new_benches, sift_rows, sift_runs


class Sifter:
    """Any thread may call it. A random rule's verdict on a row depends on the key and the row's place alone."""

    def __init__(self, skip: Skip, key: JointKey, arena: Arena) -> None:
        self.key, self.arena, self.judge = key, arena, new_judge(skip)
        self._own = [own_rule(name, rule) for name, rule in dict(skip.rules).items()]
        self._rebins = key != PIECE_COUNT
        self.refines = bool(self._own) or self._rebins  # Whether its kernels leave work for Python.
        self.rule_names = [*RULES, *dict(skip.rules), *[NO_KEY] * self._rebins]
        self._benches: list[Benches] = []

    def sift_rows(self, source: Rows, key: int) -> Survivors:
        """The survivors keep their order."""
        room, bench = Room(len(source), self.arena), self._bench(len(source))
        kept = sift_rows(source, key, self.judge, bench, room.output)
        self._benches.append(bench)
        return self._refined(room.survivors(kept))

    def sift_binpack(self, piece: Piece, key: int) -> tuple[Survivors, list[Fault]]:
        """The faults are those of cutting the piece and of decoding it, in file order."""
        for bits_a_row in BITS_A_ROW:
            size = most_rows(piece.size, bits_a_row)
            runs = np.empty((0, RUN_FIELDS), np.int64) if piece.runs is None else piece.runs.copy()
            room, bench = Room(size, self.arena), self._bench(size)
            kept = sift_runs(0, key, 0, 0, piece.data[None], runs[None], self.judge, bench, room.output)
            self._benches.append(bench)
            if kept != NO_ROOM:
                break
        return self._refined(room.survivors(kept)), sorted(piece.faults + run_faults(piece.offset, runs))

    def compile_keys(self) -> None:
        if self.refines:
            count_bins(self.key.bins(empty_rows(0)), 1)

    def _bench(self, size: int) -> Benches:
        try:
            bench = self._benches.pop()
        except IndexError:
            bench = None
        return bench if bench and bench.serve(size) else new_benches(1, 2 * size, self.arena.part("benches"))

    def _refined(self, found: Survivors) -> Survivors:
        """Apply the user's rules, and the match's own key."""
        if not self.refines:
            return found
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
