"""The account of what a command has read and written."""

import contextlib
import sys
from typing import Any

from datapipe.cli.output import print_table
from datapipe.printable import printable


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
