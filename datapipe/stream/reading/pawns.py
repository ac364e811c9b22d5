"""The units of the scores in a stream's sources: each one's pawn, and whether they agree."""

import contextlib
import math
from collections import defaultdict

from datapipe.board.measures import PAWN_VALUE
from datapipe.errors import DataError
from datapipe.files.file import DataFile
from datapipe.files.pawn import PawnFit, fit_pawn, pawn_of
from datapipe.files.source import Source
from datapipe.rules.skip import Skip
from datapipe.stream.reading.sources import OpenSources, StageSources

_MOST_RATIO = 1.5
_SURE_ERRORS = 3  # A difference within so many standard errors may be chance.
_MOST_COMPARED = 16  # These two keep a stream's start quick.
_COMPARED_POSITIONS = 200_000


def _files_by_source(stage: StageSources) -> dict[int, list[DataFile]]:
    files = defaultdict(list)
    for one in stage.inputs:
        files[one.source].append(one.file)
    return dict(sorted(files.items()))


def stage_pawns(stage: StageSources, skip: Skip, source_count: int) -> list[float]:
    """Each source's pawn, by its number. Nothing is fitted unless the rule that needs it is on."""
    files = _files_by_source(stage) if skip.result_mismatch else {}
    return [pawn_of(files[number]) if number in files else PAWN_VALUE for number in range(source_count)]


def _is_larger(one: PawnFit, other: PawnFit) -> bool:
    """The scores must be larger too. A file of won games alone has a small pawn, though its scale is the same."""
    least = max(math.log(_MOST_RATIO), _SURE_ERRORS * math.hypot(one.error, other.error))
    return math.log(one.pawn / other.pawn) > least and one.typical_score > other.typical_score


def scale_warnings(sources: OpenSources) -> list[str]:
    """One, if the sources' scores differ in scale by more than half. Of many sources, some are compared."""
    groups = list({number: files for one in sources.stages for number, files in _files_by_source(one).items()}.values())
    fits: list[tuple[Source, PawnFit]] = []
    for files in groups[:: math.ceil(len(groups) / _MOST_COMPARED)] if len(groups) > 1 else []:
        with contextlib.suppress(DataError, OSError):  # The stream reports these when it reads the file.
            if fit := fit_pawn(files, _COMPARED_POSITIONS):
                fits.append((files[0].source, fit))
    if not any(_is_larger(one, other) for _, one in fits for _, other in fits):
        return []
    (first, usual), *others = [(source, fit.pawn) for source, fit in fits]
    apart = [(source, pawn) for source, pawn in others if abs(math.log(pawn / usual)) > math.log(_MOST_RATIO) / 2]
    worths = ", ".join(f"{pawn} in {source.name}" for source, pawn in apart)
    scales = ", ".join(f"{source.name} score_scale={source.score_scale * usual / pawn:.3g}" for source, pawn in apart)
    return [
        f"the sources' scores differ in scale: going by the results, a pawn is worth {usual} in {first.name} but "
        f"{worths}. To level them, give these options to dp.Source or in a recipe: {scales}"
    ]
