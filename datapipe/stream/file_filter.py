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
from datapipe.runtime.pool import ThreadPool
from datapipe.sampling.draws import draw
from datapipe.stream.match import Match, as_match
from datapipe.stream.matching.matcher import Matcher
from datapipe.stream.matching.sampler import BufferSampler, compile_matching
from datapipe.stream.options import StreamOptions
from datapipe.stream.progress import Progress
from datapipe.stream.reading.feed import TaskResult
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
        self._pawns, self._arena = pawns_by_source(files if as_skip(skip).result_mismatch else ()), Arena()
        self._rules_by_pawn = {
            pawn: RuleFilter(options, {}, 1, rule_names([options]), self._arena, [pawn])
            for pawn in set(self._pawns.values()) or [PAWN_VALUE]
        }
        self._rules = rules = next(iter(self._rules_by_pawn.values()))
        rules.compile()
        if self._match:
            compile_matching()
        self._progress = Progress.start(feeds=1, sources=1, rules=len(rules.names), bins=rules.key.size)
        self._matcher = Matcher(self._match, as_skip(skip), self._progress) if self._match else None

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
        with ThreadPool(1) as pool:
            sampler = BufferSampler(self._matcher, None, pool, self._arena.part("picks"), self._progress)
            for buffer in self._buffers(blocks):
                haves = np.array([task.survivors.have for task in buffer])
                if self._matcher:
                    self._matcher.serve(haves.sum(axis=0))
                key = draw(self._seed, "split", self._progress.place.buffers)
                picked = sampler.sample(buffer, haves, key, is_last=False)
                sampler.end_window()
                buffer.clear()
                for block in picked:
                    self._progress.tally.source_delivered += len(block.rows)
                    yield block.rows
        if self._matcher:
            warn(self._matcher.warnings(epoch_ended=True))

    def report(self) -> dict[str, Any]:
        return report(self._progress.tally, self._match, self._rules.names, ["input"])

    def _survivors(self, number: int, rows: Rows) -> Survivors:
        rows = np.ascontiguousarray(rows)
        fields(rows)["place"] = np.arange(len(rows))  # Blocks may be joined from several segments.
        return self._rules.filter_rows(rows, draw(self._seed, "places", number) >> 31)

    def _buffers(self, blocks: Iterable[Rows]) -> Iterator[list[TaskResult]]:
        """Each block is one task."""
        tally, buffer, rows = self._progress.tally, [], 0
        for number, block in enumerate(blocks):
            survivors = self._survivors(number, block)
            tally.source_read += survivors.read
            tally.skipped += survivors.skipped
            buffer.append(TaskResult(survivors, 0, draw(self._seed, "pick", number), 0, [], [], None))
            rows += len(survivors.rows)
            if rows >= BUFFER_ROWS or not self._matcher:
                yield buffer
                buffer, rows = [], 0
        if buffer:
            yield buffer
