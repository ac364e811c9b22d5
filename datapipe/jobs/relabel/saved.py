"""The scores that a run has finished, kept beside its output so that the next run need not find them again.

They are an SQLite database, which a kill at any moment leaves whole. Each task's scores are stored under the number of
its first position, with a checksum of its boards and scores, so those of changed inputs or a damaged page are not used.
"""

import contextlib
import json
import os
import sqlite3
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import xxhash

from datapipe.board.record import Rows, fields
from datapipe.errors import RunError
from datapipe.jit.compile import Int16Array

VERSION = 1
FILE_NAME = "scores.sqlite"

_SCHEMA = """
PRAGMA locking_mode = EXCLUSIVE;  -- Keeps a second run out, and lets the log work on a network's file system.
PRAGMA journal_mode = WAL;
PRAGMA synchronous = NORMAL;
CREATE TABLE IF NOT EXISTS run (version INTEGER, settings TEXT);
CREATE TABLE IF NOT EXISTS tasks (first INTEGER PRIMARY KEY, checksum BLOB, scores BLOB);
"""
_BOARD_FIELDS = ("low", "middle", "high", "black", "clock", "castling", "en_passant")


def _checksum(rows: Rows, scores: bytes) -> bytes:
    named, digest = fields(rows), xxhash.xxh3_64(scores)
    for column in (*(named[name] for name in _BOARD_FIELDS), named["flags"] & 1):  # That flag is the mover.
        digest.update(column.tobytes())
    return digest.digest()


class SavedScores:
    """Any thread may use it. With `discard`, scores that were found with other settings are no error, but are lost."""

    def __init__(self, folder: Path, settings: dict[str, Any], *, discard: bool) -> None:
        self.path, self._lock = folder / FILE_NAME, threading.Lock()
        with self._using(), contextlib.ExitStack() as cleanup:
            self._database = sqlite3.connect(self.path, timeout=0, isolation_level=None, check_same_thread=False)
            cleanup.callback(self._database.close)
            self._database.executescript(_SCHEMA)
            self._claim(json.dumps(settings, sort_keys=True), discard)
            cleanup.pop_all()

    def _claim(self, settings: str, discard: bool) -> None:
        found = self._database.execute("SELECT version, settings FROM run").fetchone()
        if found == (VERSION, settings):
            return
        if found and not discard:
            cause = f"found with other settings, {found[1]}" if found[0] == VERSION else f"of version {found[0]}"
            raise RunError(f"{self.path}: holds an unfinished run's scores, {cause}; --force discards them")
        self._database.executescript("DELETE FROM tasks; DELETE FROM run;")
        self._database.execute("INSERT INTO run VALUES (?, ?)", (VERSION, settings))

    @contextlib.contextmanager
    def _using(self) -> Iterator[None]:
        try:
            with self._lock:
                yield
        except sqlite3.Error as error:
            advice = {
                sqlite3.SQLITE_BUSY: "; another run is writing the same output",
                sqlite3.SQLITE_CORRUPT: "; delete it to start again",
                sqlite3.SQLITE_NOTADB: "; delete it to start again",
            }
            raise RunError(f"{self.path}: {error}{advice.get(getattr(error, 'sqlite_errorcode', 0), '')}") from None

    def get(self, first: int, rows: Rows) -> Int16Array | None:
        query = "SELECT CAST(checksum AS BLOB), CAST(scores AS BLOB) FROM tasks WHERE first = ?"
        with self._using():
            checksum, scores = self._database.execute(query, (first,)).fetchone() or (None, None)
        return np.frombuffer(scores, "<i2") if scores and checksum == _checksum(rows, scores) else None

    def put(self, first: int, rows: Rows, scores: Int16Array) -> None:
        data = scores.astype("<i2").tobytes()
        entry = first, _checksum(rows, data), data
        with self._using():
            self._database.execute("INSERT OR REPLACE INTO tasks VALUES (?, ?, ?)", entry)

    def is_empty(self) -> bool:
        with self._using():
            return self._database.execute("SELECT 1 FROM tasks LIMIT 1").fetchone() is None

    def close(self) -> None:
        with self._using():
            self._database.close()


def work_folder_of(out: str) -> Path:
    return Path(f"{os.path.realpath(out)}.relabel")


@contextlib.contextmanager
def work_folder(out: str, settings: dict[str, Any], *, discard: bool) -> Iterator[SavedScores]:
    """It stays only if the block fails after some scores were saved. Nothing in it is removed but our own files."""
    folder = work_folder_of(out)
    folder.mkdir(exist_ok=True)
    saved, keep = SavedScores(folder, settings, discard=discard), True
    with contextlib.closing(saved):
        for partial in folder.glob(".*.partial"):  # The output of a run that was killed.
            partial.unlink()
        try:
            yield saved
            keep = False
        finally:
            if not keep or saved.is_empty():
                saved.close()
                saved.path.unlink()
                with contextlib.suppress(OSError):
                    folder.rmdir()
