"""What fitted models share: a versioned JSON file, an identity, and being called on positions."""

import dataclasses
import functools
import hashlib
import json
import os
from collections.abc import Callable, Iterable
from typing import Any, ClassVar, Generic, Self, TypeVar

import numpy as np

from datapipe.atomic import whole_file
from datapipe.board.positions import Positions, rows_of
from datapipe.board.record import Rows
from datapipe.errors import DataError

_Model = TypeVar("_Model", bound="Model")

VERSION = 1
_LARGEST_FILE = 64 << 20
_ROWS_AT_A_TIME = 8192  # Their descriptions then stay in the processor's cache.


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Model:
    """Every field of a model is an array of numbers."""

    kind: ClassVar[str]

    def _shape(self, name: str, *shape: int | None, dtype: type = np.float64) -> tuple[int, ...]:
        """Check a field and make it an array. Kernels trust its shape, in which None is any length."""
        array = np.array(getattr(self, name), np.float64, order="C")
        fits = array.ndim == len(shape) and all(n in (None, m) for n, m in zip(shape, array.shape, strict=True))
        if not fits or not array.size or not (np.abs(array) < 1e15).all():
            raise ValueError(f"{name} must be finite numbers of shape {shape}")
        array = array.astype(dtype)
        array.flags.writeable = False  # Or the identity would go stale.
        object.__setattr__(self, name, array)
        return array.shape

    def _apply(self, rows: Rows) -> np.ndarray:
        raise NotImplementedError

    def __call__(self, positions: Positions) -> np.ndarray:
        return in_steps(self._apply, positions)

    def _text(self) -> bytes:
        values = {field.name: getattr(self, field.name).tolist() for field in dataclasses.fields(self)}
        return json.dumps({"format": f"datapipe {self.kind}", "version": VERSION, **values}).encode() + b"\n"

    @functools.cached_property
    def identity(self) -> str:
        """Goes into a stream's fingerprint, so that a state is not resumed with another model."""
        return f"{self.kind}-{hashlib.sha256(self._text()).hexdigest()[:16]}"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Model) and self.identity == other.identity

    def __hash__(self) -> int:
        return hash(self.identity)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.identity}>"

    def save(self, path: str | os.PathLike[str]) -> None:
        with whole_file(path) as file:
            file.write(self._text())

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        return read_model(path, [cls])


def read_model(path: str | os.PathLike[str], classes: Iterable[type[_Model]]) -> _Model:
    """A saved model of one of these classes. The file holds only numbers, so loading it runs no code."""
    with open(path, "rb") as file:
        text = file.read(_LARGEST_FILE)
    try:
        values = json.loads(text)
        found, version = values.pop("format"), values.pop("version")
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError):
        raise DataError(f"{path}: not a model that datapipe saved") from None
    kinds = {f"datapipe {one.kind}": one for one in classes}
    if not isinstance(found, str) or found not in kinds:
        raise DataError(f"{path}: holds a {found!r} model, not one of {', '.join(map(repr, kinds))}")
    if version != VERSION:
        raise DataError(f"{path}: the model has version {version}, and this datapipe reads only {VERSION}")
    try:
        return kinds[found](**values)
    except (ValueError, TypeError, OverflowError) as error:
        raise DataError(f"{path}: the model is damaged: {error}") from None


def in_steps(function: Callable[[Rows], np.ndarray], positions: Positions) -> np.ndarray:
    steps = np.array_split(rows_of(positions), len(positions) // _ROWS_AT_A_TIME + 1)
    return np.concatenate([function(rows) for rows in steps])


@dataclasses.dataclass(frozen=True)
class Analysis(Generic[_Model]):
    model: _Model
    """For the stream."""
    report: dict[str, Any] = dataclasses.field(repr=False)
    """Plain data, as the command prints it with `--json`."""
