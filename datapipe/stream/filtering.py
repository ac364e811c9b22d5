"""The skip rules and the match for files: rows in, and the kept ones out in the same order."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from datapipe.board.record import Rows, fields
from datapipe.errors import DataError
from datapipe.formats.damage import warn
from datapipe.jit.arena import Arena
from datapipe.jit.compile import Int64Array
from datapipe.rules.skip import Skip, as_skip
from datapipe.sampling.draws import draw, draw_each
from datapipe.sampling.quotas import split_quotas
from datapipe.sampling.select import select
from datapipe.stream.buffers import BUFFER_ROWS
from datapipe.stream.match import Match, as_match, key_of
from datapipe.stream.matcher import Matcher
from datapipe.stream.progress import Progress
from datapipe.stream.report import report
from datapipe.stream.sift import PIECE_COUNT, Sifter, Survivors


class Filter:
    def __init__(self, *, skip: Skip | str | None, match: Match | str | None, seed: int = 0) -> None:
        self._match, self._seed = as_match(match), seed
        if self._match and self._match.mode != "pick":
            raise ValueError("a file cannot hold weights, so its match must pick")
        self._sifter = Sifter(as_skip(skip), key_of(self._match) if self._match else PIECE_COUNT, Arena())
        self._progress = Progress.start(
            feeds=1, sources=1, rules=len(self._sifter.rule_names), bins=self._sifter.key.size
        )
        self._matcher = self._match and Matcher(self._match, self._progress)
        self._plan: Int64Array | None = None

    def survey(self, blocks: Iterable[Rows]) -> None:
        """Count the bins of the very blocks that `apply` will get. The match is then exact however they are sorted."""
        if self._matcher:
            haves = [self._sift(number, rows).have for number, rows in enumerate(blocks)]
            self._plan = self._takes(np.array(haves)) if haves else None

    def apply(self, blocks: Iterable[Rows]) -> Iterator[Rows]:
        """The kept rows. Without a survey, they are matched a buffer at a time."""
        tally, buffer, rows = self._progress.tally, [], 0
        for number, block in enumerate(blocks):
            survivors = self._sift(number, block)
            tally.source_read += survivors.read
            tally.skipped += survivors.skipped
            buffer.append((number, survivors))
            rows += len(survivors.rows)
            if rows >= BUFFER_ROWS or not self._matcher or self._plan is not None:
                yield from self._drain(buffer)
                buffer, rows = [], 0
        if buffer:
            yield from self._drain(buffer)
        if self._matcher:
            warn(self._matcher.warnings(epoch_ended=True))

    def report(self) -> dict[str, Any]:
        return report(self._progress.tally, self._match, self._sifter.rule_names, ["input"])

    def _sift(self, number: int, rows: Rows) -> Survivors:
        fields(rows)["place"] = np.arange(len(rows))  # Blocks may be joined from several pieces.
        return self._sifter.sift_rows(rows, draw(self._seed, "rules", number))

    def _takes(self, haves: Int64Array) -> Int64Array:
        if not self._matcher:
            return haves
        have = haves.sum(axis=0)
        self._matcher.serve(have)
        offsets = draw_each(draw(self._seed, "split", self._progress.place.buffers), np.arange(len(have)))
        return split_quotas(self._matcher.pick(have), haves, offsets)

    def _drain(self, buffer: list[tuple[int, Survivors]]) -> Iterator[Rows]:
        haves = np.array([survivors.have for _, survivors in buffer])
        takes = self._takes(haves) if self._plan is None else self._plan[[number for number, _ in buffer]]
        self._progress.count_buffer(haves, takes)
        self._progress.tally.source_delivered += takes.sum()
        for (number, survivors), take in zip(buffer, takes, strict=True):
            if take[survivors.have == 0].any():
                raise DataError("an input changed between the pass that counted it and the pass that filters it")
            if self._matcher:
                picks = select(survivors.bins, survivors.have, take, draw(self._seed, "pick", number))
                yield survivors.rows.take(picks, axis=0)
            else:
                yield survivors.rows
