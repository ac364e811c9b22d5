"""The steps of a conversion, from reading to shuffling. Each takes blocks of rows and gives blocks of rows."""

import contextlib
from collections.abc import Iterable, Iterator

from datapipe.board.order import game_hashes, hash_games
from datapipe.board.record import NO_SCORE, Rows, fields
from datapipe.errors import DataError, UsageError
from datapipe.files.file import DataFile
from datapipe.files.scan import Block, reading_meter, scan
from datapipe.jit.compile import compile_kernels
from datapipe.jobs.convert.dedup import distinct
from datapipe.jobs.convert.interleave import Interleaver
from datapipe.jobs.convert.masking import erase_flagged, flag_by_filter, flag_by_where, unflagged
from datapipe.jobs.convert.options import ConvertOptions
from datapipe.jobs.convert.piles import Workspace
from datapipe.jobs.convert.shuffle import shuffled
from datapipe.progress import ShowProgress
from datapipe.rules.holdout import hashes_held_out
from datapipe.rules.skip import as_skip
from datapipe.sampling.draws import draw, draw_each, draw_into
from datapipe.stream.file_filter import Filter
from datapipe.stream.recipe import Stream

HELD_OUT = 128
"""The spare bit of a row's flags. Games are split while they are whole, and written much later."""


class Steps(contextlib.ExitStack):
    """`stream` gives the `where`, skip rules, match, seed, holdout and `on_error`. The counts are those of `rows`."""

    def __init__(
        self,
        files: list[DataFile],
        stream: Stream,
        options: ConvertOptions,
        workspace: Workspace,
        progress: ShowProgress,
    ) -> None:
        super().__init__()
        self._files, self._stream, self._options, self._workspace = files, stream, options, workspace
        filters = stream.match is not None or stream.skip != as_skip("none")
        self.filter = Filter(skip=stream.skip, match=stream.match, seed=stream.seed, files=files) if filters else None
        if self.filter and self.filter.has_several_pawns and (options.interleave or options.dedup):
            raise UsageError(
                "--interleave and --dedup mix the sources before result_mismatch judges each by its own pawn; "
                "filter the sources in one conversion, and mix them in another"
            )
        self._counts_first = bool(stream.match) and not options.limit and not any(file.is_pipe for file in files)
        self.meter = self.enter_context(reading_meter(progress, files, passes=2 if self._counts_first else 1))
        self.duplicates = self.masked = 0
        compile_kernels(*([hash_games, draw_into] if stream.holdout or options.sample < 1 else []))

    def rows(self) -> Iterator[Rows]:
        options = self._options
        if self.filter and self._counts_first:
            self.filter.survey(rows[unflagged(rows)] if options.mask else rows for rows in self._read(warns=False))
        blocks = self._read(warns=True)
        if self.filter:
            blocks = flag_by_filter(blocks, self.filter, self._workspace) if options.mask else self.filter.apply(blocks)
        if options.limit:
            blocks = _first(blocks, options.limit)
        if options.mask:
            blocks = self._masked(blocks)
        if options.shuffle:
            blocks = shuffled(blocks, self._stream.seed, self._workspace)
        return blocks

    def _read(self, *, warns: bool) -> Iterator[Rows]:
        """One pass over the inputs, with the steps that come before the skip rules."""
        options = self._options
        interleaver = Interleaver(self._files, self._workspace) if options.interleave else None
        self.scan = scan(
            self._files,
            where=self._stream.where,
            on_error=self._stream.on_error,
            threads=options.threads,
            meter=self.meter,
            warns=warns,
            limit=None if interleaver or options.dedup or options.mask or self.filter else options.limit,
            prepare=self._choose_games,
            work=flag_by_where if options.mask else None,
            segments=interleaver.segments if interleaver else None,
        )
        self.enter_context(self.scan)
        found = self.filter.following(self.scan) if self.filter else self.scan
        blocks = interleaver.mixed(found) if interleaver else (block.rows for block in found)
        return self._distinct(blocks) if options.dedup else blocks

    def _choose_games(self, block: Block) -> None:
        stream, sample, rows = self._stream, self._options.sample, block.decoded.rows
        if not stream.holdout and sample == 1:
            return
        games = game_hashes(rows)
        held = hashes_held_out(games, stream.holdout)
        if sample < 1:
            block.masks["sample"] = draw_each(draw(stream.seed, "sample"), games) < sample * 2**63
        if self._options.holdout_out:
            fields(rows)["flags"][held] |= HELD_OUT
        elif stream.holdout:
            block.masks["holdout"] = held == (stream.split == "holdout")

    def _distinct(self, blocks: Iterable[Rows]) -> Iterator[Rows]:
        def counted(rows: Rows) -> Rows:
            self.duplicates += len(rows)
            return rows

        self.duplicates = 0
        for rows in distinct(map(counted, blocks), self._workspace):
            self.duplicates -= len(rows)
            yield rows

    def _masked(self, blocks: Iterable[Rows]) -> Iterator[Rows]:
        has_scores = has_unmasked = False
        for rows in blocks:
            self.masked += (masked := erase_flagged(rows))
            has_unmasked = has_unmasked or masked < len(rows)
            has_scores = has_scores or bool((fields(rows)["score"] != NO_SCORE).any())
            yield rows
        if has_unmasked and not has_scores:
            cause = "--mask marks positions by taking their scores, but those that it keeps have none either"
            raise DataError(f"{self._files[0].name}: {cause}; leave out --mask")


def _first(blocks: Iterable[Rows], count: int) -> Iterator[Rows]:
    """So many rows, not counting those to be masked. No block is asked for after the one that holds the last."""
    for rows in blocks:
        counted = unflagged(rows)
        if len(counted) >= count:
            yield rows[: counted[count - 1] + 1]
            return
        yield rows
        count -= len(counted)
