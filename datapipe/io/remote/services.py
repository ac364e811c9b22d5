"""Any other kind of URL, through the file system that fsspec has for it."""

import contextlib
import re
import threading
from collections.abc import Iterator
from concurrent.futures import CancelledError
from typing import Any, BinaryIO

import fsspec

from datapipe.errors import DataError, RunError
from datapipe.io.readers import changed
from datapipe.io.remote.patterns import first_folder, fits, may_hold_matches
from datapipe.io.remote.requests import Refused, RemoteFacts, Requests, Unavailable
from datapipe.io.remote.session import session_options
from datapipe.io.remote.waits import MustWait

_VERSION_FIELDS = ("ETag", "etag", "md5Hash", "blob_id", "LastModified", "last_modified", "mtime", "modify", "created")
"""File systems name differently what tells one version of a file from the next. The first that is there counts."""
_SHARED_CONNECTION = ("ftp", "sftp", "ssh", "smb", "tar", "zip")  # Their threads must take turns.


class ServiceRequests(Requests):
    _turns = threading.Lock()

    def __init__(self, url: str) -> None:
        super().__init__(url)
        self._takes_turns = url.partition(":")[0].lower() in _SHARED_CONNECTION
        self._system, self._path = self.retried(self._connect)

    def _connect(self) -> tuple[Any, str]:
        with self._request():
            return fsspec.core.url_to_fs(self.url, **self._options())

    def _options(self) -> dict[str, Any]:
        """An archive on a web server is fetched under the same rules for credentials as any other file there."""
        return dict.fromkeys(re.findall(r"::(https?)://", self.url), session_options())

    @contextlib.contextmanager
    def _request(self) -> Iterator[None]:
        try:
            with self._turns if self._takes_turns else contextlib.nullcontext():
                yield
        except (CancelledError, MustWait):
            raise
        except Exception as error:  # Each file system has exceptions of its own.
            raise self._failure(error) from None

    def _failure(self, error: Exception) -> Exception:
        if isinstance(error, ImportError):
            return RunError(f"{self.name}: {self.cause(error)}")
        if isinstance(error, FileNotFoundError):
            return Refused(f"{self.name}: no such file")
        if isinstance(error, PermissionError):
            return Refused(f"{self.name}: no permission: {self.cause(error)}")
        if isinstance(error, ValueError | NotImplementedError):
            return DataError(f"{self.name}: {self.cause(error)}")
        return Unavailable(self.cause(error))

    def describe(self) -> RemoteFacts:
        with self._request():
            self._system.invalidate_cache(self._path)
            facts = self._system.info(self._path)
        if facts["type"] == "directory":
            raise Refused(f"{self.name}: is a folder; end its URL with / to read the files in it")
        return RemoteFacts(facts["size"], next((str(facts[name]) for name in _VERSION_FIELDS if facts.get(name)), ""))

    def fetch(self, start: int, end: int, expected: RemoteFacts) -> bytes:
        try:
            with self._request():
                data: bytes = self._system.cat_file(self._path, start=start, end=end)
        finally:  # A change explains a failure, too.
            if self.describe() != expected:
                raise changed(self.name, "the server has another version of it")
        if not 0 < len(data) <= end - start:
            raise Unavailable("the server does not send the range that was asked for")
        return data

    def open(self, *, is_checked: bool) -> BinaryIO:
        with self._request():
            return self._system.open(self._path, "rb")

    def matches(self) -> list[str]:
        with self._request():
            self._system.invalidate_cache()
            paths = list(self._matches_in(first_folder(self._path)))
        if self.url.endswith(self._path):  # Keep what comes before the path, which may be a host and a password.
            return [self.url.removesuffix(self._path) + path for path in paths]
        _, joint, outer = self.url.partition("::")
        return [self._system.unstrip_protocol(path) + joint + outer for path in paths]

    def _matches_in(self, folder: str) -> Iterator[str]:
        """fsspec's own `glob` takes a folder whose listing fails for an empty one."""
        try:
            entries = self._system.ls(folder, detail=True)
        except (FileNotFoundError, NotADirectoryError):
            return
        for entry in entries:
            path = entry["name"].rstrip("/")
            if path == folder.rstrip("/"):  # Some services list a marker for the folder itself.
                continue
            if entry["type"] == "directory" and may_hold_matches(path, self._path):
                yield from self._matches_in(path)
            elif entry["type"] != "directory" and fits(path, self._path):
                yield path
