"""Telling a file that has changed from one that several servers hold, each under an ETag of its own."""

import contextlib
from collections.abc import Callable, Container
from typing import NamedTuple

import aiohttp

from datapipe.io.remote.waits import seconds_of_date
from datapipe.io.urls import origin

_TRIES = 24  # To meet a given one of the servers that take turns behind a URL.


class Reply(NamedTuple):
    head: aiohttp.ClientResponse  # Its connection has been given back.
    data: bytes

    @property
    def version(self) -> str:
        """Empty if the server tells nothing of the kind."""
        return self.head.headers.get("ETag", "").removeprefix("W/") or self.head.headers.get("Last-Modified", "")

    @property
    def written(self) -> float | None:
        """When the file was written. None if that was so lately that a change could still get the same time."""
        with contextlib.suppress(ValueError):
            written, now = (seconds_of_date(self.head.headers.get(name, "")) for name in ("Last-Modified", "Date"))
            return written if now > written + 1 else None
        return None


class Mirrors:
    """The versions that are known to stand for the file that was opened."""

    def __init__(self, first: Reply, get_range: Callable[[str, int, int], Reply]) -> None:
        self._get_range, self._written = get_range, first.written
        self._versions, self._servers = {first.version}, {origin(str(first.head.url))}

    def accepts(self, reply: Reply, start: int, address: str, samples: dict[int, bytes]) -> bool:
        """Whether a reply, which is of a file of the right size, comes from the same file.

        A new version does if it comes from a new server, or with the old time of writing, and has the file's samples.
        Otherwise a known version must still be on offer, and have the same bytes.
        """
        if not reply.version or "" in self._versions or reply.version in self._versions:
            return True
        url = str(reply.head.url)
        is_new_server = origin(url) not in self._servers
        if samples and (is_new_server or (self._written and reply.written == self._written)):
            source = url if origin(url) != origin(address) else address  # Only the address has its password.
            is_same = all(self._has(source, {reply.version}, *sample) for sample in samples.items())
        else:
            is_same = self._has(address, self._versions, start, reply.data)
        if is_same:
            self._versions.add(reply.version)
            self._servers.add(origin(url))
        return is_same

    def _has(self, url: str, versions: Container[str], start: int, data: bytes) -> bool:
        """Whether a URL gives one of these versions, with this data. A short reply counts as far as it goes."""
        for _ in range(_TRIES):
            reply = self._get_range(url, start, start + len(data))
            if reply.version in versions and reply.data:
                return data.startswith(reply.data)
        return False
