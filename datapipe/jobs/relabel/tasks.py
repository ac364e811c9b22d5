"""Cutting the inputs into tasks, which are the positions that are scored, saved and written together."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple, Self

import numpy as np

from datapipe.board.positions import Positions
from datapipe.board.record import FALSE_ZERO, NO_SCORE, Rows, fields
from datapipe.files.file import DataFile
from datapipe.files.scan import Block
from datapipe.jit.compile import BoolArray, Float32Array
from datapipe.jobs.relabel.games import with_whole_games
from datapipe.jobs.relabel.tablebases import Tablebases


class Task(NamedTuple):
    first: int
    """How many positions of the output come before it."""
    rows: Rows
    """With their old labels."""
    wanted: BoolArray
    """The rows to score, which are those that are not masked."""
    results: Float32Array
    """The results to write."""
    decisive: int
    """The size from which a score of its source is no evaluation."""

    def part(self, start: int, size: int) -> Self:
        which = slice(start, start + size)
        return self._replace(
            first=self.first + start, rows=self.rows[which], wanted=self.wanted[which], results=self.results[which]
        )

    def copy(self) -> Self:
        """Unlike a part, it does not keep the whole block in memory."""
        return self._replace(rows=self.rows.copy(), wanted=self.wanted.copy(), results=self.results.copy())

    def parts(self, size: int) -> Iterator[Self]:
        return (self.part(start, size) for start in range(0, len(self.rows), size))


def has_evaluation(rows: Rows, decisive: int) -> BoolArray:
    """Whether each row has a score that is neither decisive nor a placeholder."""
    named = fields(rows)
    return (named["score"] > -decisive) & (named["score"] < decisive) & (named["flags"] & FALSE_ZERO == 0)


class TaskMaker:
    """Makes one large task of each block. Every pass over the same files gives the same positions in each."""

    def __init__(self, tablebases: Tablebases | None, *, unmask: bool) -> None:
        self._tablebases, self._unmask = tablebases, unmask
        # Only in these files is a position without a score masked. The first pass finds them all for the second.
        self._files_with_scores: set[DataFile] = set()

    def tasks(self, blocks: Iterable[Block], *, probes: bool) -> Iterator[Task]:
        """Without `probes`, the results stay the old ones."""
        first, found = 0, ((block.file, block.decoded.rows, block.kept) for block in blocks)
        for file, rows, kept in with_whole_games(found) if self._tablebases else found:
            has_score = fields(rows)["score"] != NO_SCORE
            if has_score.any():
                self._files_with_scores.add(file)
            wanted = has_score | (self._unmask or file not in self._files_with_scores)
            results = self._tablebases.results(rows, kept) if self._tablebases and probes else Positions(rows).result
            yield Task(first, rows[kept], wanted[kept], results[kept], file.source.decisive)
            first += int(np.count_nonzero(kept))
