"""The skip rules and the match for files: rows in, and the kept ones out in the same order."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from datapipe.board.measures import PAWN_VALUE
from datapipe.board.record import Rows, fields
from datapipe.files.file import DataFile
from datapipe.files.pawn import pawns_by_source
from datapipe.files.scan import Block
from datapipe.io.damage import warn
from datapipe.rules.skip import Skip, as_skip
from datapipe.runtime.arena import Arena
from datapipe.sampling.draws import draw
from datapipe.sampling.select import select
from datapipe.stream.match import Match, as_match
from datapipe.stream.matching.matcher import Matcher
from datapipe.stream.options import StreamOptions
from datapipe.stream.progress import Progress
from datapipe.stream.reading.rule_filter import RuleFilter, rule_names
from datapipe.stream.reading.survivors import Survivors
from datapipe.stream.report import report
from datapipe.stream.window_maker import BUFFER_ROWS


class Filter:
    def __init__(
        self,
        *,
        skip: Skip | str | None,
        match: Match | str | None,
        where: str | None = None,
        seed: int = 0,
        files: Sequence[DataFile] = (),  # Those that the rows come from, for their sources' pawns.
    ) -> None:
        self._match, self._seed = as_match(match), seed
        if self._match and self._match.mode != "pick":
            raise ValueError("a file cannot hold weights, so its match must pick")
        options = StreamOptions("-", features=None, skip=skip, match=match, where=where, seed=seed)
        self._pawns, arena = pawns_by_source(files if as_skip(skip).result_mismatch else ()), Arena()
        self._rules_by_pawn = {
            pawn: RuleFilter(options, {}, 1, rule_names([options]), arena, [pawn])
            for pawn in set(self._pawns.values()) or [PAWN_VALUE]
        }
        self._rules = rules = next(iter(self._rules_by_pawn.values()))
        rules.compile()
        self._progress = Progress.start(feeds=1, sources=1, rules=len(rules.names), bins=rules.key.size)
        self._matcher = self._match and Matcher(self._match, as_skip(skip), self._progress)

    @property
    def has_several_pawns(self) -> bool:
        return len(self._rules_by_pawn) > 1

    def following(self, blocks: Iterable[Block]) -> Iterator[Block]:
        """With several pawns, pass a scan's blocks through this and then, unmixed, to `survey` or `apply`."""
        for block in blocks:
            if self.has_several_pawns:
                self._rules = self._rules_by_pawn[self._pawns[block.file.source]]
            yield block

    def survey(self, blocks: Iterable[Rows]) -> None:
        """Count the bins of the very blocks that `apply` will get. The match is then exact however they are sorted."""
        if self._matcher:
            counts = (self._survivors(number, rows).have for number, rows in enumerate(blocks))
            self._matcher.expect(sum(counts, np.zeros_like(self._progress.place.coming)))

    def apply(self, blocks: Iterable[Rows]) -> Iterator[Rows]:
        """A block of kept rows for each block. Each row's `place` is its number in the block that it came from.

        Without a survey, each buffer can only make up for those before it.
        """
        tally, buffer, rows = self._progress.tally, [], 0
        for number, block in enumerate(blocks):
            survivors = self._survivors(number, block)
            tally.source_read += survivors.read
            tally.skipped += survivors.skipped
            buffer.append((number, survivors))
            rows += len(survivors.rows)
            if rows >= BUFFER_ROWS or not self._matcher:
                yield from self._drain(buffer)
                buffer, rows = [], 0
        if buffer:
            yield from self._drain(buffer)
        if self._matcher:
            warn(self._matcher.warnings(epoch_ended=True))

    def report(self) -> dict[str, Any]:
        return report(self._progress.tally, self._match, self._rules.names, ["input"])

    def _survivors(self, number: int, rows: Rows) -> Survivors:
        rows = np.ascontiguousarray(rows)
        fields(rows)["place"] = np.arange(len(rows))  # Blocks may be joined from several segments.
        return self._rules.filter_rows(rows, draw(self._seed, "places", number) >> 31)

    def _drain(self, buffer: list[tuple[int, Survivors]]) -> Iterator[Rows]:
        progress = self._progress
        haves = takes = np.array([survivors.have for _, survivors in buffer])
        if self._matcher:
            self._matcher.serve(haves.sum(axis=0))
            takes = self._matcher.split(haves, draw(self._seed, "split", progress.place.buffers))
        progress.count_buffer(haves, takes)
        progress.tally.source_delivered += takes.sum()
        for (number, survivors), take in zip(buffer, takes, strict=True):
            if self._matcher:
                picks = select(survivors.bins, survivors.have, take, draw(self._seed, "pick", number))
                yield survivors.rows.take(picks, axis=0)
            else:
                yield survivors.rows
