"""Fitting what a pawn is worth in a source's scores: the value at which they best foretell the results.

The model is that of the rule `result_mismatch`, and the method is maximum likelihood on a sample of quiet positions.
The sample depends on the files alone, so every rank and every run finds the same value.
"""

import bisect
import functools
import itertools
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from datapipe.board.positions import Positions
from datapipe.errors import DataError
from datapipe.files.file import DataFile, SegmentLoader
from datapipe.files.scan import scan
from datapipe.files.source import Source
from datapipe.jit.compile import Float64Array
from datapipe.rules.chances import result_chances
from datapipe.sampling.draws import spread_order

_MOST_SEGMENTS = 16
_SAMPLE_ROWS = 1 << 16
_FEWEST_ROWS = 200
_USUAL_PLY = 40  # For positions without one. On real data it gives a fit within 5% of that with the true plies.
_STEP = math.log(2) / 128
_CANDIDATES = 10 * np.exp(_STEP * np.arange(10 * 128))  # From 10 to 10,000.
_LEAST_CHANCE = 1e-9  # So that a few absurd labels do not decide.
_STRETCHES = 32  # The error is judged from long stretches of the sample, since a game's positions share a result.


class PawnFit(NamedTuple):
    pawn: int
    error: float  # The standard error of its logarithm.
    typical_score: float  # The median size of the scores that are not 0.


def _reopened(file: DataFile) -> DataFile:
    """With the same segments for whoever asks, however that caller reads the file itself."""
    again = file.reopened()
    again.format = again.format.with_short_segments(whole_games=False)
    return again


def _spread_segments(files: Sequence[DataFile]) -> Iterator[tuple[DataFile, int]]:
    """The numbers of some segments, of which the first few already lie far apart, but in a sequential file."""
    ends, reopened = list(itertools.accumulate(file.size for file in files)), functools.cache(_reopened)
    taken: defaultdict[DataFile, set[int]] = defaultdict(set)
    for turn in spread_order(_MOST_SEGMENTS, 0).tolist():
        offset = (2 * turn + 1) * ends[-1] // (2 * _MOST_SEGMENTS)
        number = bisect.bisect(ends, offset)
        file = reopened(files[number])
        index = (offset - ends[number] + file.size) * file.segment_count // file.size
        index = len(taken[file]) if file.sequential else index
        if index not in taken[file]:
            taken[file].add(index)
            yield file, index


def _loaders(segments: list[tuple[DataFile, int]]) -> Iterator[tuple[DataFile, SegmentLoader]]:
    in_order = {file: file.loaders() for file, _ in segments if file.sequential}
    for file, index in segments:
        if load := next(in_order[file], None) if file.sequential else functools.partial(file.load, index):
            yield file, load


def _sample(files: Sequence[DataFile], enough: float) -> Positions:
    """Quiet positions with an evaluation and a result, in the order of their games."""
    parts, segments = [], list(_spread_segments(files))
    sampled = [file for file, _ in segments]
    with scan(sampled, on_error="skip", warns=False, threads=1, segments=_loaders(segments)) as found:
        for block in found:
            some = _thinned(Positions(block.decoded.rows))
            is_labelled = (np.abs(some.score) < block.file.source.decisive) & ~np.isnan(some.result)
            parts.append(some[is_labelled & (some.is_capture != 1) & ~some.in_check])
            if found.read >= enough:
                break
    return _thinned(Positions.concatenate(parts))


def _thinned(positions: Positions) -> Positions:
    return positions[:: len(positions) // _SAMPLE_ROWS | 1]  # An odd step keeps both movers.


def fit_pawn(files: Sequence[DataFile], enough: float = math.inf) -> PawnFit | None:
    """For one source's files. Reading stops after `enough` positions.

    None if they are pipes, have too few positions with both labels, or have scores that do not foretell the results.
    """
    files = [file for file in files if not file.is_pipe and file.size]
    if not files or len(sample := _sample(files, enough)) < _FEWEST_ROWS:
        return None
    score, result = sample.score.astype(np.float64), sample.result.astype(np.float64)
    ply = np.where(sample.ply < 0, _USUAL_PLY, sample.ply)

    def likelihoods(pawn: float) -> Float64Array:
        """The logarithm of each position's."""
        return np.log(np.maximum(result_chances(100 * score / pawn, ply, result), _LEAST_CHANCE))

    def is_past_the_peak(index: int) -> bool:
        return bool(likelihoods(_CANDIDATES[index + 1]).sum() < likelihoods(_CANDIDATES[index]).sum())

    best = bisect.bisect(range(len(_CANDIDATES) - 1), False, key=is_past_the_peak)
    if not 0 < best < len(_CANDIDATES) - 1:
        return None
    step = 16 * _STEP
    below, at, above = (likelihoods(_CANDIDATES[best] * math.exp(shift)) for shift in (-step, 0, step))
    slopes = [stretch.sum() / (2 * step) for stretch in np.array_split(above - below, _STRETCHES)]
    curvature = (2 * at - below - above).sum() / step**2
    if curvature <= 0:
        return None
    return PawnFit(round(_CANDIDATES[best]), math.hypot(*slopes) / curvature, float(np.median(abs(score[score != 0]))))


def pawn_of(files: Sequence[DataFile]) -> float:
    """The `pawn` of the source that has these files, which is fitted if it is `"fit"`."""
    pawn = files[0].source.pawn
    if not isinstance(pawn, str):
        return pawn
    if fit := fit_pawn(files):
        return fit.pawn
    cause = f"it takes at least {_FEWEST_ROWS} quiet positions whose scores foretell their results"
    cause = "a pipe can be read only once" if files[0].is_pipe else cause
    raise DataError(f"{files[0].source.name}: its pawn cannot be fitted, since {cause}; give pawn a number")


def pawns_by_source(files: Sequence[DataFile]) -> dict[Source, float]:
    return {source: pawn_of(list(own)) for source, own in itertools.groupby(files, lambda file: file.source)}
