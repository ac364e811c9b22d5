"""The ways to say which features are wanted, and the encoder for one set or for several joined."""

import functools
import itertools
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from datapipe import checks
from datapipe.board.positions import Positions
from datapipe.board.record import Rows
from datapipe.errors import DataError
from datapipe.features import king_buckets, threats
from datapipe.features.built_in import NAMED_SETS, Arguments, Indices, NamedSet, arguments_for, encoding_kernel
from datapipe.features.king_buckets import KingBuckets
from datapipe.features.own import FeatureSet
from datapipe.features.row import SCRATCH_SIZE
from datapipe.jit.compile import Int32Table

Features: TypeAlias = str | KingBuckets | FeatureSet | Sequence[str | KingBuckets | FeatureSet]
"""What users give as `features`. A list joins sets, and so does `+` between names."""
Part: TypeAlias = NamedSet | KingBuckets | FeatureSet

PERSPECTIVES = ("colour", "mover")
_MOST_INPUTS = (1 << 31) - 1
_WRITTEN_LAYOUT = re.compile(rf"{king_buckets.NAME}\(([0-9]+(?:, *[0-9]+)*)\)")


@dataclass(frozen=True)
class FeatureEncoder:
    """One feature set, or several whose indices follow each other."""

    parts: tuple[Part, ...]

    @property
    def name(self) -> str:
        """A short name to show to people."""
        return "+".join(part.name for part in self.parts)

    @property
    def identity(self) -> str:
        """What states and checkpoints remember. `feature_encoder` reads it back, unless it has a `FeatureSet`."""
        return "+".join(part.identity for part in self.parts)

    @property
    def features(self) -> Features:
        """The one hashable form of all the ways to ask for these sets."""
        given = tuple(part.name if isinstance(part, NamedSet) else part for part in self.parts)
        if all(isinstance(part, str) for part in given):
            return self.name
        return given[0] if len(given) == 1 else given

    @functools.cached_property
    def inputs(self) -> int:
        return sum(part.inputs for part in self.parts)

    @functools.cached_property
    def width(self) -> int:
        return sum(part.width for part in self.parts)

    @functools.cached_property
    def shifts(self) -> tuple[int, ...]:
        """The first index of each part."""
        return tuple(itertools.accumulate((part.inputs for part in self.parts), initial=0))[:-1]

    @functools.cached_property
    def built_in(self) -> tuple[tuple[str, ...], Arguments]:
        """The names of the parts that one kernel encodes together, and its arguments."""
        parts = [part for part in self.parts if not isinstance(part, FeatureSet)]
        shifts = [at for part, at in zip(self.parts, self.shifts, strict=True) if not isinstance(part, FeatureSet)]
        return tuple(part.name for part in parts), arguments_for(parts, shifts)

    def compile(self) -> None:
        """Call this before worker threads append the user's sets."""
        for part in self.parts:
            if isinstance(part, FeatureSet):
                part.compile()

    def encode(self, rows: Rows, first: Int32Table, second: Int32Table, mover_first: bool = False) -> None:
        """Fill `first` with White's perspective or the mover's, and `second` with the other.

        The built-in sets come first in a row, and then each of the user's is appended.
        """
        if names := self.built_in[0]:
            self.check(rows, encoding_kernel(names)(rows, self.indices(first, second, mover_first)))
        self.append_own(rows, first, second, mover_first)

    def indices(self, first: Int32Table, second: Int32Table, mover_first: bool) -> Indices:
        return Indices(first, second, mover_first, self.built_in[1], np.empty(SCRATCH_SIZE, np.int32))

    def append_own(self, rows: Rows, first: Int32Table, second: Int32Table, mover_first: bool) -> None:
        filled = sum(part.width for part in self.parts if not isinstance(part, FeatureSet))
        for part, shift in zip(self.parts, self.shifts, strict=True):
            if isinstance(part, FeatureSet):
                part.append(rows, first, second, mover_first, filled, shift)
                filled += part.width

    def check(self, rows: Rows, failed: int) -> None:
        """Raise for the row that the built-in sets' kernel could not encode, unless that is -1."""
        if failed >= 0:
            fen = Positions(rows)[failed].fens()[0]
            raise DataError(f"{fen}: has more than the {threats.WIDTH} threats that fit a row")


def _parts(features: Any) -> list[Part]:
    if isinstance(features, KingBuckets | FeatureSet):
        return [features]
    if isinstance(features, list | tuple):
        return [part for one in features for part in _parts(one)]
    if isinstance(features, str) and "+" in features:
        return _parts(features.split("+"))
    name = features.strip() if isinstance(features, str) else features
    if isinstance(name, str) and (written := _WRITTEN_LAYOUT.fullmatch(name)):
        layout = list(map(int, written[1].split(",")))  # An identity, in which only 32 numbers are mirrored.
        return [KingBuckets(layout, mirrored=len(layout) == 32)]
    return [NAMED_SETS[checks.one_of("a feature set that is not a KingBuckets or a FeatureSet", name, NAMED_SETS)]]


def feature_encoder(features: Features) -> FeatureEncoder:
    encoder = FeatureEncoder(tuple(_parts(features)))
    if not encoder.parts:
        raise ValueError("a list of feature sets needs at least one")
    checks.whole_number("the joined sets' inputs", encoder.inputs, 1, _MOST_INPUTS)
    return encoder


def check_perspective(perspective: str) -> str:
    return checks.one_of("perspective", perspective, PERSPECTIVES)
