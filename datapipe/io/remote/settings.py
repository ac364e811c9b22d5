"""What a user sets through the environment. These belong to a machine, and change no batch, so no recipe holds them."""

import json
import math
import os
import re

from datapipe.errors import RunError
from datapipe.io.urls import origin


def _number(name: str, default: float) -> float:
    text = os.environ.get(name) or str(default)
    try:
        if 0 < float(text) < math.inf:
            return float(text)
    except ValueError:
        pass
    raise RunError(f"{name} must be a number above 0, not {text!r}")


def retry_seconds() -> float:
    return _number("DATAPIPE_RETRY_SECONDS", 30)


def cache_folder() -> str | None:
    folder = os.environ.get("DATAPIPE_REMOTE_CACHE")
    return os.path.abspath(os.path.expanduser(folder)) if folder else None


def cache_bytes() -> int:
    return int(_number("DATAPIPE_REMOTE_CACHE_GB", 10) * 1e9)


def headers_by_server() -> dict[str, dict[str, str]]:
    """By origin. The message does not repeat the setting, which holds credentials."""
    try:
        given = json.loads(os.environ.get("DATAPIPE_HTTP_HEADERS") or "{}")
        if all(re.match("https?://", url) for url in given):
            texts = [text for headers in given.values() for header in headers.items() for text in header]
            if "".join(texts).isprintable():
                return {origin(url): headers for url, headers in given.items()}
    except (ValueError, TypeError, AttributeError):
        pass
    raise RunError(f"DATAPIPE_HTTP_HEADERS must be JSON such as {headers_example('https://example.org')}")


def headers_example(server: str) -> str:
    return json.dumps({server: {"Authorization": "Bearer ..."}})
