"""Paths as a recipe file holds them: relative to its folder."""

import glob
import os
import urllib.parse
from pathlib import PurePath

from datapipe.io.paths import PathLike
from datapipe.io.urls import is_url, shown


def _is_anchored(path: str) -> bool:
    """Whether it means the same from every folder."""
    return path == "-" or path.startswith(("~/", "~\\")) or os.path.isabs(path) or is_url(path)


def absolute(path: str) -> str:
    """One spelling for the ways to name a file or a pattern."""
    return path if _is_anchored(path) and not os.path.isabs(path) else os.path.realpath(path)


def folder_of(recipe: PathLike) -> str:
    """With links resolved, so that `..` leads where the system would take it."""
    return os.path.realpath(os.path.dirname(os.fspath(recipe)))


def from_recipe(path: str, folder: str) -> str:
    """A path or pattern that holds in any working folder."""
    if _is_anchored(path):
        return path
    literal = os.path.normpath(os.path.join(folder, path))
    if not glob.has_magic(path) or os.path.lexists(literal):
        return literal
    return os.path.normpath(os.path.join(glob.escape(folder), path))  # A [ in the folder's name is not a pattern.


def to_recipe(path: str, folder: str) -> str:
    """The reverse of `from_recipe`. An absolute path outside the folder stays absolute, and a URL loses its tokens."""
    if is_url(path):
        return shown(path)
    whole = PurePath(os.path.abspath(path))
    if _is_anchored(path) and not os.path.isabs(path):
        return path
    for start in (folder, glob.escape(folder)):
        if whole.is_relative_to(start):
            return _plain(whole.relative_to(start))
    if os.path.isabs(path) or whole.drive != PurePath(folder).drive:
        return whole.as_posix()
    return _plain(PurePath(os.path.relpath(whole, folder)))


def _plain(relative: PurePath) -> str:
    """A file that is called `-` must not come back as standard input."""
    text = relative.as_posix()
    return f"./{text}" if _is_anchored(text) else text


def as_toml(path: str) -> str | dict[str, str]:
    """TOML holds only UTF-8, so any other name is written as `{ escaped = "caf%E9.binpack" }`."""
    try:
        path.encode()
    except UnicodeEncodeError:
        return {"escaped": urllib.parse.quote(os.fsencode(path))}
    return path


def unescaped(text: str) -> str:
    return os.fsdecode(urllib.parse.unquote_to_bytes(text))
