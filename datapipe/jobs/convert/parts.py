"""Splitting an output into numbered files, between games."""

import contextlib
import itertools
import os
import re

from datapipe.board.record import Rows, empty_rows
from datapipe.files.outputs import Outputs, tagged
from datapipe.io.seal import remove_seal
from datapipe.jit.compile import compile_kernels
from datapipe.jobs.convert.games import game_starts, mark_game_starts


class Parts(contextlib.ExitStack):
    """Files of so many positions each, and then the rest of a game: `out.00000.binpack` and so on."""

    def __init__(self, outputs: Outputs, path: str, size: int) -> None:
        super().__init__()
        self._outputs, self._path, self._size = outputs, path, size
        self._count, self._filled, self._last = 0, 0, empty_rows(0)
        compile_kernels(mark_game_starts)
        outputs.guard.check(tagged(path, "00000"))
        for earlier in self.on_disk():
            outputs.guard.check(earlier)
        self._next()

    def on_disk(self) -> list[str]:
        """The files that are named like parts."""
        names = set(os.listdir(os.path.dirname(self._path) or "."))
        numbers = {number for name in names for number in re.findall(r"\.(\d{5,})", name)}
        paths = (tagged(self._path, number) for number in sorted(numbers))
        return [path for path in paths if os.path.basename(path) in names]

    def remove_stale(self) -> None:
        """Once the new parts are in place, remove the further parts of the run that they replace."""
        for number in itertools.count(self._count):
            if not os.path.isfile(path := tagged(self._path, f"{number:05}")):
                break
            self._outputs.guard.check(path)
            os.unlink(path)
            remove_seal(path)

    def add(self, rows: Rows) -> None:
        if not len(rows):
            return
        starts, done = game_starts(self._last, rows), 0
        while (game := starts.searchsorted(done + max(self._size - self._filled, 0))) < len(starts):
            self._writer.add(rows[done : starts[game]])
            done = int(starts[game])
            self._next()
        self._writer.add(rows[done:])
        self._filled, self._last = self._filled + len(rows) - done, rows[-1:].copy()

    def _next(self) -> None:
        self.close()
        self._writer = self.enter_context(self._outputs.open(tagged(self._path, f"{self._count:05}")))
        self._count, self._filled = self._count + 1, 0
