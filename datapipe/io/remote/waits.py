"""The waits that servers ask for. Each holds for all the threads of a process."""

import contextlib
import email.utils
import math
import re
import time
import warnings
from collections.abc import Mapping
from datetime import UTC

from datapipe.errors import DataWarning

LONGEST_WAIT = 600  # Seconds, for all the waits of one request together.
_SHOWN_AGAIN = 60  # Seconds. A wait that begins sooner after the last one is taken for its continuation.
_USED_UP = re.compile(r"\b(?:r|remaining)\s*=\s*0\s*[;,]\s*(?:t|reset)\s*=\s*(\d+)")  # Both drafts of `RateLimit`.

_ends: dict[str, float] = {}  # By server, on the monotonic clock.


class MustWait(Exception):
    """The server takes no request before `end`, on the monotonic clock."""

    def __init__(self, end: float) -> None:
        self.end = end


def seconds_of_date(date: str) -> float:
    """Since 1970. Raises ValueError unless it is a date as HTTP writes them."""
    parsed = email.utils.parsedate_to_datetime(date)
    return parsed.replace(tzinfo=parsed.tzinfo or UTC).timestamp()


def _asked_seconds(headers: Mapping[str, str]) -> float:
    asked = [float(seconds) for seconds in _USED_UP.findall(headers.get("ratelimit", ""))]
    after = headers.get("retry-after", "").strip()
    if re.fullmatch(r"\d+(\.\d*)?", after):
        return max([float(after), *asked])
    with contextlib.suppress(ValueError):  # The server's own clock is used, since ours may differ.
        now = seconds_of_date(headers["date"]) if "date" in headers else time.time()
        asked.append(seconds_of_date(after) - now)
    return max(asked, default=0)


def raise_if_waiting(server: str) -> None:
    if (end := _ends.get(server, -math.inf)) > time.monotonic():
        raise MustWait(end)


def raise_if_asked_to_wait(server: str, headers: Mapping[str, str]) -> None:
    """For the headers of a reply that failed. They must answer to names in lower case."""
    seconds, now = _asked_seconds(headers), time.monotonic()
    if seconds <= 0:
        return
    end = now + seconds
    if seconds <= LONGEST_WAIT:  # A longer one ends the run, and must not outlive it.
        last = _ends.setdefault(server, end)  # One step, so that of several threads only one is the first.
        is_first = last is end
        _ends[server] = max(last, end)
        if is_first or now > last + _SHOWN_AGAIN:
            message = f"{server} has too many requests and asks for a wait of {seconds:.0f} s; reading then goes on"
            warnings.warn(message, DataWarning, stacklevel=1)
    raise MustWait(end)
