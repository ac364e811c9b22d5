"""What commands print: JSON and tables."""

import json
import math
from collections.abc import Iterable, Sequence
from typing import Any

from datapipe.printable import printable as printable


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
