"""How soon games end, decisively or drawn, and whether that differs between sources."""

import dataclasses
import math
from typing import Any, NamedTuple

import numpy as np

from datapipe.analysis.cox.model import CAUSES, COVARIATES, SurvivalModel
from datapipe.analysis.cox.newton import fit_cox
from datapipe.analysis.cox.shard import CENSORED, SurvivalShard
from datapipe.analysis.model import Analysis
from datapipe.analysis.options import SurvivalOptions
from datapipe.analysis.survey import Survey, survey
from datapipe.files.source import Sources
from datapipe.jit.compile import Float64Array, Int64Array

MAX_SOURCES = 16
_PHASES = (13, 23, 65)  # Up to 12 pieces, up to 22, and the rest.
_FEWEST_ENDINGS = 20
_GRID, _BINS = 48, 8
_SURE = 2.576  # Standard errors, for a two-sided level of 1%.


class _Cause(NamedTuple):
    coefficients: Float64Array  # Of the covariates.
    span: tuple[float, float]  # Of log risks.
    hazards: Float64Array  # By source, phase and time, at the top of the span.
    ratios: list[dict[str, Any]]


def _sources(data: Survey, has_games: np.ndarray) -> tuple[list[str], Int64Array]:
    """The sources' names, and each file's source or -1. A pattern is one source, unless it is the only one."""
    by_pattern = [file.source.name for file in data.files]
    names = by_pattern if len(set(by_pattern)) > 1 else [file.name for file in data.files]
    kept = list(dict.fromkeys(name for name, keep in zip(names, has_games, strict=True) if keep))
    if len(kept) > MAX_SOURCES:
        return [f"all {len(kept)} sources, too many to compare"], np.where(has_games, 0, -1)
    return kept, np.array([kept.index(name) if keep else -1 for name, keep in zip(names, has_games, strict=True)])


def _ratio(name: str, coefficient: float, error: float) -> dict[str, Any]:
    low, ratio, high = (math.exp(min(coefficient + reach * error, 700)) for reach in (-1.96, 0, 1.96))
    sure = abs(coefficient) > _SURE * error
    numbers = {"coefficient": coefficient, "standard_error": error, "hazard_ratio": ratio, "interval": [low, high]}
    return {"name": name, **numbers, "ends": ("sooner" if coefficient > 0 else "later") if sure else None}


def _fit_cause(data: Survey, cause: int, names: list[str], games: Int64Array, by_source: bool, times: int) -> _Cause:
    """`games` is by source, phase and ending. A source in which no game ends this way has a hazard of 0."""
    sources, phases, _ = games.shape
    hazards, size = np.zeros((sources, phases, times)), len(COVARIATES)
    if games[..., cause].sum() < _FEWEST_ENDINGS:
        return _Cause(np.zeros(size), (-1.0, 0.0), hazards, [])
    taking_part = np.flatnonzero(games[..., cause].sum(axis=1))
    compared = taking_part[: 0 if by_source else None][1:]
    strata = np.indices((sources, phases))[0 if by_source else 1]
    data.map("pose", cause, taking_part, compared, strata, times)
    columns = [*COVARIATES, *(names[source] for source in compared)]
    fit = fit_cox(data, CAUSES[cause], columns)
    effects = np.zeros(sources)
    effects[compared] = fit.coefficients[size:]
    span = fit.span[0] - effects.max() - 0.5, fit.span[1] - effects.min() + 0.5
    factors = np.exp(effects + span[1] - fit.span[1])
    hazards[taking_part] = (fit.hazards[strata] * factors[:, None, None])[taking_part]
    ratios = list(map(_ratio, columns, fit.coefficients.tolist(), fit.errors.tolist()))
    steps = [*({"per": step} for step in COVARIATES.values()), *[{"against": names[taking_part[0]]}] * len(compared)]
    return _Cause(fit.coefficients[:size], span, hazards, [a | b for a, b in zip(ratios, steps, strict=True)])


def _table(causes: list[_Cause], games: Int64Array) -> Float64Array:
    """Expected plies, up to each phase's last ending. A position in a stream has no source, so sources are mixed."""
    lasting = []
    for cause in causes:
        risks = np.exp(np.linspace(*cause.span, _GRID) - cause.span[1])
        lasting.append(np.exp(-risks[:, None] * np.cumsum(cause.hazards, axis=2)[:, :, None, :-1]))
    weights = games.sum(axis=2) + 1e-9  # A phase may have no game at all.
    to_come = np.cumsum(np.sum([cause.hazards for cause in causes], axis=(0, 1))[:, ::-1], axis=1)[:, ::-1]
    counted = (to_come[:, 1:] > 0) | (to_come[:, :1] == 0)
    return 1 + np.einsum("sp,pt,spit,spjt->pij", weights / weights.sum(axis=0), counted, *lasting)


def _curves(causes: list[_Cause], census: Float64Array) -> list[dict[str, Any]]:
    """For each source, what has become of games after 1, 2, ... plies, from the same average position of each phase."""
    by_phase = census.sum(axis=(0, 2))
    usual, shares = by_phase[:, 1:] / np.maximum(by_phase[:, :1], 1), by_phase[:, :1] / by_phase[:, 0].sum()
    risks = [np.exp(np.minimum(usual @ cause.coefficients - cause.span[1], 0))[:, None] for cause in causes]
    hazards = np.array([cause.hazards * risk for cause, risk in zip(causes, risks, strict=True)])
    total = hazards.sum(axis=0)
    playing = np.exp(-np.cumsum(total, axis=2))
    ended = np.cumsum(-np.diff(playing, prepend=1) * hazards / np.maximum(total, 1e-300), axis=3)
    curves = (np.array([playing, *ended]) * shares).sum(axis=2).swapaxes(0, 1)
    return [
        {"median_plies": int(np.argmax(own[0] <= 0.5)) + 1 if own[0, -1] <= 0.5 else None}
        | {"curves": dict(zip(("playing", *CAUSES), own.round(5).tolist(), strict=True))}
        for own in curves
    ]


def _with_edges(data: Survey, model: SurvivalModel) -> SurvivalModel:
    """Bins of equal width, with 2% of the games beyond each end."""
    below = np.cumsum(data.total("expectations", model))
    low, high = np.searchsorted(below, np.array([0.02, 0.98]) * below[-1])
    return dataclasses.replace(model, edges=np.linspace(low, high + 1, _BINS + 1)[1:-1])


def survival(paths: Sources, **keywords: Any) -> Analysis[SurvivalModel]:
    """Fit a Cox model for decisive endings and one for draws, given score, material, ply and source.

    The keywords are the fields of `SurvivalOptions`.
    """
    options = SurvivalOptions(**keywords)
    strata, phases = options.strata, np.array(_PHASES if options.strata == "phase" else _PHASES[-1:], float)
    with survey(paths, SurvivalShard, options) as data:
        found, in_games = data.total("games", len(data.files)).T
        has_games = 2 * in_games > data.positions
        if not has_games.any():
            cause = "they are shuffled, or their format keeps no plies or moves"
            raise data.refuse(f"survival cannot apply: the positions are not in games; {cause}")
        names, sources = _sources(data, has_games)
        times = max(data.map("arrange", sources, phases))
        census = data.total("census")
        games = census[..., 0].astype(np.int64)
        endings = dict(zip((*CAUSES, "censored"), games.sum(axis=1).T.tolist(), strict=True))
        if games.sum(axis=(0, 1))[:CENSORED].max() < _FEWEST_ENDINGS:
            seen = ", ".join(f"{sum(counts)} {ending}" for ending, counts in endings.items())
            need = f"{_FEWEST_ENDINGS} games with scores, plies and results that are seen to end in the same way"
            raise data.refuse(f"too few rows: survival needs {need}; there are {seen}")
        causes = [_fit_cause(data, cause, names, games, strata == "source", times) for cause in range(len(CAUSES))]
        coefficients, spans, *_ = map(list, zip(*causes, strict=True))
        usual_ply = 10 * census[..., -1].sum() / games.sum()
        model = SurvivalModel(np.array(coefficients), np.array(spans), _table(causes, games), phases, usual_ply, phases)
        model = _with_edges(data, model)

    report = data.report | {
        "used": int(games.sum()),
        "games": int(found[has_games].sum()),
        "without_games": [file.name for file, kept in zip(data.files, has_games, strict=True) if not kept],
        "strata": strata,
        "causes": {name: cause.ratios for name, cause in zip(CAUSES, causes, strict=True)},
        "edges": model.edges.tolist(),
        "sources": [
            {"path": name} | {ending: counts[n] for ending, counts in endings.items()} | curves
            for n, (name, curves) in enumerate(zip(names, _curves(causes, census), strict=True))
        ],
    }
    return Analysis(model, report)
