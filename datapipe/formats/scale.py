"""Scaling scores as they are read."""

import functools

import numpy as np

from datapipe.board.record import STARTS_CHAIN, fields
from datapipe.formats.base import Decoded
from datapipe.formats.options import ReadOptions
from datapipe.io.segment import Fault, Segment
from datapipe.jit.compile import Float64Array, Int16Array

LOWEST_MATE = 31000  # A mate in n plies is 32000 - n.
TABLE_SIZE = 1 << 16
TOO_LARGE = -32768
"""Stands for a score that scaling would make as large as a mate. No scaled score has this value."""


def _scaled(score: Float64Array, scale: float, decisive: int, clamps: bool) -> Int16Array:
    kept = np.where(score > 32000, score, score * np.sign(scale)).clip(-32000, 32767)  # "No score" has no sign.
    scaled = np.rint(score * scale)
    beyond = (LOWEST_MATE - 1) * np.sign(scaled) if clamps else TOO_LARGE
    return np.select([abs(score) >= decisive, abs(scaled) >= LOWEST_MATE], [kept, beyond], scaled).astype(np.int16)


@functools.lru_cache(maxsize=32)
def score_table(scale: float, decisive: int, clamps: bool) -> Int16Array:
    """The scaled value of every score, with the score's 16 bits as its index. Callers share it, and only read it."""
    return _scaled(np.arange(TABLE_SIZE, dtype=np.uint16).view(np.int16).astype(np.float64), scale, decisive, clamps)


def _scaled_scores(decoded: Decoded, options: ReadOptions, clamps: bool) -> Int16Array:
    """A score that text gave more finely than in centipawns is scaled as it was written, so it is rounded only once."""
    scores, unrounded = fields(decoded.rows)["score"], decoded.unrounded_scores
    scale, decisive = options.score_scale, options.decisive
    if unrounded is None:
        return score_table(scale, decisive, clamps).take(scores.view(np.uint16))
    return _scaled(np.where((scores > -decisive) & (scores < decisive), unrounded, scores), scale, decisive, clamps)


def scale_scores(decoded: Decoded, segment: Segment, options: ReadOptions, places_a_byte: int) -> None:
    named, scale = fields(decoded.rows), options.score_scale
    scaled = _scaled_scores(decoded, options, False)
    too_large = scaled == TOO_LARGE
    scores = named["score"][too_large]
    named["score"] = _scaled_scores(decoded, options, True) if len(scores) and options.lossy else scaled
    if len(scores) and options.lossy:
        decoded.changes["score clamped"] += len(scores)
    elif len(scores):
        for score, place in zip(scores.tolist(), named["place"][too_large].tolist(), strict=True):
            at = segment.offset + place // places_a_byte
            cause = f"score {score} times {scale:g} is as large as a mate; --lossy clamps it"
            decoded.faults.append(Fault(at, at + 1, cause))
        named["flags"][1:][too_large[:-1]] |= STARTS_CHAIN
        decoded.rows = decoded.rows[~too_large]
