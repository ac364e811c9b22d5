"""What looks wrong in a summary of data, and what to do about it. The limits leave room for what honest games hold."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from datapipe.jobs.stats.counting import CLEAR_SCORE

Summary = dict[str, Any]

# Depth-5 self-play has 0.2% such zeros, 15% contrary scores and 1% duplicates.
_ZEROS, _CONTRARY, _DUPLICATES = 0.01, 0.3, 0.02
_FEWEST_ZEROS = 5  # One game can have a few real ones.
_FEWEST_CLEAR = 10
_SIDES_APART = 0.25


class Concern(NamedTuple):
    share: float
    message: str
    advice: str


def _placeholder_zeros(summary: Summary) -> Concern | None:
    count = summary["placeholder_zeros"]
    if count < max(_FEWEST_ZEROS, _ZEROS * summary["positions"]):
        return None
    share = count / summary["positions"]
    return Concern(
        share,
        f"{count:,} positions ({share:.1%}) have a score of 0 that looks like a placeholder: "
        "it follows a score beyond 100 in a decided game.",
        "Keep the false_zero rule on, as --skip default does, or a network will learn them.",
    )


def _contradicting_scores(summary: Summary) -> Concern | None:
    clear = summary["clear_scores"]
    sides = clear["white"], clear["black"]
    count, contrary = (sum(side[name] for side in sides) for name in ("positions", "contrary"))
    if count < _FEWEST_CLEAR:
        return None
    share, fewest = contrary / count, min(side["positions"] for side in sides)
    white, black = (side["contrary"] / side["positions"] if fewest else share for side in sides)
    # Games, not positions, are independent. But a game that swings misleads both movers, so a gap shows even in one.
    too_many = share > _CONTRARY + 1 / math.sqrt(clear["games"])
    if not too_many and abs(white - black) <= _SIDES_APART + 2 / math.sqrt(fewest or 1):
        return None
    message = f"{share:.1%} of the scores of {CLEAR_SCORE} or more, either way, in decided games favour the loser"
    if share > 1 - _CONTRARY:
        advice = "Scores or results seem to be the opponent's. If it is the scores, read with --score-scale -1."
    elif abs(white - black) > _SIDES_APART:
        message += f": {white:.1%} with White to move and {black:.1%} with Black"
        advice = (
            "Scores or results seem to be for one colour where they should be for the mover, or the other way round. "
            "Mend the program that wrote them; for lines like 'FEN [1.0] 150', try the other --book-score."
        )
    else:
        advice = "The results may belong to other games, or the play is very weak. `datapipe audit` lists the worst."
    return Concern(share, f"{message}.", advice)


def _duplicates(summary: Summary) -> Concern | None:
    count = summary["duplicates"]
    if count <= _DUPLICATES * summary["positions"]:
        return None
    share, about = count / summary["positions"], "An estimated " * summary["duplicates_estimated"]
    return Concern(
        share,
        f"{about}{count:,} of the positions ({share:.1%}) repeat an earlier one.",
        "Games that share openings repeat some. Check that no data was added twice; "
        "`datapipe convert --dedup` keeps the first of each.",
    )


_CHECKS: dict[str, Callable[[Summary], Concern | None]] = {
    "placeholder_zeros": _placeholder_zeros,
    "contradicting_scores": _contradicting_scores,
    "duplicates": _duplicates,
}


def flags(total: Summary, files: list[Summary]) -> list[dict[str, Any]]:
    """Each file is judged alone too, so that good ones cannot hide it. `path` is None for the files together."""
    found = []
    for kind, check in _CHECKS.items():
        findings = [(file["path"], finding) for file in files if (finding := check(file))]
        adds_news = kind == "duplicates" or not findings  # Duplicates can lie between files.
        if len(files) > 1 and adds_news and (finding := check(total)):
            findings.insert(0, (None, finding))
        found += [{"kind": kind, "path": path, **finding._asdict()} for path, finding in findings]
    return found
