"""The scores that a run has finished, kept beside its output so that the next run need not find them again.

They are an SQLite database, which a kill at any moment leaves whole. Each task's scores are stored under the number of
its first position, with a checksum of its boards and scores, so those of changed inputs or a damaged page are not used.
Version 1 had no `NOT_ASKED`, and no `identity` in an engine's settings.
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

VERSION = 2
FILE_NAME = "scores.sqlite"
NOT_ASKED = 32001
"""Stands for the score of a row that no scorer was given, such as a masked one. A failure is `NO_SCORE`."""

_SCHEMA = """
PRAGMA locking_mode = EXCLUSIVE;  -- Keeps a second run out, and lets the log work on a network's file system.
PRAGMA journal_mode = WAL;
PRAGMA synchronous = NORMAL;
CREATE TABLE IF NOT EXISTS run (version INTEGER, settings TEXT);
CREATE TABLE IF NOT EXISTS tasks (first INTEGER PRIMARY KEY, checksum BLOB, scores BLOB);
"""
_BOARD_FIELDS = ("low", "middle", "high", "black", "clock", "castling", "en_passant")
_LABEL_FIELDS = ("score", "move", "ply")
_MOVER_FLAG, _LABEL_FLAGS = 0b1, 0b1110


def _checksum(rows: Rows, scores: bytes, with_labels: bool) -> bytes:
    named, digest = fields(rows), xxhash.xxh3_64(scores)
    columns = [*(named[name] for name in _BOARD_FIELDS), named["flags"] & _MOVER_FLAG]
    if with_labels:
        columns += [*(named[name] for name in _LABEL_FIELDS), named["flags"] & _LABEL_FLAGS]
    for column in columns:
        digest.update(column.tobytes())
    return digest.digest()


def _are_same(then: dict[str, Any], now: dict[str, Any]) -> bool:
    if "identity" in then:
        return bool(then["identity"] == now.get("identity"))
    return then == _without_identity(now)


def _without_identity(settings: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in settings.items() if name != "identity"}


class SavedScores:
    """Any thread may use it. Call `claim` before the first `put`.

    With `discard`, the scores of another scorer are no error, but are lost. `with_labels` is for a scorer that sees
    the rows' labels as well as their boards.
    """

    def __init__(self, folder: Path, settings: dict[str, Any], *, with_labels: bool, discard: bool) -> None:
        self.path, self._lock = folder / FILE_NAME, threading.RLock()
        self._settings, self._with_labels, self._discard = settings, with_labels, discard
        with self._using(), contextlib.ExitStack() as cleanup:
            self._database = sqlite3.connect(self.path, timeout=0, isolation_level=None, check_same_thread=False)
            cleanup.callback(self._database.close)
            self._database.executescript(_SCHEMA)
            if not self.is_empty():
                self._check_settings()
            cleanup.pop_all()

    def _check_settings(self) -> None:
        version, text = self._database.execute("SELECT version, settings FROM run").fetchone() or (None, "")
        if version not in range(1, VERSION + 1):
            self.refuse(f"of version {version}")
        elif not _are_same(then := json.loads(text), self._settings):
            if _without_identity(then) == _without_identity(self._settings):
                self.refuse("found by another engine of the same name, or with other content in an option's file")
            else:
                self.refuse(f"found with other settings, {json.dumps(_without_identity(then))}")

    def refuse(self, cause: str) -> None:
        """The scores are not this run's to use."""
        if not self._discard:
            raise RunError(f"{self.path}: holds an unfinished run's scores, {cause}; --force discards them")
        self.clear()

    def clear(self) -> None:
        with self._using():
            self._database.execute("DELETE FROM tasks")

    def claim(self) -> None:
        """Record that the scores, from an earlier run or still to come, are those of this run's scorer."""
        entry = VERSION, json.dumps(self._settings, sort_keys=True)
        with self._using():
            self._database.execute("INSERT OR REPLACE INTO run (rowid, version, settings) VALUES (1, ?, ?)", entry)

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

    def firsts(self, start: int, stop: int) -> list[int]:
        """The number of the first position of each saved task that begins in this range."""
        query = "SELECT first FROM tasks WHERE first >= ? AND first < ? ORDER BY first"
        with self._using():
            return [first for (first,) in self._database.execute(query, (start, stop))]

    def get(self, first: int, rows: Rows) -> Int16Array:
        """A score for each row. All are `NOT_ASKED` unless they were saved for these very rows."""
        query = "SELECT CAST(checksum AS BLOB), CAST(scores AS BLOB) FROM tasks WHERE first = ?"
        with self._using():
            checksum, scores = self._database.execute(query, (first,)).fetchone() or (None, None)
        if scores and checksum == _checksum(rows, scores, self._with_labels):
            return np.frombuffer(scores, "<i2").astype(np.int16)
        return np.full(len(rows), NOT_ASKED, np.int16)

    def put(self, first: int, rows: Rows, scores: Int16Array) -> None:
        data = scores.astype("<i2").tobytes()
        entry = first, _checksum(rows, data, self._with_labels), data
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
def work_folder(out: str, settings: dict[str, Any], *, with_labels: bool, discard: bool) -> Iterator[SavedScores]:
    """It stays only if the block fails after some scores were saved. Nothing in it is removed but our own files."""
    folder = work_folder_of(out)
    folder.mkdir(exist_ok=True)
    saved, keep = SavedScores(folder, settings, with_labels=with_labels, discard=discard), True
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
