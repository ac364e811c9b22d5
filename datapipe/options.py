"""Declaring an option once, as a field of a frozen dataclass. Its keyword, its flag and its check follow from that.

Modules that declare options import neither NumPy nor Numba, so that `--help` comes at once.
"""

import dataclasses
import functools
import math
import os
import typing
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple, Self

from datapipe import checks
from datapipe.errors import usage_errors


def option(default: Any, help: str, metavar: str | None = None, **details: Any) -> Any:
    """A field for a dataclass of options. `details` are those of `Option`, from `least` on.

    The field's annotation says what the flag takes: `bool` makes a switch, and `int` or `float` a number. A default of
    `()` makes a list. To change only an option's default, a subclass assigns it without `option`.
    """
    return dataclasses.field(default=default, metadata={"help": help, "metavar": metavar, **details})


class Option(NamedTuple):
    name: str
    default: Any
    types: frozenset[Any]  # The annotation's alternatives.
    heading: str | None  # The `heading` of the class that declares it, under which `--help` lists it.
    help: str
    metavar: str | None
    least: float = -math.inf
    most: float = math.inf
    choices: tuple[str, ...] | None = None
    flag: str | None = None  # If it is not the name with `-` for `_`.
    repeated: bool = False  # Whether a list's flag is given once for each item, and not once for all.

    def checked(self, value: Any, name: str) -> Any:
        """The value, with a path as text and a list as a tuple. Errors call the option `name`."""
        types = self.types - {type(None)}
        if value is None and (self.default is None or types != self.types):
            return None
        if self.default == ():
            is_list = isinstance(value, Iterable) and not isinstance(value, str)
            return tuple(map(_path_as_text, value if is_list else [] if value is None else [value]))
        if self.choices:
            return checks.one_of(name, value, self.choices)
        if types == {int}:
            return checks.whole_number(name, value, self.least, self.most)
        if types == {float}:
            return checks.number(name, value, self.least, self.most)
        if types == {bool} and value not in (True, False):
            raise TypeError(f"{name} must be True or False, not {value!r}")
        if types == {str} and not isinstance(value, str | os.PathLike):
            raise TypeError(f"{name} must be a string, not {value!r}")
        return _path_as_text(value)


def _path_as_text(value: Any) -> Any:
    return os.fspath(value) if isinstance(value, os.PathLike) else value


@functools.cache
def declared(options: type) -> list[Option]:
    """The options of a dataclass, the inherited ones first."""
    found = []
    for field in dataclasses.fields(options):
        for owner in reversed(options.__mro__):
            first = vars(owner).get("__dataclass_fields__", {}).get(field.name)
            if first and first.metadata:
                types = frozenset(typing.get_args(field.type) or [field.type])
                details = field.metadata or first.metadata
                found.append(Option(field.name, field.default, types, vars(owner).get("heading"), **details))
                break
    return found


class Options:
    """The base of a frozen dataclass of options. It checks each field against its declaration.

    A subclass checks in its own `__post_init__` that its options go together.
    """

    def __post_init__(self) -> None:
        options: type = type(self)
        for one in declared(options):
            object.__setattr__(self, one.name, one.checked(getattr(self, one.name), one.name))


@dataclasses.dataclass(frozen=True, kw_only=True)
class CommandOptions(Options):
    given: frozenset[str] = frozenset()
    """The names of the options that the user gave. Only those override a recipe."""

    @classmethod
    def from_keywords(cls, keywords: Mapping[str, Any]) -> Self:
        options: type = cls
        defaults = {one.name: one.default for one in declared(options)}
        for name in keywords:
            if name not in defaults:
                raise TypeError(f"there is no option {name!r}{checks.suggestion(name, defaults)}")
        given = frozenset(name for name, value in keywords.items() if not (value is None and defaults[name] is None))
        with usage_errors():
            return cls(given=given, **keywords)
