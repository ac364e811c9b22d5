"""The requests that can be made for one URL, and trying them again when they fail."""

import functools
import random
import time
from collections.abc import Callable
from typing import BinaryIO, NamedTuple, Self, TypeVar

from datapipe.errors import DataError
from datapipe.io.background import POLL_SECONDS, in_background, result_of
from datapipe.io.readers import sampled_ranges
from datapipe.io.remote.settings import retry_seconds
from datapipe.io.remote.waits import LONGEST_WAIT, MustWait
from datapipe.io.seal_names import seal_path
from datapipe.io.urls import shown, tokens_of, without_tokens
from datapipe.runtime.pool import give_up_if_stopped

_Result = TypeVar("_Result")

_FIRST_PAUSE, _LONGEST_PAUSE = 0.05, 5.0  # Seconds.
_jitter = random.Random()  # So that many readers do not all come back at once. A user's seeded generator is left alone.


class Unavailable(Exception):
    """A failure that may pass."""


class Refused(DataError):
    """The server has no such file, or does not give it to us."""


class RemoteFacts(NamedTuple):
    size: int | None  # None if the file can only be read from its start.
    version: str  # It differs once the file has changed. It is empty if the server tells nothing of the kind.


def may_pass(status: int) -> bool:
    """Whether a request that got this HTTP status is worth repeating."""
    return status >= 500 or status in (408, 425, 429)


def _sleep_until(end: float) -> None:
    while (left := end - time.monotonic()) > 0:
        time.sleep(min(left, POLL_SECONDS))
        give_up_if_stopped()


class Requests:
    """The first four methods make a single attempt, and may raise Unavailable or MustWait. Any thread may call them."""

    def __init__(self, url: str) -> None:
        self.url, self.name, self.retry_seconds = url, shown(url), retry_seconds()
        self.samples: dict[int, bytes] = {}  # By offset, once `load_samples` has fetched them.

    def describe(self) -> RemoteFacts:
        raise NotImplementedError

    def fetch(self, start: int, end: int, expected: RemoteFacts) -> bytes:
        """The range, or a start of it that is not empty. Raises DataError if the file is not as expected."""
        raise NotImplementedError

    def open(self, *, is_checked: bool) -> BinaryIO:
        """The whole file, from its start. Reading it may raise Unavailable too.

        Unless the caller has a checksum for it, a reply is refused if it could be cut without a sign.
        """
        raise NotImplementedError

    def matches(self) -> list[str]:
        """The URLs of the files that this one matches as a pattern."""
        raise NotImplementedError

    def for_seal(self) -> Self:
        return type(self)(seal_path(self.url))

    def download(self, start: int, end: int, expected: RemoteFacts) -> bytes:
        """All of a range, in as many attempts as it takes."""
        parts = []
        while start < end:
            parts.append(self.retried(functools.partial(self.fetch, start, end, expected)))
            start += len(parts[-1])
        return b"".join(parts)

    def load_samples(self, expected: RemoteFacts) -> None:
        started = {
            offset: in_background(functools.partial(self.download, offset, offset + size, expected))
            for offset, size in sampled_ranges(expected.size or 0)
        }
        self.samples = {offset: result_of(sample) for offset, sample in started.items()}

    def cause(self, error: Exception) -> str:
        """A library's error, in words that are safe to show."""
        text = str(error) or type(error).__name__
        for token in tokens_of(self.url):
            text = text.replace(token, "")
        return without_tokens(text)

    def retried(self, request: Callable[[], _Result]) -> _Result:
        """Repeat a request, with ever longer pauses, until it succeeds or has failed for too long."""
        pause, first_failure, waited = _FIRST_PAUSE, None, 0.0
        while True:
            try:
                return request()
            except MustWait as wait:
                seconds = max(wait.end - time.monotonic(), 0)
                if (waited := waited + seconds) > LONGEST_WAIT:
                    cause = f"the server asks for a wait of {waited:.0f} s, and the limit is {LONGEST_WAIT} s"
                    raise DataError(f"{self.name}: {cause}; go on later") from None
                _sleep_until(wait.end)
                pause, first_failure = _FIRST_PAUSE, None  # The server has answered, so it was not down.
                continue
            except Unavailable as failure:
                cause = self.cause(failure)
            now = time.monotonic()
            first_failure = first_failure or now
            deadline = first_failure + self.retry_seconds
            if now >= deadline:
                raise DataError(
                    f"{self.name}: gave up on the server after {self.retry_seconds:g} s of retries: {cause}"
                )
            _sleep_until(min(now + pause * _jitter.uniform(0.5, 1), deadline))
            pause = min(2 * pause, _LONGEST_PAUSE)
