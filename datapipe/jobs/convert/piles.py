"""Rows dealt out to temporary files. These have no names, so not even a killed process leaves them behind."""

import contextlib
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO

import numpy as np
from numpy.typing import NDArray

from datapipe.board.record import ROW_BYTES, Rows, empty_rows
from datapipe.errors import RunError

PILES = 64
BLOCK_ROWS = 1 << 16


@dataclass(frozen=True)
class Workspace:
    """What one step may use."""

    memory: int  # Bytes.
    folder: str


class Pile:
    """Written to its end, rewound, and then read."""

    def __init__(self, file: IO[bytes]) -> None:
        self.file = file

    def add(self, rows: Rows) -> None:
        self.file.write(rows.data)

    def take(self, count: int) -> Rows:
        rows = empty_rows(count)
        return rows[: self.file.readinto(rows) // ROW_BYTES]  # type: ignore[attr-defined]

    def drain(self) -> Iterator[Rows]:
        """All of it. Its space on the disk is then free, to be written again."""
        self.file.seek(0)
        while len(rows := self.take(BLOCK_ROWS)):
            yield rows
        self.file.seek(0)
        self.file.truncate()


@contextlib.contextmanager
def open_piles(workspace: Workspace, count: int = PILES) -> Iterator[list[Pile]]:
    try:
        with contextlib.ExitStack() as stack:
            yield [Pile(stack.enter_context(tempfile.TemporaryFile(dir=workspace.folder))) for _ in range(count)]
    except OSError as error:
        cause = f"{error.strerror}, for temporary files; --temp-dir names another folder"
        raise RunError(f"{workspace.folder}: {cause}") from None


def deal(rows: Rows, choices: NDArray[np.uint8], piles: list[Pile]) -> None:
    """Add each row to the pile chosen for it, keeping their order."""
    ends = np.bincount(choices, minlength=len(piles)).cumsum()
    for pile, part in zip(piles, np.split(rows.take(choices.argsort(kind="stable"), 0), ends[:-1]), strict=True):
        if len(part):
            pile.add(part)


def in_blocks(rows: Rows) -> Iterator[Rows]:
    return (rows[start : start + BLOCK_ROWS] for start in range(0, len(rows), BLOCK_ROWS))
