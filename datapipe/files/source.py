"""Files, as a user names them, and how to read them."""

import os
import warnings
from collections.abc import Iterable
from dataclasses import KW_ONLY, dataclass, fields
from typing import TypeAlias

from datapipe import checks
from datapipe.errors import DataWarning
from datapipe.formats.options import ReadOptions
from datapipe.formats.table import check_format_name, has_known_suffix
from datapipe.io.paths import PathLike, expand
from datapipe.io.seal_names import is_seal
from datapipe.io.urls import shown
from datapipe.where.syntax import checked_where


@dataclass(frozen=True)
class Source(ReadOptions):
    """A file, a folder or a pattern such as `data/*.binpack`, with options for reading it. `-` is standard input."""

    path: PathLike
    _: KW_ONLY
    format: str | None = None
    """Overrides the suffix: `"bullet"`, or `"plain.zst"` for a compressed pipe."""
    where: str | None = None
    """Keeps only the positions that this expression is true of: `"abs(score) < 2000"`."""
    pawn: float | str = 208
    """What a pawn is worth in its scores, after `score_scale`, or `"fit"`. Only the rule `result_mismatch` uses it."""

    def __post_init__(self) -> None:
        if not isinstance(self.path, str | os.PathLike):
            raise TypeError(f"a path must be a string or a Path, not {self.path!r}")
        object.__setattr__(self, "path", os.fspath(self.path))
        super().__post_init__()
        if self.format is not None:
            check_format_name(self.format)
        object.__setattr__(self, "where", checked_where(self.where))
        if isinstance(self.pawn, str) and self.pawn != "fit":
            raise ValueError(f'pawn must be a number or "fit", not {self.pawn!r}')
        if self.pawn != "fit":
            checks.number("pawn", self.pawn, 1, 32000)

    @property
    def name(self) -> str:
        """The path for a message, without the tokens that a URL may hold."""
        return shown(os.fspath(self.path))

    def paths(self, *, warns: bool = True) -> list[str]:
        """The file itself, or in sorted order a pattern's files, or those in a folder that are named like data.

        With `warns`, a warning counts the folder's other files.
        """
        others: list[str] = []

        def is_data(path: str) -> bool:
            known = bool(self.format) or has_known_suffix(path) or path.lower().endswith(".zip")
            others.extend([] if known or is_seal(path) else [os.path.basename(path)])
            return known

        found = expand(os.fspath(self.path), is_data)
        if others and warns:
            count = f"{len(others):,} file{'s' * (len(others) > 1)}"
            names = ", ".join(sorted(others)[:3] + ["..."] * (len(others) > 3))
            advice = "to read such files, name them and give their format with --from or format="
            message = f"{shown(os.fspath(self.path))}: passed over {count} with an unknown suffix ({names}); {advice}"
            warnings.warn(message, DataWarning, stacklevel=2)
        return found

    def __repr__(self) -> str:
        """Without the tokens that a URL may hold."""
        options = {"path": self.name}
        options |= {field.name: getattr(self, field.name) for field in fields(self) if field.name != "path"}
        return f"Source({', '.join(f'{name}={value!r}' for name, value in options.items())})"


Sources: TypeAlias = PathLike | Source | Iterable[PathLike | Source]


def as_sources(given: Sources, **options: object) -> tuple[Source, ...]:
    """One source for each path or pattern. The options are for those that are not yet a `Source`."""
    listed = [given] if isinstance(given, str | os.PathLike | Source) else list(given)
    if not listed:
        raise ValueError("no files were given")
    return tuple(item if isinstance(item, Source) else Source(item, **options) for item in listed)  # type: ignore[arg-type]
