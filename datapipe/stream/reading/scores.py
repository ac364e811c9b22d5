"""Tables that scale the scores of packed positions as they are decoded."""

from collections.abc import Iterable

import numpy as np

from datapipe.files.source import Source
from datapipe.formats.scale import score_table

UNSCALED = 0
"""The number of no table."""


def _kind(source: Source) -> tuple[float, int, bool]:
    """The arguments of its `score_table`."""
    return source.score_scale, source.decisive, source.lossy


class ScoreTables:
    """The `score_table` of each source whose scale is not 1, laid end to end and numbered from 1."""

    def __init__(self, sources: Iterable[Source]) -> None:
        kinds = dict.fromkeys(_kind(source) for source in sources if source.score_scale != 1)
        self._numbers = {kind: number for number, kind in enumerate(kinds, 1)}
        self.scores = np.concatenate([np.empty(0, np.int16), *(score_table(*kind) for kind in kinds)])

    def number(self, source: Source) -> int:
        return self._numbers.get(_kind(source), UNSCALED)
