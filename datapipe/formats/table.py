"""Every format's name and suffixes. A format's module is imported only when a file needs it."""

import importlib.util
import os
from typing import TYPE_CHECKING

from datapipe.errors import DataError

if TYPE_CHECKING:
    from datapipe.formats.base import Format

SUFFIXES = {
    "binpack": (".binpack",),
    "bin": (".bin",),
    "plain": (".plain",),
    "fen": (".fen", ".txt"),
    "epd": (".epd", ".book"),
    "bullet": (".bullet", ".data", ".bf"),
    "marlin": (".marlin",),
    "viri": (".viri", ".vf", ".vbinpack"),
    "jsonl": (".jsonl",),
    "pgn": (".pgn",),
    "csv": (".csv",),
    "tsv": (".tsv",),
    "parquet": (".parquet",),
}
_FOLDERS = {
    **dict.fromkeys(("binpack", "viri"), ""),
    **dict.fromkeys(("bin", "bullet", "marlin"), "records."),
    **dict.fromkeys(("csv", "tsv", "parquet"), "tabular."),
}
"""Each format has a module of its name, whose `FORMAT` reads it. Those not listed are in the folder `text`."""
COMPRESSIONS = (".zst", ".gz", ".bz2", ".xz", ".zip")
_TAR = ".tar"  # Of PGN files. It is read as one more compression.

_BY_SUFFIX = {suffix: name for name, suffixes in SUFFIXES.items() for suffix in suffixes}
_BY_SUFFIX |= {".bulletformat": "bullet", ".marlinformat": "marlin", ".viriformat": "viri"}


def _split(name: str) -> tuple[str | None, str]:
    stem, compression = os.path.splitext(name.lower())
    if compression not in (*COMPRESSIONS, _TAR):
        stem, compression = stem + compression, ""
    return _BY_SUFFIX.get("." + stem.rpartition(".")[2]) if "." in stem else None, compression


def has_known_suffix(path: str) -> bool:
    """Whether a file in a folder counts as data."""
    name, compression = _split(os.path.basename(path))
    return name == "pgn" if compression == _TAR else name is not None


def check_format_name(format: str) -> str:
    """A name from the table, with a compression's suffix if the file's own name shows none: `plain.zst`."""
    if not isinstance(format, str) or _split(f"name.{format.lstrip('.')}")[0] is None:
        names, compressions = ", ".join(SUFFIXES), " ".join(COMPRESSIONS)
        raise ValueError(f"format must be one of {names}, with a compression ({compressions}) or not; not {format!r}")
    return format


def identify(path: str, format: str | None = None, *, flag: str = "--from") -> tuple[str, str]:
    """The names of a file's format and compression. `flag` is how a command overrides its suffix."""
    name, compression = _split(os.path.basename(path))
    if format is not None:
        name, asked = _split(f"name.{check_format_name(format).lstrip('.')}")
        compression = asked or compression
    if name is None:
        known = " ".join(suffix for suffixes in SUFFIXES.values() for suffix in suffixes)
        cause = "a pipe has no suffix" if path == "-" else f"unknown suffix (known: {known})"
        raise DataError(f"{path}: {cause}; name the format with {flag} or format=")
    if compression == _TAR and name != "pgn":
        raise DataError(f"{path}: a .tar is read only if it holds PGN, and is never written")
    return name, compression


def load_format(name: str) -> "Format":
    if name == "parquet" and not importlib.util.find_spec("pyarrow"):
        raise DataError('Parquet needs pyarrow: from a clone, run pip install ".[parquet]"')
    format: Format = importlib.import_module(f"datapipe.formats.{_FOLDERS.get(name, 'text.')}{name}").FORMAT
    return format
