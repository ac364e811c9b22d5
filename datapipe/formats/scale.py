"""Scaling scores as they are read."""

import functools

import numpy as np

from datapipe.board.record import STARTS_CHAIN, fields
from datapipe.formats.base import Decoded
from datapipe.formats.options import ReadOptions
from datapipe.io.segment import Fault, Segment
from datapipe.jit.compile import Int16Array

LOWEST_MATE = 31000  # A mate in n plies is 32000 - n.
TABLE_SIZE = 1 << 16
TOO_LARGE = -32768
"""Stands for a score that scaling would make as large as a mate. No scaled score has this value."""


@functools.lru_cache(maxsize=32)
def score_table(scale: float, clamps: bool) -> Int16Array:
    """The scaled value of every score, with the score's 16 bits as its index. Callers share it, and only read it."""
    score = np.arange(TABLE_SIZE, dtype=np.uint16).view(np.int16).astype(np.float64)
    mates = np.where(score > 32000, score, score * np.sign(scale)).clip(-32000, 32767)  # "No score" has no sign.
    scaled = np.rint(score * scale)
    beyond = (LOWEST_MATE - 1) * np.sign(scaled) if clamps else TOO_LARGE
    return np.select([abs(score) >= LOWEST_MATE, abs(scaled) >= LOWEST_MATE], [mates, beyond], scaled).astype(np.int16)


def scale_scores(decoded: Decoded, segment: Segment, options: ReadOptions, places_a_byte: int) -> None:
    named, scale = fields(decoded.rows), options.score_scale
    scaled = score_table(scale, False).take(named["score"].view(np.uint16))
    too_large = scaled == TOO_LARGE
    scores = named["score"][too_large]
    named["score"] = scaled
    if len(scores) and options.lossy:
        named["score"][too_large] = score_table(scale, True)[scores.view(np.uint16)]
        decoded.changes["score clamped"] += len(scores)
    elif len(scores):
        for score, place in zip(scores.tolist(), named["place"][too_large].tolist(), strict=True):
            at = segment.offset + place // places_a_byte
            cause = f"score {score} times {scale:g} is as large as a mate; --lossy clamps it"
            decoded.faults.append(Fault(at, at + 1, cause))
        named["flags"][1:][too_large[:-1]] |= STARTS_CHAIN
        decoded.rows = decoded.rows[~too_large]
