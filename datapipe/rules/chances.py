"""The chances of the random skip rules, in fixed point so that every processor gives the same verdicts.

Each rule has a draw of its own for a position: 32 random bits, which are called its luck.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from datapipe.board.measures import PAWN_VALUE
from datapipe.board.record import DRAW, LOSS, WIN
from datapipe.jit.bits import greatest, least, shr, sign_extend16
from datapipe.jit.compile import Float64Array, Int16Array, Int32Array, Int64Array, Word, inline
from datapipe.jit.memory import gather
from datapipe.jit.vectors import where

_LOGIT_BITS, _CHANCE_BITS = 12, 30
_SCORE_BITS, _LOGIT_FRACTION = 4, 10
_FACTOR_BITS = 16
_SCORE_UNITS = PAWN_VALUE / 100
_HIGHEST_CENTIPAWNS = 2000
_HIGHEST_SCORE = round(_HIGHEST_CENTIPAWNS * _SCORE_UNITS) << _SCORE_BITS
_LAST_MODEL_PLY = 240
_MOST_MATERIAL = 9 * 64
_FINE_SCORE_BITS = 12  # A user's own model may be in small units.
_LARGEST_TERM = 1 << 18  # A model's a and b are cut to this, which is far past any score.


def _model_terms(ply: Int64Array) -> tuple[Float64Array, Float64Array]:
    """The a and b of nnue-pytorch's model of results, in hundredths of a pawn."""
    m = np.minimum(ply, _LAST_MODEL_PLY) / 64
    a = ((-3.68389304 * m + 30.07065921) * m - 60.52878723) * m + 149.53378557
    b = 1.5 * (((-2.0181857 * m + 15.85685038) * m - 29.83452023) * m + 47.59078827)
    return a, b


def result_chances(centipawns: Float64Array, ply: Int64Array, result: Float64Array) -> Float64Array:
    """By that model, in floats. A result is -1, 0 or 1."""
    (a, b), x = _model_terms(ply), centipawns.clip(-_HIGHEST_CENTIPAWNS, _HIGHEST_CENTIPAWNS)
    win, loss = 1 / (1 + np.exp((a - x) / b)), 1 / (1 + np.exp((a + x) / b))
    return np.select([result > 0, result < 0], [win, loss], 1 - win - loss)


def pawn_factors(pawns: Sequence[float]) -> Int64Array:
    """For `rescaled_score`, from what a pawn is worth in each source. It is empty if none needs rescaling."""
    needed = pawns if any(pawn != PAWN_VALUE for pawn in pawns) else []
    return np.array([round(PAWN_VALUE / pawn * 2**_FACTOR_BITS) for pawn in needed], np.int64)


def result_table() -> Int32Array:
    """For each ply: the result model's a and b, in 16 bits each. Later plies have the last entry."""
    terms = _model_terms(np.arange(_LAST_MODEL_PLY + 1))
    a, b = (np.rint(value * _SCORE_UNITS * 2**_SCORE_BITS).astype(np.int32) for value in terms)
    return a | b << 16


def opening_table(opening: Sequence[tuple[float, float]] | None) -> Int32Array:
    """For each ply, the `coin_limit` of the curve's chance to keep. Later plies have the last entry."""
    plies, keeps = np.array(opening or [(0, 1)]).T
    return coin_limits(np.interp(np.arange(int(plies[-1]) + 2), plies, keeps, right=1)).astype(np.int32)


def material_table(
    a_terms: Sequence[float], b_terms: Sequence[float], b_scale: float, limits: tuple[int, int], unit: int
) -> Int64Array:
    """For each total of material: a and b of viriformat's model of results, in 32 bits each."""
    m = np.arange(_MOST_MATERIAL + 1).clip(*limits) / unit
    a, b = np.polyval(a_terms, m), np.polyval(b_terms, m) * b_scale
    if not (b > 0).all():
        raise ValueError(f"wdl_model_params_b times wdl_heuristic_scale must give a b above 0, not {b.min():g}")
    a, b = (np.rint(x.clip(-_LARGEST_TERM, _LARGEST_TERM) * 2**_FINE_SCORE_BITS).astype(np.int64) for x in (a, b))
    return a & 0xFFFFFFFF | b << 32


def logit_table() -> Int16Array:
    """Evenly likely values of the logistic distribution, padded so that eight bytes can be loaded at each."""
    quantile = (np.arange(1 << _LOGIT_BITS) + 0.5) / (1 << _LOGIT_BITS)
    return np.pad(np.rint(np.log(quantile / (1 - quantile)) * 2**_LOGIT_FRACTION).astype(np.int16), (0, 3))


def coin_limits(chances: ArrayLike) -> Int64Array:
    """`coin` is below each of these with that chance."""
    return np.rint(np.multiply(chances, 2**_CHANCE_BITS)).astype(np.int64)


def coin_limit(chance: float) -> int:
    return int(coin_limits(chance))


@inline
def coin(luck: Word) -> Word:
    return shr(luck, 32 - _CHANCE_BITS)


@inline
def at_ply(table: Int32Array, ply: Word) -> Word:
    return gather(table, least(ply, len(table) - 1))


@inline
def _drawn_logit(logits: Int16Array, luck: Word) -> Word:
    return sign_extend16(gather(logits, shr(luck, 32 - _LOGIT_BITS)))


@inline
def usual_score(score: Word) -> Word:
    """A score as `drawn_result` takes it, from a source with the usual pawn."""
    return score << _SCORE_BITS


@inline
def rescaled_score(score: int, pawn_factor: int) -> int:
    """The same from any source."""
    return (score * pawn_factor) >> (_FACTOR_BITS - _SCORE_BITS)


@inline
def drawn_result(model_score: Word, of_ply: Word, logits: Int16Array, luck: Word) -> Word:
    """A result with the model's chances. Comparing a logistic number with the bounds spares the exponentials."""
    centre = least(greatest(model_score, -_HIGHEST_SCORE), _HIGHEST_SCORE)
    drawn, margin = (_drawn_logit(logits, luck) * shr(of_ply, 16)) >> _LOGIT_FRACTION, of_ply & 0xFFFF
    return where(drawn < centre - margin, WIN, where(drawn < centre + margin, DRAW, LOSS))


@inline
def fails_material_model(score: Word, result: Word, of_material: Word, logits: Int16Array, luck: Word) -> Word:
    """True with the chance of another result. A user's model may give a win and a loss more than 1 together."""
    drawn = (_drawn_logit(logits, luck) * (of_material >> 32)) >> _LOGIT_FRACTION
    centre, margin = score << _FINE_SCORE_BITS, of_material << 32 >> 32
    wins, loses = drawn < centre - margin, drawn >= centre + margin
    return (result == WIN) & ~wins | (result == LOSS) & ~loses | (result == DRAW) & (wins | loses)
