"""The positions on which all recipes' losses are measured, and whether a recipe trains on them."""

import dataclasses
import itertools
import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from xxhash import xxh3_64_hexdigest

from datapipe.board.positions import rows_of
from datapipe.errors import DataError
from datapipe.files.scan import Block, scan
from datapipe.files.source import Source
from datapipe.io.damage import warn
from datapipe.jit.compile import Int64Array
from datapipe.jobs.compare.options import ExperimentOptions
from datapipe.jobs.evaluate.losses import measure_loss
from datapipe.jobs.inputs import build_stream, open_inputs
from datapipe.jobs.options import ReadingOptions
from datapipe.jobs.play.openings import board_hashes
from datapipe.network.exported import load_network
from datapipe.options import declared
from datapipe.rules.holdout import held_out
from datapipe.rules.skip import Skip, as_skip
from datapipe.stream.options import sources_of, stage_streams
from datapipe.stream.recipe import Stream

_LEAST_HOLDOUT = 0.05
_BATCH_SIZE, _MOST_BATCHES = 16384, 16
_SAMPLED = 4096
_FEWEST_PIECES, _MOST_PIECES = 8, 28  # Different games often share positions with fewer or more.
_MOST_SEARCHED = 500_000_000
_OVERLAP_BY_CHANCE = 0.002


def _sources_trained_on(recipe: Stream) -> list[Source]:
    found: dict[Source, None] = {}
    for _, stage in stage_streams(recipe):
        sources, weights = sources_of(stage)
        found |= dict.fromkeys(itertools.compress(sources, weights or [1.0] * len(sources)))
    return list(found)


def _judge_stream(recipes: Sequence[Stream], options: ExperimentOptions) -> Stream:
    skip = Skip(result_mismatch=False, opening=False, unscored=as_skip(recipes[0].skip).unscored)
    if options.judge:
        reading = {
            one.name: getattr(options, one.name) for one in declared(ReadingOptions) if one.name in options.given
        }
        stream = build_stream(options.judge, reading, {})
    else:
        share = max(_LEAST_HOLDOUT, *(recipe.holdout for recipe in recipes))
        stream = Stream(_sources_trained_on(recipes[0]), holdout=share, split="holdout", on_error=recipes[0].on_error)
    return dataclasses.replace(stream, batch_size=_BATCH_SIZE, features=None, skip=skip, match=None)


class Judge:
    """Positions that pass the default rules without the random ones.

    They come from the judge's files, or else from the games that are held out of the first recipe's.
    """

    def __init__(self, recipes: Sequence[Stream], options: ExperimentOptions) -> None:
        stream, self._threads = _judge_stream(recipes, options), options.threads
        self._holdout, sources = stream.holdout, sources_of(stream)[0]
        with stream.open(threads=options.threads, epochs=1) as batches:
            self._batches = list(itertools.islice(batches, _MOST_BATCHES))
        if not self._batches:
            cause = "no position passes the rules" if options.judge else "too few games to hold any out; give --judge"
            raise DataError(f"{', '.join(source.name for source in sources)}: {cause}")
        self.positions = sum(map(len, self._batches))
        self.identity = xxh3_64_hexdigest(b"".join(rows_of(batch.positions).tobytes() for batch in self._batches))
        self._files = {os.path.realpath(path) for source in sources for path in source.paths()}
        middlegames = (
            batch.positions[(batch.piece_count >= _FEWEST_PIECES) & (batch.piece_count <= _MOST_PIECES)]
            for batch in self._batches
        )
        self._sample = np.unique(np.concatenate([board_hashes(rows_of(one)) for one in middlegames]))[:_SAMPLED]
        self._overlaps: dict[tuple[Source, ...], float] = {}

    def kept_out_of(self, recipe: Stream) -> Stream:
        """A larger share holds out the same games and more."""
        if not self._holdout:
            return recipe
        return dataclasses.replace(recipe, holdout=max(recipe.holdout, self._holdout), split="train")

    def loss(self, network: Path, wdl: float, scale: float) -> float:
        return measure_loss(load_network(network), self._batches, wdl, scale)["loss"]

    def overlap(self, name: str, recipe: Stream) -> float:
        """The share of the judge's middlegame positions that a recipe trains on. It warns unless that is tiny."""
        files = dict.fromkeys(
            dataclasses.replace(source, path=path) for source in _sources_trained_on(recipe) for path in source.paths()
        )
        own = [file for file in files if os.path.realpath(file.path) in self._files]
        others = [file for file in files if os.path.realpath(file.path) not in self._files]
        searched = tuple(others if self._holdout else own + others)  # Its own files would end the search soonest.
        if searched not in self._overlaps:
            self._overlaps[searched] = self._search(name, searched, recipe.on_error)
        share = self._overlaps[searched]
        if share > _OVERLAP_BY_CHANCE:
            cause = f"the judge's games are also in this recipe's data ({share:.1%} of its middlegame positions)"
            warn([f"{name}: {cause}, so its loss will look better than it is"])
        return share

    def _hashes_trained_on(self, block: Block) -> Int64Array:
        """Only those that are low enough to be in the sample."""
        rows, is_trained_on = block.decoded.rows, block.kept
        if self._holdout:
            is_trained_on &= ~held_out(rows, self._holdout)
        hashes = board_hashes(rows)
        return hashes[is_trained_on & (hashes <= self._sample[-1])]

    def _search(self, name: str, files: Sequence[Source], on_error: str) -> float:
        if not files or not len(self._sample):
            return 0.0
        found = np.zeros(len(self._sample), np.bool_)
        with scan(open_inputs(files), on_error=on_error, threads=self._threads, limit=_MOST_SEARCHED) as blocks:
            for block in blocks:
                found |= np.isin(self._sample, self._hashes_trained_on(block))
                if found.all():
                    break
        if blocks.kept == _MOST_SEARCHED:
            warn([f"{name}: only its first {_MOST_SEARCHED:,} positions were searched for the judge's games"])
        return float(found.mean())
