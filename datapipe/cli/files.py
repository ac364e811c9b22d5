"""What `convert` and `check` share: the options for writing, the progress bar, and the account of what was written."""

import argparse
import contextlib
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from datapipe.cli.options import UsageError, usage_errors
from datapipe.cli.output import print_table, printable
from datapipe.files.source import Source
from datapipe.formats.table import check_format_name

if TYPE_CHECKING:
    from datapipe.files.file import DataFile


def add_writing(parser: argparse.ArgumentParser, force: str) -> None:
    parser.add_argument("--to", metavar="FORMAT", help="override the output's suffix, as in plain or plain.zst")
    parser.add_argument("--drop-unfit", action="store_true", help="leave out what the output cannot hold, and count it")
    parser.add_argument("--force", action="store_true", help=force)


def input_files(
    arguments: argparse.Namespace, sources: Sequence[Source], *, use_seals: bool = True
) -> "list[DataFile]":
    from datapipe.files.file import open_files
    from datapipe.runtime.arena import Arena

    if sum(source.path == "-" for source in sources) > 1:
        raise UsageError("standard input can be read only once")
    if arguments.to is not None:
        with usage_errors():
            check_format_name(arguments.to)
    return open_files(sources, Arena(), use_seals=use_seals)


def beside_data(*outputs: str | None) -> contextlib.AbstractContextManager[Any]:
    """Inside this, a report goes to standard error if data goes to standard output."""
    return contextlib.redirect_stdout(sys.stderr if {"-", "/dev/stdout"} & {*outputs} else sys.stdout)


def counted(count: int, thing: str) -> str:
    return f"{count:,} {thing}{'s' * (count != 1)}"


def print_written(outputs: list[dict[str, Any]], changes: dict[str, int]) -> None:
    for output in outputs:
        sizes = f"{counted(output['positions'], 'position')} ({counted(output['bytes'], 'byte')})"
        print(f"Wrote {sizes} to {printable(output['path'])}.")
    print("Left out or changed:" if changes else "No field was left out or changed.")
    print_table((f"  {change}", f"{count:,}") for change, count in changes.items())
