"""Finds the subcommand, and turns its errors into a message and an exit status.

A subcommand's module has `add_arguments(parser)` and `run(arguments) -> int`. It imports NumPy, Numba and PyTorch only
inside `run`, so that help comes at once.
"""

import argparse
import contextlib
import importlib
import io
import os
import signal
import sys
import threading
import warnings
from collections.abc import Iterator, Sequence
from typing import Any, NoReturn

from datapipe import __version__
from datapipe.cli.output import printable
from datapipe.errors import DataError, RunError, UsageError
from datapipe.io.urls import without_tokens

COMMANDS = {
    "convert": "convert, filter, shuffle or split data files",
    "relabel": "score positions again, with a UCI engine or a network",
    "bench": "show what each rule skips, what the match keeps, and how fast",
    "stats": "describe a dataset and flag what looks wrong",
    "check": "find damage; seal files against it, or salvage them",
    "pipe": "write matched, shuffled batches to standard output",
    "train": "train a network: alone, on a parameter server, or federated",
    "merge": "average checkpoints",
    "export": "write a checkpoint's network in integers, for an engine",
    "evaluate": "give a network's loss on positions, or its score for one",
    "play": "play games between two exported networks, and give the Elo difference",
    "compare": "find which of several recipes trains the stronger network",
    "tune": "search for a stronger recipe by varying some of its keys",
    "clusters": "group positions into kinds with k-means",
    "audit": "find the positions, games and files with the least believable labels",
    "survival": "model how soon games end",
}


def _for_display(text: str) -> str:
    return printable(without_tokens(text))


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        """One line. argparse would first print the usage, which hides the cause among all the command's options."""
        self.exit(2, f"{self.prog}: error: {_for_display(message)}\n")


def _parser(chosen: str | None) -> argparse.ArgumentParser:
    parser = _Parser(
        prog="datapipe",
        description="Training data for chess evaluation networks.",
        epilog="`datapipe COMMAND --help` lists a command's options, with their defaults in brackets. "
        "Exit status: 0 done, 1 bad data or a failed run, 2 wrong usage.",
    )
    parser.add_argument("--version", action="version", version=f"datapipe {__version__}")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary, allow_abbrev=False)
        if name == chosen:
            module = importlib.import_module(f"datapipe.cli.{name}")
            command.description = module.__doc__
            module.add_arguments(command)
            command.set_defaults(run=module.run, usage_error=command.error)
    return parser


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    print(f"datapipe: warning: {_for_display(str(message))}", file=sys.stderr)


def _escape_what_cannot_be_encoded() -> None:
    """On Windows, piped output is in a code page that lacks most characters that a file's name may have."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")


@contextlib.contextmanager
def _exiting_on_sigterm() -> Iterator[None]:
    """So that partial outputs are removed. Only the main thread can set a handler."""
    with contextlib.ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            earlier = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
            stack.callback(signal.signal, signal.SIGTERM, earlier)
        yield


def main(argv: Sequence[str] | None = None) -> int:
    _escape_what_cannot_be_encoded()
    argv = sys.argv[1:] if argv is None else argv
    parser = _parser(next(iter(argv), None))
    if not argv:
        parser.exit(2, parser.format_help())
    arguments = parser.parse_args(argv)
    try:
        with _exiting_on_sigterm(), warnings.catch_warnings():
            warnings.showwarning = _show_warning
            status: int = arguments.run(arguments)
        sys.stdout.flush()
        return status
    except UsageError as error:
        arguments.usage_error(str(error))
    except BrokenPipeError:  # The reader has all that it wants.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except (DataError, RunError, OSError) as error:
        named = isinstance(error, OSError) and error.filename and f"{error.filename}: {error.strerror}"
        print(f"datapipe: {_for_display(named or str(error))}", file=sys.stderr)
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    return 1
