"""What `bench` and `stats` share: histograms and paragraphs as text."""

import textwrap
from typing import TYPE_CHECKING

from datapipe.cli.files import counted
from datapipe.printable import printable

if TYPE_CHECKING:
    from datapipe.jobs.histograms import Histogram

_WIDTH = 100


def print_paragraph(text: str, first: str = "") -> None:
    """`first` starts the first line, and the others are indented as far."""
    indent = " " * len(first)
    print(
        textwrap.fill(printable(text), _WIDTH, initial_indent=first, subsequent_indent=indent, break_on_hyphens=False)
    )


def print_histogram(histogram: "Histogram") -> None:
    """Bins run across the page, in as few even bands as fit it."""
    names = [histogram.title, *(f"  {name}" for name in histogram.series)]
    rows = [histogram.labels, *([f"{share * 100:.1f}" for share in shares] for shares in histogram.series.values())]
    left, width = max(map(len, names)), 1 + max(4, *(len(cell) for row in rows for cell in row))
    bands = -(-len(histogram.labels) // ((_WIDTH - left) // width))
    step = -(-len(histogram.labels) // bands)
    for start in range(0, len(histogram.labels), step):
        for name, row in zip(names, rows, strict=True):
            print(name.ljust(left) + "".join(cell.rjust(width) for cell in row[start : start + step]))


def print_loss(lost: dict[str, int]) -> None:
    if lost["ranges"]:
        print(f"Damage was passed over: {counted(lost['bytes'], 'byte')} in {counted(lost['ranges'], 'place')}.")
