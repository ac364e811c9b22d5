"""Options that several commands share."""

import argparse
import contextlib
import functools
import sys
from typing import Any

from datapipe.errors import UsageError as UsageError
from datapipe.errors import usage_errors as usage_errors
from datapipe.files.guard import check_outputs as check_outputs
from datapipe.jobs.options import ReadingOptions
from datapipe.options import Option, declared


class Noted(argparse.Action):
    """Stores a flag's value, or with `nargs=0` its `const`, and notes that the user gave it, to override a recipe."""

    def __call__(self, parser: Any, arguments: argparse.Namespace, value: Any, flag: str | None = None) -> None:
        if self.nargs is None and self.default == ():  # The flag is given once for each item of a list.
            value = (*getattr(arguments, self.dest), value)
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


def _value(one: Option, text: str) -> Any:
    """A flag's text as the first of its option's types that takes it."""
    value: Any = text
    for number in (int, float):
        if number in one.types and value is text:
            with contextlib.suppress(ValueError):
                value = number(text)
    try:
        return text if one.default == () else one.checked(value, "")
    except (TypeError, ValueError) as error:
        raise argparse.ArgumentTypeError(str(error).strip()) from None


def add_options(parser: argparse.ArgumentParser, options: type) -> None:
    """A flag for each option that a dataclass declares."""
    groups: dict[str | None, Any] = {None: parser}
    for one in declared(options):
        if one.heading not in groups:
            groups[one.heading] = parser.add_argument_group(one.heading)
        details: dict[str, Any] = {"dest": one.name, "action": Noted, "default": one.default, "help": one.help}
        if bool in one.types:
            details |= {"nargs": 0, "const": True}
        else:
            details["type"] = functools.partial(_value, one)
            details["metavar"] = f"{{{','.join(one.choices)}}}" if one.choices else one.metavar
            details["nargs"] = "+" if one.default == () and not one.repeated else None
            details["help"] += "" if one.default in (None, ()) else f" ({one.default})"
        flag = one.flag or f"--{one.name.replace('_', '-')}"
        groups[one.heading].add_argument(flag, **details)
        if bool in one.types and one.default is None:  # Neither answer is the default, so each has a flag.
            groups[one.heading].add_argument(f"--no{flag[1:]}", **details | {"const": False, "help": "the opposite"})


def given(arguments: argparse.Namespace, options: type) -> dict[str, Any]:
    """Those of a dataclass's options that the user gave."""
    return {one.name: getattr(arguments, one.name) for one in declared(options) if was_given(arguments, one.name)}


def keywords(arguments: argparse.Namespace) -> dict[str, Any]:
    """All the options that the user gave, for a command's function, and a bar if a terminal is there to show it."""
    found = {name: getattr(arguments, name) for name in getattr(arguments, "noted", ())}
    return found | {"progress": sys.stderr.isatty()}


def add_json(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print the report as JSON")


def add_reading(parser: argparse.ArgumentParser) -> None:
    add_options(parser, ReadingOptions)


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
