"""Patterns of paths on a server. Only `*` and `**` have a meaning in them."""

import re

from fsspec.utils import glob_translate


def fits(path: str, pattern: str) -> bool:
    return bool(re.match(glob_translate(re.sub(r"[\[?]", r"[\g<0>]", pattern)), path))


def first_folder(pattern: str) -> str:
    """The one that holds all matches, with its last slash."""
    start = pattern.partition("*")[0]
    return start[: start.rfind("/") + 1]


def may_hold_matches(folder: str, pattern: str) -> bool:
    levels, depth = pattern.split("/"), folder.count("/") + 1
    return "**" in levels[:depth] or (depth < len(levels) and fits(folder, "/".join(levels[:depth])))
