"""HTTP, through fsspec's session.

fsspec's own reads hide a reply's status and headers. Only those show that the reply is the range that was asked for,
that it comes from the same file as the others, and where a redirect has led.
"""

import asyncio
import contextlib
import functools
import io
import re
import threading
import urllib.parse
from collections.abc import Coroutine, Iterator
from concurrent.futures import Future
from typing import Any, BinaryIO, TypeVar

import aiohttp
import fsspec

from datapipe.errors import DataError
from datapipe.io.background import in_background, result_of
from datapipe.io.readers import SteppedFile, changed
from datapipe.io.remote.credentials import advice_for
from datapipe.io.remote.mirrors import Mirrors, Reply
from datapipe.io.remote.requests import Refused, RemoteFacts, Requests, Unavailable
from datapipe.io.remote.session import Unreachable, answer_of, session_options
from datapipe.io.urls import origin, split_query

_Result = TypeVar("_Result")

_CONTENT_RANGE = re.compile(r"bytes (?:(?P<start>\d+)-\d+|\*)/(?P<size>\d+)")
_PARTIAL, _BAD_RANGE = 206, 416
_FORBIDDEN, _GONE = (401, 403), (404, 410)
_EXPIRED = (400, *_FORBIDDEN, *_GONE)  # Services answer an expired signature in all these ways.
_BUFFER_BYTES = 1 << 20


def _content_range(head: aiohttp.ClientResponse) -> re.Match[str] | None:
    return _CONTENT_RANGE.fullmatch(head.headers.get("Content-Range", ""))


class HttpRequests(Requests):
    """The address is the URL that stands for the file. The location is where its redirects end."""

    def __init__(self, url: str) -> None:
        super().__init__(url)
        # A signed URL must go out as it was given, so only what cannot be sent is quoted.
        self._address = urllib.parse.quote(url, safe="%/:?#[]@!$&'()*+,;=")
        self._system = fsspec.filesystem("http", encoded=True, **session_options())
        self._location: Future[str] | None = None
        self._locating = threading.Lock()

    @contextlib.contextmanager
    def _translated_errors(self) -> Iterator[None]:
        try:
            yield
        except (ValueError, aiohttp.TooManyRedirects, aiohttp.NonHttpUrlClientError) as error:
            raise DataError(f"{self.name}: the request failed: {self.cause(error)}") from None
        except aiohttp.ClientResponseError as error:
            raise self._refusal(error.status, f"the server answers {error.status} {error.message}") from None
        except (aiohttp.ClientError, OSError) as error:
            raise Unavailable(self.cause(error)) from None

    def _refusal(self, status: int, answer: str) -> Refused:
        advice = f"; {advice_for(origin(self._address))}" if status in _FORBIDDEN else ""
        return Refused(f"{self.name}: {self.cause(Exception(answer))}{advice}")

    def _raise_if_refused(self, head: aiohttp.ClientResponse) -> None:
        if not head.ok:
            reason = head.headers.get("X-Error-Message", "")  # The Hub's.
            raise self._refusal(head.status, answer_of(head) + (f" ({ascii(reason)[1:-1]})" if reason else ""))

    def _run(self, work: Coroutine[Any, Any, _Result]) -> _Result:
        future = asyncio.run_coroutine_threadsafe(work, self._system.loop)
        try:
            with self._translated_errors():
                return result_of(future)
        finally:
            future.cancel()

    async def _request(self, method: str, url: str, **headers: str) -> aiohttp.ClientResponse:
        """Only a GET follows redirects."""
        options = self._system.kwargs | {
            "headers": {**headers, "Accept-Encoding": "identity"},
            "allow_redirects": method == "GET",
            "auto_decompress": False,
            "read_bufsize": _BUFFER_BYTES,
        }
        session = await self._system.set_session()
        return await session.request(method, self._system.encode_url(url), **options)

    def _get_range(self, url: str, start: int, end: int) -> Reply:
        """The data is empty unless the reply is this range."""

        async def get() -> Reply:
            async with await self._request("GET", url, Range=f"bytes={start}-{end - 1}") as head:
                given, parts = _content_range(head), []
                is_right = given["start"] == str(start) if given else start == 0 and head.content_length is not None
                left = end - start if head.ok and is_right else 0
                try:
                    while left and (part := await head.content.read(left)):
                        parts.append(part)
                        left -= len(part)
                except (aiohttp.ClientError, OSError):
                    if not parts:  # Otherwise the next request goes on from here.
                        raise
                return Reply(head, b"".join(parts))

        return self._run(get())

    def _locate(self) -> str:
        head = self._get_range(self._address, 0, 1).head
        if not head.history:
            return self._address
        if origin(str(head.url)) != origin(self._address):
            return str(head.url)
        server = urllib.parse.urlsplit(self._address).netloc  # With the password, which aiohttp has taken out.
        return urllib.parse.urlsplit(str(head.url))._replace(netloc=server).geturl()

    def _shared_location(self, stale: Future[str] | None = None) -> Future[str]:
        """However many threads find that a location has expired, the redirect is asked for once."""
        with self._locating:
            known = self._location
            if known is None or known is stale or (known.done() and known.exception()):
                known = self._location = in_background(self._locate)
            return known

    def _get_from_location(self, start: int, end: int) -> Reply:
        location = self._shared_location()
        if (url := result_of(location)) == self._address:
            return self._get_range(url, start, end)
        try:
            reply = self._get_range(url, start, end)
        except Unreachable:  # The redirect may lead to another mirror by now.
            self._shared_location(stale=location)
            raise
        if reply.head.status in _EXPIRED:
            reply = self._get_range(result_of(self._shared_location(stale=location)), start, end)
        if reply.head.status in _EXPIRED:  # A signature may hold for one request only.
            reply = self._get_range(self._address, start, end)
        return reply

    def describe(self) -> RemoteFacts:
        """It asks for one byte. A signed URL may refuse HEAD, and what a server says about ranges is not reliable."""
        reply = self._get_from_location(0, 1)
        head, given = reply.head, _content_range(reply.head)
        self._mirrors = Mirrors(reply, self._get_range)
        if head.status == _BAD_RANGE or (head.ok and head.content_length == 0 and head.status != _PARTIAL):
            return RemoteFacts(0, reply.version)
        self._raise_if_refused(head)
        return RemoteFacts(int(given["size"]) if given and head.status == _PARTIAL else None, reply.version)

    def fetch(self, start: int, end: int, expected: RemoteFacts) -> bytes:
        reply = self._get_from_location(start, end)
        head, given = reply.head, _content_range(reply.head)
        if head.status in _GONE:
            raise changed(self.name, "it was removed from the server")
        if head.status == _BAD_RANGE:
            raise changed(self.name, f"it shrank from {expected.size} bytes")
        self._raise_if_refused(head)
        if given and int(given["size"]) != expected.size:
            raise changed(self.name, f"it had {expected.size} bytes and has {given['size']}")
        if not reply.data or not (given or head.content_length == expected.size):
            raise Unavailable("the server does not send the range that was asked for")
        if not self._is_same_file(reply, start):
            raise changed(self.name, "the server has another version of it")
        return reply.data

    def _is_same_file(self, reply: Reply, start: int) -> bool:
        return self._mirrors.accepts(reply, start, self._address, self.samples)

    def open(self, *, is_checked: bool) -> BinaryIO:
        head = self._run(self._request("GET", self._address))
        with contextlib.ExitStack() as on_failure:
            close = functools.partial(self._system.loop.call_soon_threadsafe, head.close)
            on_failure.callback(close)
            self._raise_if_refused(head)
            shows_end = (
                head.content_length is not None or "chunked" in head.headers.get("Transfer-Encoding", "").lower()
            )
            if not (shows_end or is_checked):
                raise DataError(
                    f"{self.name}: the server's reply has neither a length nor chunks, so a broken transfer would "
                    "pass for the whole file; put a seal from `datapipe check --seal` beside it, or download it"
                )
            on_failure.pop_all()
        return io.BufferedReader(SteppedFile(lambda _: self._run(head.content.readany()), close=close))

    def matches(self) -> list[str]:
        """Those that the server's index pages link to."""
        pattern, query = split_query(self._address)
        with self._translated_errors():
            found = self._system.glob(pattern)
        return [url + query for url in found if not url.endswith("/") and not split_query(url)[1]]
