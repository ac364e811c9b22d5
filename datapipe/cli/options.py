"""From a command's declared options to its flags, and from the flags that were given to its function's keywords."""

import argparse
import contextlib
import functools
import sys
from typing import Any

from datapipe.options import Option, declared


class _Noted(argparse.Action):
    """Stores a flag's value, and notes it under `given` too, since only what the user gave overrides a recipe."""

    def __call__(self, parser: Any, arguments: argparse.Namespace, value: Any, flag: str | None = None) -> None:
        if self.nargs is None and self.default == ():  # The flag is given once for each item of a list.
            value = (*getattr(arguments, self.dest), value)
        setattr(arguments, self.dest, self.const if self.nargs == 0 else value)
        arguments.given = arguments.given | {self.dest: getattr(arguments, self.dest)}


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
    parser.set_defaults(given={})
    groups: dict[str | None, Any] = {None: parser}
    for one in declared(options):
        if one.heading not in groups:
            groups[one.heading] = parser.add_argument_group(one.heading)
        details: dict[str, Any] = {"dest": one.name, "action": _Noted, "default": one.default, "help": one.help}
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
    return {one.name: arguments.given[one.name] for one in declared(options) if one.name in arguments.given}


def keywords(arguments: argparse.Namespace) -> dict[str, Any]:
    """All the options that the user gave, for a command's function, and a bar if a terminal is there to show it."""
    return arguments.given | {"progress": sys.stderr.isatty()}


def add_json(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print the report as JSON")
