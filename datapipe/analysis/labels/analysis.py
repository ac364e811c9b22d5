"""Find the positions, games and files whose labels are least believable."""

from typing import Any

import numpy as np

from datapipe.analysis.labels import verdicts
from datapipe.analysis.labels.model import AuditModel
from datapipe.analysis.labels.shard import SURPRISE_STEP, AuditShard, disbelief
from datapipe.analysis.model import Analysis
from datapipe.analysis.options import AuditOptions
from datapipe.analysis.survey import Survey, survey
from datapipe.analysis.trees.boosting import Booster
from datapipe.analysis.trees.features import SQUARES
from datapipe.analysis.trees.histograms import TreeSettings
from datapipe.files.source import Sources
from datapipe.jit.compile import Float64Array, Int64Array

_FEWEST_IN_A_FOLD = 200
_FAULT_WEIGHT = 0.5  # In the order of files, a named fault counts as so much more disbelief.


def _check(data: Survey) -> None:
    folds = data.total("prepare", len(data.files))
    lows, highs = zip(*data.map("score_range"), strict=True)
    if data.size >= 2 * _FEWEST_IN_A_FOLD and min(lows) == max(highs):
        raise data.refuse(f"the score is a constant column: it is {min(lows):.0f} wherever it can be judged")
    if folds.min() < _FEWEST_IN_A_FOLD:
        need = (
            f"{_FEWEST_IN_A_FOLD} scores, not counting mates and placeholders, in each of two sets of different games"
        )
        raise data.refuse(f"too few rows: the audit needs {need}; the sets have {folds[0]} and {folds[1]}")


def _cross_fit(data: Survey, factors: Float64Array, finder: str) -> tuple[Int64Array, Float64Array]:
    """Have each fold judged by trees that never saw it. Give the average of the two sets of trees."""
    data.map("correct", factors)
    booster, forests = Booster(data.engine, data.shards, TreeSettings(), finder), []
    for fold in (0, 1):
        data.map("train_without", fold)
        forests.append(booster.fit(booster.bins(SQUARES)))
        data.map("judge", fold, *forests[-1])
    splits, leaves = map(np.concatenate, zip(*forests, strict=True))
    return splits, leaves / 2


def _worst(data: Survey, what: str, measure: str, top: int) -> list[dict[str, Any]]:
    found = [entry for entries in data.map(f"worst_{what}", top) for entry in entries]
    found.sort(key=lambda entry: (-entry[measure], entry["file"], entry["position"]))
    return [data.located(entry) for entry in found[:top]]


def audit(paths: Sources, **keywords: Any) -> Analysis[AuditModel]:
    """Predict scores from positions with boosted trees, and report the `top` positions and games that fit worst.

    The keywords are the fields of `AuditOptions`. Either value of `find_splits` gives the same trees.
    """
    options = AuditOptions(**keywords)
    top, finder = options.top, options.find_splits
    with survey(paths, AuditShard, options) as data:
        _check(data)
        count, games = len(data.files), data.total("games")
        signs = verdicts.find_signs(data.total("witnesses"), games)
        per_pawn, _ = verdicts.medians(data.map("against_material"), count)
        offsets = verdicts.unit_offsets(per_pawn, data.total("against_results", signs.prod(axis=2)))

        scales, rescaled = np.ones(count), np.zeros(count, bool)
        for _ in range(2):  # If a file is on another scale, fit again with it brought to the common one.
            forest = _cross_fit(data, signs[:, :, 0] / np.where(rescaled, scales, 1)[:, None], finder)
            scales, rescaled = verdicts.find_scales(*verdicts.medians(data.map("against_trees"), count), offsets)
            if not rescaled.any():
                break

        # Twice what nine in ten stay under, so that a few percent of bad labels cannot raise the limit much.
        limit = 2 * SURPRISE_STEP * (1 + int(np.searchsorted(np.cumsum(data.total("surprises")), 0.9 * data.size)))
        sizes, dropped, misfit, size, error, spread = data.total("by_file", limit).T
        worst = {
            "games": _worst(data, "games", "disbelief", top),
            "positions": _worst(data, "positions", "surprise", top),
        }

    # Scores that are too small miss by little, so what a change of scale alone would come to is added.
    doubts = np.minimum(disbelief(misfit, size) + np.nan_to_num((1 - scales) ** 2 / (1 + scales**2)), 2)
    files: list[dict[str, Any]] = [
        {
            "path": file.name,
            "faults": verdicts.side_faults(signs[n]) + ["scores on another scale"] * int(rescaled[n]),
            "disbelief": float(doubts[n]) if sizes[n] else None,
            "scale": None if np.isnan(scales[n]) else float(scales[n]),
            "read": data.positions[n],
            "judged": int(sizes[n]),
            "games": int(games[n]),
            "dropped": int(dropped[n]),
        }
        for n, file in enumerate(data.files)
    ]
    files.sort(key=lambda entry: -(entry["disbelief"] or 0) - _FAULT_WEIGHT * bool(entry["faults"]))
    report = data.report | {"explained": float(1 - error.sum() / spread.sum()), "limit": limit, "files": files} | worst
    return Analysis(AuditModel(*forest, np.array(limit)), report)
