"""Temporary files through which a process and its DataLoader workers, which have only copies of a dataset, talk.

They are SQLite databases, since Windows cannot replace a plain file while another process is reading it.
"""

import contextlib
import glob
import json
import multiprocessing
import os
import secrets
import sqlite3
import tempfile
import weakref
from collections.abc import Iterator
from typing import Any

_LOCK_SECONDS = 60


def _remove(stem: str) -> None:
    for path in glob.glob(f"{glob.escape(stem)}-{os.getpid()}.*"):
        with contextlib.suppress(FileNotFoundError):
            os.remove(path)


class WorkerFiles:
    """JSON values by name, in a temporary file that lasts as long as this object does in the workers' parent.

    A file's name has the id of that process, so ranks that were all started with one dataset stay apart.
    """

    def __init__(self, stem: str | None = None) -> None:
        self._stem = stem or os.path.join(tempfile.gettempdir(), f"datapipe-{secrets.token_hex(16)}")
        weakref.finalize(self, _remove, self._stem)

    def __reduce__(self) -> tuple[Any, ...]:
        """Only a process that is being started goes on sharing; any other copy is on its own."""
        starting = multiprocessing.context.get_spawning_popen() is not None
        return WorkerFiles, (self._stem if starting else None,)

    def _path(self, in_worker: bool) -> str:
        parent = multiprocessing.parent_process()
        return f"{self._stem}-{parent.pid if parent and in_worker else os.getpid()}.sqlite"

    @contextlib.contextmanager
    def _opened(self, in_worker: bool) -> Iterator[sqlite3.Connection]:
        """Each use has a connection of its own, because one must not be carried through a fork."""
        database = sqlite3.connect(self._path(in_worker), timeout=_LOCK_SECONDS, isolation_level=None)
        with contextlib.closing(database):
            database.execute("PRAGMA synchronous = OFF")  # A value may be written for each batch.
            database.execute("CREATE TABLE IF NOT EXISTS named (name TEXT PRIMARY KEY, json TEXT)")
            yield database

    def read(self, name: str, *, in_worker: bool) -> Any:
        """None if nothing has been written under the name."""
        if not os.path.exists(self._path(in_worker)):
            return None
        with self._opened(in_worker) as database:
            row = database.execute("SELECT json FROM named WHERE name = ?", (name,)).fetchone()
        return json.loads(row[0]) if row else None

    def write(self, name: str, value: Any, *, in_worker: bool) -> None:
        with self._opened(in_worker) as database:
            database.execute("REPLACE INTO named VALUES (?, ?)", (name, json.dumps(value)))
