"""Options that several commands share."""

import argparse
import contextlib
import functools
import os
from collections.abc import Iterable, Iterator
from typing import Any

from datapipe.errors import DataError, RunError
from datapipe.formats.table import SUFFIXES


class UsageError(Exception):
    """The command line is wrong, which is exit status 2."""


@contextlib.contextmanager
def usage_errors() -> Iterator[None]:
    """Inside this, an option that the library refuses is a usage error."""
    try:
        yield
    except DataError:
        raise
    except ValueError as error:
        raise UsageError(str(error)) from None


class Noted(argparse.Action):
    """Stores a flag's value, or with `nargs=0` its `const`, and notes that the user gave it, to override a recipe."""

    def __call__(self, parser: Any, arguments: argparse.Namespace, value: Any, flag: str | None = None) -> None:
        setattr(arguments, self.dest, self.const if self.nargs == 0 else value)
        arguments.noted = {*getattr(arguments, "noted", ()), self.dest}


def was_given(arguments: argparse.Namespace, name: str) -> bool:
    """Whether the command line has a flag whose action is `Noted`."""
    return name in getattr(arguments, "noted", ())


def positive(text: str) -> int:
    """An argument type."""
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"must be a whole number of at least 1, not {text!r}")
    return int(text)


def check_outputs(outputs: Iterable[str | None], inputs: Iterable[str], *, force: bool) -> None:
    """Refuse before the work what could not, or must not, be written after it."""
    taken = set(map(os.path.realpath, inputs))
    for path in filter(None, outputs):
        real = os.path.realpath(path)
        if real in taken:
            raise UsageError(f"{path}: an output cannot also be an input or another output")
        if os.path.isdir(real) or not os.path.isdir(os.path.dirname(real)):
            raise RunError(f"{path}: an output must be a file in a folder that exists")
        if os.path.exists(real) and not force:
            raise RunError(f"{path}: already exists; --force replaces it")
        taken.add(real)


def add_json(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print the report as JSON")


def add_reading(parser: argparse.ArgumentParser, *, on_error: bool = True) -> None:
    add = functools.partial(parser.add_argument_group("reading").add_argument, action=Noted)
    add("--from", dest="format", metavar="FORMAT", help=f"override the inputs' suffixes: {', '.join(SUFFIXES)}")
    add("--lossy", nargs=0, const=True, default=False, help="clamp or drop what does not fit, and count it")
    add("--score-scale", type=float, default=1.0, metavar="X", help="multiply scores, but not mates")
    add("--book-score", choices=("white", "mover"), default="white", help="whose score ends 'FEN [1.0] 150' (white)")
    add("--columns", metavar="NAMES", help="a table's columns: fen,score,result or fen=Board,score=Eval")
    add(
        "--view",
        choices=("white", "mover"),
        help="the point of view of a table's scores and results, and of a bare number in a PGN comment (in PGN: mover)",
    )
    if on_error:
        add("--on-error", choices=("raise", "skip"), default="raise", help="stop at damage (raise), or pass over it")
    add("--threads", type=positive, metavar="N", help="worker threads (one for each core, up to 32)")


def add_skip(group: Any, preset: str) -> None:
    rules = "a preset (default, heavy, viriformat, viriformat=FILE, none), single rules, or both: heavy,random=3"
    group.add_argument("--skip", action=Noted, default=preset, metavar="RULES", help=f"{rules} ({preset})")


def add_sampling(parser: argparse.ArgumentParser, *, preset: str = "default", max_copies: int = 2) -> None:
    group = parser.add_argument_group("sampling")
    add_skip(group, preset)
    add = functools.partial(group.add_argument, action=Noted)
    add(
        "--match",
        default=preset,
        metavar="TARGET",
        help=f"default, heavy, parabola, uniform, none, or a data file whose distribution to copy ({preset})",
    )
    add(
        "--key",
        default="piece_count",
        help="what to match: piece_count (the default), ply, score, result, material, phase or king_bucket; "
        "several with commas",
    )
    add(
        "--mix",
        choices=("exact", "nnue-pytorch"),
        help="aim at the target itself (exact), or at what nnue-pytorch's loader delivers for it",
    )
    add(
        "--tolerance",
        type=float,
        default=0.01,
        metavar="D",
        help="share of the rows that may be in the wrong bin (0.01)",
    )
    add(
        "--max-copies",
        type=positive,
        default=max_copies,
        metavar="N",
        help=f"times a scarce row may be taken ({max_copies})",
    )
    add(
        "--min-keep",
        type=float,
        default=0.02,
        metavar="SHARE",
        help="least share of the unskipped rows to deliver (0.02)",
    )
    add("--seed", type=int, default=0, metavar="N", help="seeds every random choice (0)")
