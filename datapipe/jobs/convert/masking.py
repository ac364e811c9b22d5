"""Taking their scores from the positions that a filter would drop, so that their games stay whole.

Until the last step such a row has the flag `ABSENT`.
"""

import tempfile
from collections import deque
from collections.abc import Iterable, Iterator

import numpy as np
from numpy.typing import NDArray

from datapipe.board.record import ABSENT, NO_SCORE, Rows, fields
from datapipe.files.scan import Block
from datapipe.jobs.convert.piles import Pile, Workspace
from datapipe.stream.file_filter import Filter

MASKED_FORMATS = ("binpack", "viri", "plain", "bin")
"""Those that hold games with their moves, and whose other readers pass over a score of 32002."""


def unflagged(rows: Rows) -> NDArray[np.intp]:
    """The places of the rows that are to keep their scores."""
    return np.flatnonzero(fields(rows)["flags"] & ABSENT == 0)


def flag_by_where(block: Block) -> None:
    """For a scan's `work`: flag the rows that `where` would drop, and keep them."""
    if "where" in block.masks:
        fields(block.decoded.rows)["flags"][~block.masks.pop("where")] |= ABSENT


def flag_by_filter(blocks: Iterable[Rows], filter: Filter, workspace: Workspace) -> Iterator[Rows]:
    """The filter sees just what it would without masking, so it keeps the same rows.

    A match reads many blocks, and then answers for each. Meanwhile the whole blocks wait, if need be on the disk.
    """
    sizes: deque[int] = deque()
    with tempfile.SpooledTemporaryFile(workspace.memory, dir=workspace.folder) as file:
        waiting = Pile(file)

        def offered() -> Iterator[Rows]:
            for rows in blocks:
                waiting.add(rows)
                sizes.append(len(rows))
                yield rows[unflagged(rows)]

        start = 0  # Of the first waiting block, in the file.
        for kept in filter.apply(offered()):
            file.seek(start)
            rows = waiting.take(sizes.popleft())
            start = file.tell() if sizes else file.seek(0)
            dropped = np.delete(unflagged(rows), fields(kept)["place"])
            fields(rows)["flags"][dropped] |= ABSENT
            yield rows


def erase_flagged(rows: Rows) -> int:
    """Give "no score" to the flagged rows, and return their count."""
    named = fields(rows)
    flagged = named["flags"] & ABSENT != 0
    named["score"][flagged] = NO_SCORE
    named["flags"] &= 0xFF ^ ABSENT
    return int(np.count_nonzero(flagged))
