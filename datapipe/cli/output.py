"""What commands print: JSON, tables and progress."""

import json
import math
import sys
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from datapipe.printable import printable as printable

if TYPE_CHECKING:
    from tqdm import tqdm

_LOG_SECONDS = 10


def _finite(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def print_json(report: Any) -> None:
    """JSON has no NaN, so that is written as null."""
    print(json.dumps(_finite(report), indent=2))


def print_table(rows: Iterable[Sequence[object]], *, left: int = 1) -> None:
    """The first `left` columns are text, and the others numbers."""
    cells = [[printable(str(cell)) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        padded = (cell.ljust(widths[n]) if n < left else cell.rjust(widths[n]) for n, cell in enumerate(row))
        print("  ".join(padded).rstrip())


def progress(total: int | None, unit: str, *, in_logs: bool = False) -> "tqdm[Any]":
    """A bar on standard error. Where that is no terminal, it shows only with `in_logs`, and then seldom."""
    from tqdm import tqdm

    options: dict[str, Any] = {"disable": None, "leave": False}
    if in_logs:  # For work of hours, whose mean rate tells more than its latest.
        options |= {"smoothing": 0, "miniters": 1}
        if not sys.stderr.isatty():
            options |= {"disable": False, "leave": True, "mininterval": _LOG_SECONDS, "ascii": True}
    return tqdm(total=total, unit=unit, unit_scale=True, file=sys.stderr, **options)
