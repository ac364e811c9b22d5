"""Keys: what a match sorts positions into bins by."""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from datapipe import checks
from datapipe.board.measures import PAWN_VALUE
from datapipe.board.positions import Positions
from datapipe.board.record import Rows
from datapipe.jit.compile import Int32Array
from datapipe.rules.own import call_on_block, identity

MAX_BINS = 1 << 16
NO_BIN = -1
_OPEN_BINS = 4096  # The most that a function may use without saying how many.


@dataclass(frozen=True)
class Key:
    """A function from `Positions` to a bin for each, from 0 up to `bins`. It is called on worker threads."""

    function: Callable[[Positions], Any]
    _: KW_ONLY
    bins: int

    def __post_init__(self) -> None:
        if not callable(self.function):
            raise TypeError(f"a key must be a function, not {self.function!r}")
        object.__setattr__(self, "bins", checks.whole_number("bins", self.bins, 1, MAX_BINS))

    def __call__(self, positions: Positions) -> Any:
        return self.function(positions)

    @property
    def identity(self) -> str:
        return identity(self.function)


def _steps(values: NDArray[Any], step: int) -> NDArray[Any]:
    """21 bins centred on multiples of the step, with the outer two open."""
    return np.nan_to_num(np.rint(values / step).clip(-10, 10) + 10, nan=NO_BIN)


_NAMED: dict[str, tuple[int, Callable[[Positions], NDArray[Any]]]] = {
    "piece_count": (33, lambda positions: positions.piece_count),
    "ply": (21, lambda positions: np.minimum(positions.ply // 10, 20)),
    "score": (21, lambda positions: _steps(positions.score, 100)),
    "result": (3, lambda positions: np.nan_to_num(positions.result + 1, nan=NO_BIN)),
    "material": (21, lambda positions: _steps(positions.material, PAWN_VALUE)),
    "phase": (25, lambda positions: positions.phase),
    "king_bucket": (32, lambda positions: positions.king_bucket),
}

KeyPart = str | Callable[[Positions], Any]


@dataclass(frozen=True)
class JointKey:
    """One key or several, whose bins are numbered with the last key's changing fastest."""

    parts: tuple[KeyPart, ...]
    shape: tuple[int, ...]
    open_ended: bool  # The shape is only room enough for a function that does not say how many bins it has.

    @functools.cached_property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def names(self) -> list[str]:
        return [part if isinstance(part, str) else identity(part) for part in self.parts]

    def label(self, bin: int) -> str:
        places = np.unravel_index(bin, self.shape)
        return ", ".join(f"{name} bin {place}" for name, place in zip(self.names, places, strict=True))

    def bins(self, rows: Rows) -> Int32Array:
        """NO_BIN for a position that lacks a named key's input."""
        joint = np.zeros(len(rows), np.int32)
        for part, size, name in zip(self.parts, self.shape, self.names, strict=True):
            if isinstance(part, str):
                bins = _NAMED[part][1](Positions(rows)).astype(np.int32)
            else:
                bins = _own_bins(part, rows, size, name) if len(rows) else joint
            joint = np.where((joint < 0) | (bins < 0), np.int32(NO_BIN), joint * size + bins)
        return joint


def _own_bins(function: Callable[[Positions], Any], rows: Rows, size: int, name: str) -> Int32Array:
    bins = call_on_block(function, rows, f"the key {name}")
    if bins.dtype.kind not in "iub":
        raise TypeError(f"the key {name} must give whole numbers, but gave {bins.dtype}")
    if bins.min() < 0 or int(bins.max()) >= size:
        stray = bins.min() if bins.min() < 0 else bins.max()
        raise ValueError(f"the key {name} gave bin {stray}, but its bins are 0 to {size - 1}; dp.Key sets how many")
    return bins.astype(np.int32)


def joint_key(key: KeyPart | Sequence[KeyPart], target_shape: tuple[int, ...] = ()) -> JointKey:
    """A function that does not say how many bins it has takes their number from the target's shape."""
    parts = (key,) if isinstance(key, str) or callable(key) else tuple(key)
    if not parts:
        raise ValueError("a match needs a key")
    sizes = [
        getattr(part, "bins", 0) if callable(part) else _NAMED[checks.one_of("key", part, _NAMED)][0] for part in parts
    ]
    if len(target_shape) == len(parts):
        sizes = [size or given for size, given in zip(sizes, target_shape, strict=True)]
    known = math.prod(size or 1 for size in sizes)
    if known > MAX_BINS:
        raise ValueError(f"the key has {known} bins, which is past the limit of {MAX_BINS}")
    room = min(int((MAX_BINS / known) ** (1 / max(sizes.count(0), 1))), _OPEN_BINS)
    return JointKey(parts, tuple(int(size or room) for size in sizes), 0 in sizes)
