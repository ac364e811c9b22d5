"""The file of `--states`: a stream's state at some of its rows. docs/pipe.md gives the format.

It is an SQLite database, so a pipe that is killed leaves it whole, and several pipes may share it.
"""

import contextlib
import json
import os
import sqlite3
from collections.abc import Iterator
from typing import Any

from datapipe.errors import DataError

VERSION = 1

_APPLICATION = int.from_bytes(b"dpps")
_SHARED = ("files", "seals")  # These parts of a state can be long and never change, so only row 0 holds them.
_WAIT_SECONDS = 60


class StatesFile:
    """The file is made when the first state is noted, which must be that of row 0."""

    def __init__(self, path: str) -> None:
        self.path = path

    @contextlib.contextmanager
    def _opened(self) -> Iterator[sqlite3.Connection]:
        """For one transaction. A file of another kind is refused, and left as it is."""
        try:
            with contextlib.closing(sqlite3.connect(os.path.abspath(self.path), _WAIT_SECONDS)) as database, database:
                database.execute("BEGIN IMMEDIATE")
                self._check_or_make(database)
                yield database
        except sqlite3.Error as error:
            raise DataError(f"{self.path}: cannot be used as the pipe's states: {error}") from None

    def _check_or_make(self, database: sqlite3.Connection) -> None:
        if not os.path.getsize(self.path):
            database.execute(f"PRAGMA application_id = {_APPLICATION}")
            database.execute(f"PRAGMA user_version = {VERSION}")
            database.execute("CREATE TABLE states (row INTEGER PRIMARY KEY, state TEXT NOT NULL)")
        elif database.execute("PRAGMA application_id").fetchone() != (_APPLICATION,):
            raise DataError(f"{self.path}: is not a file of the pipe's states")
        elif database.execute("PRAGMA user_version").fetchone()[0] > VERSION:
            raise DataError(f"{self.path}: is from a later version of datapipe; upgrade to use it")

    def latest(self, row: int) -> tuple[int, dict[str, Any] | None]:
        """The last noted row that is not after this one, and its state; or 0 and None if nothing is noted."""
        if not os.path.exists(self.path):
            return 0, None
        with self._opened() as database:
            query = "SELECT row, state FROM states WHERE row <= ? ORDER BY row DESC LIMIT 1"
            first, last = (database.execute(query, [limit]).fetchone() for limit in (0, row))
        if first is None:
            return 0, None
        try:
            shared = {name: part for name, part in json.loads(first[1]).items() if name in _SHARED}
            return last[0], shared | json.loads(last[1])
        except (AttributeError, TypeError, ValueError) as error:
            raise DataError(f"{self.path}: the state of row {last[0]:,} is damaged: {error}") from None

    def note(self, row: int, state: dict[str, Any]) -> None:
        own = {name: part for name, part in state.items() if not row or name not in _SHARED}
        with self._opened() as database:
            database.execute("INSERT OR IGNORE INTO states VALUES (?, ?)", [row, json.dumps(own)])
