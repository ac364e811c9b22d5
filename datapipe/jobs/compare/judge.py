"""The positions on which all recipes' losses are measured, and whether a recipe trains on them."""

import dataclasses
import itertools
import os
from collections.abc import Sequence

import numpy as np

from datapipe.board.positions import rows_of
from datapipe.errors import DataError
from datapipe.files.read import read
from datapipe.files.source import Source
from datapipe.io.damage import warn
from datapipe.jobs.play.openings import board_hashes
from datapipe.rules.skip import Skip
from datapipe.stream.options import sources_of, stage_streams
from datapipe.stream.recipe import Stream

_BATCH_SIZE, _MOST_BATCHES = 16384, 64
_SAMPLED = 4096
_FEWEST_PIECES, _MOST_PIECES = 8, 28  # Different games often share positions with fewer or more.
_MOST_SEARCHED = 500_000_000
_OVERLAP_BY_CHANCE = 0.002


class Judge:
    """About a million at most of the positions that pass the default rules without the random ones."""

    def __init__(self, sources: Sequence[Source], on_error: str, threads: int | None) -> None:
        skip = Skip(result_mismatch=False, opening=False)
        stream = Stream(sources, batch_size=_BATCH_SIZE, features=None, skip=skip, match=None, on_error=on_error)
        with stream.open(threads=threads, epochs=1) as batches:
            self.batches = list(itertools.islice(batches, _MOST_BATCHES))
        if not self.batches:
            raise DataError(f"{', '.join(str(source.path) for source in sources)}: no position passes the rules")
        self._threads = threads
        self._files = {os.path.realpath(path) for source in sources for path in source.paths()}
        middlegames = (
            batch.positions[(batch.piece_count >= _FEWEST_PIECES) & (batch.piece_count <= _MOST_PIECES)]
            for batch in self.batches
        )
        self._sample = np.unique(np.concatenate([board_hashes(rows_of(one)) for one in middlegames]))[:_SAMPLED]
        self._overlaps: dict[tuple[Source, ...], float] = {}

    def overlap(self, name: str, recipe: Stream) -> float:
        """The share of the judge's middlegame positions that are in a recipe's files. It warns unless that is tiny."""
        files: dict[Source, None] = {}
        for _, stage in stage_streams(recipe):
            sources, weights = sources_of(stage)
            for source in itertools.compress(sources, weights or [1.0] * len(sources)):
                files |= {dataclasses.replace(source, path=path): None for path in source.paths()}
        judges_first = tuple(sorted(files, key=lambda file: os.path.realpath(file.path) not in self._files))
        if judges_first not in self._overlaps:
            self._overlaps[judges_first] = self._search(name, judges_first, recipe.on_error)
        share = self._overlaps[judges_first]
        if share > _OVERLAP_BY_CHANCE:
            cause = f"the judge's games are also in this recipe's data ({share:.1%} of its middlegame positions)"
            warn([f"{name}: {cause}, so its loss will look better than it is"])
        return share

    def _search(self, name: str, files: Sequence[Source], on_error: str) -> float:
        if not len(self._sample):
            return 0.0
        found, searched = np.zeros(len(self._sample), np.bool_), 0
        for block in read(files, on_error=on_error, threads=self._threads):
            hashes = board_hashes(rows_of(block))
            found |= np.isin(self._sample, hashes[hashes <= self._sample[-1]])
            searched += len(block)
            if found.all():
                break
            if searched >= _MOST_SEARCHED:
                warn([f"{name}: only its first {searched:,} positions were searched for the judge's games"])
                break
        return float(found.mean())
