"""One reading of a conversion's inputs: choosing games and positions, interleaving, and dropping repeats."""

import contextlib
from collections import Counter
from collections.abc import Generator

import numpy as np
from numpy.typing import NDArray

from datapipe.board.order import game_hashes, hash_games
from datapipe.board.record import Rows, fields
from datapipe.files.file import DataFile
from datapipe.files.read import Block, blocks
from datapipe.files.selection import rows_at, where_filters
from datapipe.io.damage import Damage, warn
from datapipe.jit.compile import compile_kernels
from datapipe.jobs.convert.conversion import Conversion
from datapipe.jobs.convert.dedup import distinct
from datapipe.jobs.convert.interleave import interleaved
from datapipe.jobs.convert.meter import Meter
from datapipe.rules.holdout import hashes_held_out
from datapipe.sampling.draws import draw, draw_each

HELD_OUT = 128
"""The spare bit of a row's flags. Games are split while they are whole, and written much later."""


class Reading:
    def __init__(self, files: list[DataFile], sizes: list[int], job: Conversion, meter: Meter, *, warns: bool) -> None:
        self._files, self._sizes, self._job, self._meter, self._warns = files, sizes, job, meter, warns
        self._filters = where_filters(files, job.recipe.where)
        # If no later step drops or reorders positions, the very position at which the limit is reached is known here.
        self._limit = None if job.interleave or job.dedup or job.has_rules_or_match else job.limit
        self.damage, self.changes = Damage(job.recipe.on_error), Counter[str]()
        self.left_out = Counter[str]()  # By the option that did it: sample, holdout or where.
        self.read = self.chosen = self.distinct = 0

    def rows(self) -> Generator[Rows, None, None]:
        self._meter.restart()
        with contextlib.closing(self._chosen_rows()) as found:
            counted = map(self._count_chosen, found)
            for rows in distinct(counted, self._job.workspace) if self._job.dedup else counted:
                self.distinct += len(rows)
                yield rows

    def _chosen_rows(self) -> Generator[Rows, None, None]:
        job = self._job
        if job.recipe.holdout or job.sample < 1:
            compile_kernels(hash_games)
        if job.interleave:
            yield from interleaved(self._files, self._sizes, self._choose, job.threads, job.workspace)
        else:
            with contextlib.closing(blocks(self._files, job.threads)) as found:
                yield from map(self._choose, found)

    def _count_chosen(self, rows: Rows) -> Rows:
        self.chosen += len(rows)
        return rows

    def _masks(self, block: Block) -> dict[str, NDArray[np.bool_]]:
        """The rows that each option keeps. This also flags those that go to the holdout's file."""
        job, recipe, rows, masks = self._job, self._job.recipe, block.decoded.rows, {}
        if recipe.holdout or job.sample < 1:
            games = game_hashes(rows)
            held = hashes_held_out(games, recipe.holdout)
            if job.sample < 1:
                masks["sample"] = draw_each(draw(recipe.seed, "sample"), games) < job.sample * 2**63
            if job.holdout_output:
                fields(rows)["flags"][held] |= HELD_OUT
            elif recipe.holdout:
                masks["holdout"] = held == (recipe.split == "holdout")
        if where := self._filters[block.file]:
            masks["where"] = where(rows)
        return masks

    def _choose(self, block: Block) -> Rows:
        rows, faults, masks = block.decoded.rows, block.decoded.faults, self._masks(block)
        if self._limit is not None:
            places = np.flatnonzero(np.all([np.ones(len(rows), np.bool_), *masks.values()], axis=0))
            if len(places) >= (wanted := self._limit - self.chosen):
                rows = rows[: places[wanted - 1] + 1]
                end = block.segment.offset + int(fields(rows)["place"][-1]) // block.file.format.places_a_byte
                faults = [fault for fault in faults if fault.start <= end]

        warnings = self.damage.meet(block.file, block.segment, faults)
        warn(warnings if self._warns else [])
        self.read += len(rows)
        self.changes += block.decoded.changes
        self._meter.read(block)
        if not masks:
            return rows
        kept = np.ones(len(rows), np.bool_)
        for option, mask in masks.items():
            self.left_out[option] += int(np.count_nonzero(kept & ~mask[: len(rows)]))
            kept &= mask[: len(rows)]
        return rows_at(rows, np.flatnonzero(kept))
