"""A model and its optimiser as plain arrays, and their average."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Arrays: TypeAlias = dict[str, NDArray[Any]]

PARTS = ("weights", "means", "squares")


@dataclass(frozen=True)
class Snapshot:
    weights: Arrays
    """Parameters and buffers."""
    means: Arrays
    """Adam's first moments, for the parameters that are trained."""
    squares: Arrays
    """Its second moments."""
    updates: int = 0
    """How many steps those moments have seen."""
    positions: int = 0

    def arrays(self) -> Arrays:
        return {f"{part}/{name}": array for part in PARTS for name, array in getattr(self, part).items()}

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in self.arrays().values())

    def misfit(self, other: "Snapshot") -> str | None:
        """How this differs in form from `other`, if it does."""
        forms = [
            {name: f"{array.dtype} {array.shape}" for name, array in snapshot.arrays().items()}
            for snapshot in (self, other)
        ]
        for name in forms[0] | forms[1]:
            found, wanted = (form.get(name, "absent") for form in forms)
            if found != wanted:
                return f"{name} is {found}, not {wanted}"
        return None

    def fault(self) -> str | None:
        """What makes this unfit to train on, if anything does."""
        for name, array in self.arrays().items():
            if not np.isfinite(array).all():
                return f"{name} holds NaN or infinity"
            if name.startswith("squares/") and (array < 0).any():
                return f"{name} holds a negative number"
        return None


def combine(snapshots: Sequence[Snapshot], join: Callable[[list[NDArray[Any]]], NDArray[Any]]) -> list[Arrays]:
    """The three parts of a snapshot, in which each array is made from its namesakes."""
    parts = ([getattr(snapshot, part) for snapshot in snapshots] for part in PARTS)
    return [{name: join([arrays[name] for arrays in part]) for name in part[0]} for part in parts]


def average(snapshots: Sequence[Snapshot]) -> Snapshot:
    """Each counts by the positions that it trained on, and the result has trained on them all."""
    positions = sum(snapshot.positions for snapshot in snapshots)
    shares = [snapshot.positions / positions for snapshot in snapshots]

    def mean(arrays: list[NDArray[Any]]) -> NDArray[Any]:
        if arrays[0].dtype.kind != "f":  # A counter or a table of indices.
            return arrays[0]
        parts = (np.multiply(array, share, dtype=np.float64) for array, share in zip(arrays, shares, strict=True))
        return np.asarray(sum(parts), arrays[0].dtype)

    weights, means, squares = combine(snapshots, mean)
    return Snapshot(weights, means, squares, max(snapshot.updates for snapshot in snapshots), positions)
