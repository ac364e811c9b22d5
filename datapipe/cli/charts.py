"""What `bench` and `stats` share: the option to plot, and histograms and paragraphs as text."""

import argparse
import textwrap
from typing import TYPE_CHECKING

from datapipe.cli.files import counted
from datapipe.cli.options import check_outputs, usage_errors
from datapipe.cli.output import printable
from datapipe.plotting import check_plot

if TYPE_CHECKING:
    from datapipe.jobs.histograms import Histogram

_WIDTH = 100


def add_plot(parser: argparse.ArgumentParser, what: str) -> None:
    parser.add_argument("--plot", metavar="FILE", help=f"draw {what}, as .png, .svg or .pdf")
    parser.add_argument("--force", action="store_true", help="replace the plot if it exists")


def check_plot_option(arguments: argparse.Namespace) -> None:
    """Refuse before the work what could not be written after it."""
    if arguments.plot is None:
        return
    with usage_errors():
        check_plot(arguments.plot)
    check_outputs([arguments.plot], arguments.inputs, force=arguments.force)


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
