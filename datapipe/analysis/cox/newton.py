"""The reduce side of a Cox model: Efron's partial likelihood from the shards' sums, and Newton's steps up it."""

from typing import NamedTuple

import numpy as np

from datapipe.analysis.cox.shard import HIGH_UNIT, LOW_UNIT
from datapipe.analysis.survey import Survey
from datapipe.errors import RunError
from datapipe.jit.compile import Float64Array

_MOST_STEPS = 40
_WIDEST_SPAN = 40  # Of log risks. The fixed-point sums could not resolve more.


class Fit(NamedTuple):
    coefficients: Float64Array
    errors: Float64Array
    hazards: Float64Array  # By stratum and time, at a log risk of `span[1]`.
    span: tuple[float, float]  # Of the games' log risks.


class _Point(NamedTuple):
    likelihood: float
    gradient: Float64Array
    information: Float64Array
    hazards: Float64Array


def _moments(data: Survey, coefficients: Float64Array) -> tuple[Float64Array, tuple[float, float]]:
    """Weighted sums of the products of (1, covariates), with the highest weight 1; and the span of log risks."""
    lows, highs = zip(*data.map("risk_span", coefficients), strict=True)
    words = data.total("risk_sums", max(highs))
    upper = words[..., 0] * HIGH_UNIT + words[..., 1] * LOW_UNIT
    return upper + np.triu(upper, 1).swapaxes(-1, -2), (float(min(lows)), float(max(highs)))


def _efron(moments: Float64Array, ended: Float64Array, coefficients: Float64Array, offset: float) -> _Point:
    """`ended` has the unweighted sums of (1, covariates) over the games that end, by stratum and time."""
    when = np.nonzero(ended[..., 0])
    at_risk = np.cumsum(moments.sum(axis=2)[:, ::-1], axis=1)[:, ::-1][when]
    tied, counts = moments[:, :, 1][when], ended[when][:, 0].astype(np.int64)
    # The n-th of d tied games to end sees a risk set without the share n / d of each of them.
    time = np.repeat(np.arange(len(counts)), counts)
    share = (np.arange(len(time)) - (np.cumsum(counts) - counts)[time]) / counts[time]
    weight = at_risk[time, 0, 0] - share * tied[time, 0, 0]

    def summed(subscripts: str, terms: Float64Array, *factors: Float64Array) -> Float64Array:
        return np.einsum(subscripts, np.bincount(time, terms), *factors)

    mean = summed("t,tij->ij", 1 / weight, at_risk) - summed("t,tij->ij", share / weight, tied)
    whole, part, outer = at_risk[:, 0, 1:], tied[:, 0, 1:], "t,ti,tj->ij"
    cross = summed(outer, share / weight**2, whole, part)
    squares = (
        summed(outer, weight**-2, whole, whole) - cross - cross.T + summed(outer, (share / weight) ** 2, part, part)
    )
    observed, hazards = ended[when].sum(axis=0)[1:], np.zeros(ended.shape[:2])
    hazards[when] = np.bincount(time, 1 / weight)
    likelihood = (observed * coefficients).sum() - (np.log(weight) + offset).sum()
    return _Point(likelihood, observed - mean[0, 1:], mean[1:, 1:] - squares, hazards)


def _check_columns(data: Survey, information: Float64Array, names: list[str], endings: float) -> None:
    variances = np.diag(information) / endings
    for name, variance in zip(names, variances, strict=True):
        if variance < 1e-9:
            raise data.refuse(f"{name} is a constant column (within strata, if any), so its effect cannot be fitted")
    sizes, directions = np.linalg.eigh(information / endings / np.sqrt(np.outer(variances, variances)))
    if sizes[0] < 1e-9:
        tied = " and ".join(name for name, part in zip(names, directions[:, 0], strict=True) if abs(part) > 0.01)
        raise data.refuse(f"{tied} follow from each other, so their effects cannot be told apart")


def fit_cox(data: Survey, cause: str, names: list[str]) -> Fit:
    """Fit the model that the shards have been posed, whose columns have these names."""
    coefficients = np.zeros(len(names))
    moments, span = _moments(data, coefficients)
    ended = moments[:, :, 1, 0]
    point = _efron(moments, ended, coefficients, 0.0)
    _check_columns(data, point.information, names, ended[..., 0].sum())
    first_errors, damping = np.diag(point.information) ** -0.5, 1.0
    for _ in range(_MOST_STEPS):
        inverse = np.linalg.pinv(point.information, hermitian=True)
        step = inverse @ point.gradient
        if (np.diag(point.information) * first_errors**2).min() < 1e-8:  # The likelihood has flattened out.
            break
        if np.abs(step).max() < 1e-11:
            return Fit(coefficients, np.sqrt(np.diag(inverse)), point.hazards, span)
        tried = coefficients + damping * step
        moments, tried_span = _moments(data, tried)
        reached = _efron(moments, ended, tried, tried_span[1]) if np.ptp(tried_span) < _WIDEST_SPAN else None
        if reached and reached.likelihood >= point.likelihood - 1e-10 * abs(point.likelihood):
            coefficients, point, span, damping = tried, reached, tried_span, 1.0
        else:
            damping /= 2
    runaway = names[int(np.argmax(np.abs(coefficients) / first_errors))]
    raise RunError(f"the fit of {cause} endings did not converge: {runaway} may settle by itself which games end first")
