"""Pieces of binpacks on disk, which one call takes from the file to their survivors without any Python."""

from collections import deque

import numpy as np

from datapipe.formats.binpack.chunks import PIECE_BYTES
from datapipe.formats.binpack.decode import BITS_A_ROW, NO_ROOM, most_rows
from datapipe.formats.binpack.fetch import DATA_BYTES, DECLINED, MOST_RUNS, FileLabel
from datapipe.formats.binpack.lanes import RUN_FIELDS
from datapipe.jit.crew import WORKER, Call, Crew
from datapipe.jit.reuse import take_free
from datapipe.stream.pieces import PieceReader, Sifted
from datapipe.stream.plan import Task
from datapipe.stream.sift import Room, new_benches, sift_runs
from datapipe.stream.sifter import Sifter

_WATCHED = 128  # Rooms. A buffer has more only when they are small.
_USUAL, _LARGEST = most_rows(PIECE_BYTES, BITS_A_ROW[0]), most_rows(DATA_BYTES, BITS_A_ROW[-1])
_FEW = 40_000  # Survivors. So few get little room, which spares moving them out of a large one.


class Berth(Room):
    """A room with the call that fills it."""

    task: Task
    call: Call


class Express:
    """Serves all the feeds of a stream, on one thread."""

    def __init__(self, sifter: Sifter, reader: PieceReader, crew: Crew) -> None:
        self._reader, self._crew, self._arena = reader, crew, sifter.arena
        arena = sifter.arena.part("express")
        data = arena.take(crew.threads * DATA_BYTES).reshape(-1, DATA_BYTES)
        runs = np.empty((crew.threads, MOST_RUNS, RUN_FIELDS), np.int64)
        self._tools = data, runs, sifter.judge, new_benches(crew.threads, _LARGEST, arena.part("benches"))
        self._labels: dict[int, FileLabel] = {}
        self._lent: deque[Berth] = deque(maxlen=_WATCHED)
        self._size, self._expected = _USUAL, 0

    def start(self, task: Task) -> Berth:
        file, number, _ = task.input
        if number not in self._labels:
            self._labels[number] = FileLabel(file.path, file.size)
        label, berth = self._labels[number], take_free(self._lent)
        errand = WORKER, self._reader.key(task), label.address, task.piece
        if berth and berth.output.size == self._size:
            self._crew.again(berth.call, errand, keep=label)
        else:
            berth = Berth(self._size, self._arena)
            berth.call = self._crew.start(sift_runs, *errand, *self._tools, berth.output, keep=label)
        berth.task = task
        return berth

    def finish(self, berth: Berth) -> Sifted | None:
        """None for a piece that was declined."""
        task, kept = berth.task, berth.call.result()
        if kept == DECLINED:
            return None
        if kept == NO_ROOM:
            sifted = self._reader(task)
            kept = len(sifted.survivors.rows)
        else:
            sifted = Sifted(task, berth.survivors(kept), 0, None, [])
        self._lent.append(berth)
        if kept > self._expected:
            self._expected, size = 6 * kept // 5, 3 * kept // 2
            self._size = _USUAL if _FEW < size < _USUAL else min(size, _LARGEST)
        return sifted
