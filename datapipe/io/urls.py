"""Telling a URL from a path, and showing one without the tokens that it may hold."""

import re
import urllib.parse

from datapipe.errors import RunError

_SCHEME = r"[A-Za-z][A-Za-z0-9+.-]{1,31}"  # Two letters at least, since `C://data` is a path on Windows.
_URL = re.compile(rf"(?:{_SCHEME}::)*{_SCHEME}://")  # fsspec joins file systems with `::`.
_URL_IN_TEXT = re.compile(rf"{_SCHEME}://[^\s'\"<>]*")
# The second form is for a password with a slash in it, which should have been escaped but often is not.
_CREDENTIALS = re.compile(r"(?<=://)(?:[^/]*|[^/:\[]*:(?!\d*/|:)[^@]*)@")
# In these services `?` and `#` are part of a name. Only an ending such as `?key=value`, which no data file has, is not.
_PLAIN_NAMES = re.compile(rf"(?:{_SCHEME}::)*(?:s3a?|gs|gcs|hf)://", re.IGNORECASE)
_QUERY_AFTER_PLAIN_NAME = r"\?(?:versionId=|[\w-]+=[^/.]*$)"
_DEFAULT_PORTS = {"http": 80, "https": 443}


def is_url(path: str) -> bool:
    return bool(_URL.match(path))


def split_query(url: str) -> tuple[str, str]:
    """The part before any query or fragment, and the rest."""
    base = re.split(_QUERY_AFTER_PLAIN_NAME if _PLAIN_NAMES.match(url) else r"[?#]", url, maxsplit=1)[0]
    return base, url[len(base) :]


def origin(url: str) -> str:
    """The scheme, host and port, spelled in one way. A credential belongs to one of these."""
    parts = urllib.parse.urlsplit(url)
    host = parts.netloc.rpartition("@")[2].lower()
    return f"{parts.scheme}://{host.removesuffix(f':{_DEFAULT_PORTS.get(parts.scheme)}')}"


def shown(path: str) -> str:
    """A path as states, reports and messages may give it. A URL loses its user, its password and its query."""
    if not is_url(path):
        return path
    return split_query(_CREDENTIALS.sub("", path))[0]


def tokens_of(url: str) -> list[str]:
    """The parts of a URL that `shown` leaves out."""
    return [part for part in (*_CREDENTIALS.findall(url), split_query(_CREDENTIALS.sub("", url))[1]) if len(part) > 1]


def with_suffix(url: str, suffix: str) -> str:
    """With something added to the file's name, which comes before any query, and before the URL of its archive."""
    base, query = split_query(url)
    return re.sub(rf"(://.*?)(?=::{_SCHEME}:|$)", lambda name: name[0] + suffix, base, count=1) + query


def without_tokens(text: str) -> str:
    """A message from elsewhere, with each URL in it as `shown` gives it."""
    return _URL_IN_TEXT.sub(lambda url: shown(url[0]), text)


def refuse_url(path: str) -> None:
    if is_url(path):
        raise RunError(f"{shown(path)}: a URL can only be read; write to a file, and upload that")
