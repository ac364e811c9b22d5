"""Checkpoints: safetensors files, which hold only arrays and text and so load without running code.

Version 2 added the checksum and `scale`.
"""

import json
import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy
import xxhash

from datapipe.atomic import whole_file
from datapipe.checks import number, whole_number
from datapipe.errors import DataError
from datapipe.io.paths import PathLike
from datapipe.training.model.snapshot import PARTS, Arrays, Snapshot, average

VERSION = 2
FILE_NAME = "checkpoint.safetensors"
_KEY = "datapipe checkpoint"
_DEFAULT_SCALE = 400.0


def _checksum(header: dict[str, Any], arrays: Arrays) -> str:
    """Of the header's other fields, and of each array's name, type, shape and bytes."""
    digest = xxhash.xxh3_128(json.dumps({key: header[key] for key in header if key != "checksum"}).encode())
    for name, array in sorted(arrays.items()):
        digest.update(f"{name} {array.dtype} {array.shape}".encode())
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()


@dataclass(frozen=True)
class Checkpoint:
    snapshot: Snapshot
    features: str
    """The identity of the feature sets."""
    run: dict[str, Any] = field(default_factory=dict)
    """What resuming needs: `settings`, `steps`, `metrics`, `best` and the trainer's `state`. A merge has none."""
    scale: float = _DEFAULT_SCALE
    """The score at which the network's output is 1."""

    def save(self, *paths: PathLike) -> None:
        """Write it to each of the paths in turn."""
        counts = {"updates": self.snapshot.updates, "positions": self.snapshot.positions}
        header = {"version": VERSION, "features": self.features, "scale": self.scale, **counts, "run": self.run}
        # safetensors writes an array's memory as it lies, whatever its strides.
        arrays = {name: np.asarray(array, order="C") for name, array in self.snapshot.arrays().items()}
        data = safetensors.numpy.save(arrays, {_KEY: json.dumps(header | {"checksum": _checksum(header, arrays)})})
        for path in paths:
            with whole_file(path) as file:
                file.write(data)

    def check_fits(self, other: "Checkpoint", name: PathLike, other_name: PathLike) -> None:
        misfit = self.snapshot.misfit(other.snapshot)
        if self.features != other.features:
            misfit = f"its features are {self.features}, not {other.features}"
        if misfit:
            raise DataError(f"{name}: does not fit {other_name}: {misfit}")


def _of_type(name: str, value: Any, kind: type) -> Any:
    if not isinstance(value, kind):
        raise TypeError(f"{name} is of type {type(value).__name__}, not {kind.__name__}")
    return value


def _check_run(run: dict[str, Any]) -> None:
    """Version 1 has no checksum, so nothing else vouches for the form of this."""
    _of_type("settings", run["settings"], dict)
    whole_number("steps", run["steps"], 1)
    _of_type("the streams' states", _of_type("state", run["state"], dict)["streams"], list)
    _of_type("counts", run["state"]["counts"], dict)
    for line in _of_type("metrics", run["metrics"], list):
        whole_number("a report's step", _of_type("a report", line, dict)["step"], 0)
        number("a report's seconds", line["seconds"], 0)
        if line["holdout_loss"] is not None:
            number("a report's holdout_loss", line["holdout_loss"], -np.inf)


def _snapshot(header: dict[str, Any], arrays: Arrays) -> Snapshot:
    parts: dict[str, Arrays] = {part: {} for part in PARTS}
    for key, array in arrays.items():
        part, _, name = key.partition("/")
        if part not in parts:
            raise ValueError(f"it has an unknown array, {key!r}")
        parts[part][name] = array
    weights, means, squares = parts.values()
    shapes = [{name: array.shape for name, array in part.items()} for part in (weights, means, squares)]
    if not weights or shapes[1] != shapes[2] or not shapes[1].items() <= shapes[0].items():
        raise ValueError("its weights and its optimiser's moments do not match")
    updates, positions = (whole_number(name, header[name], 0, 2**63) for name in ("updates", "positions"))
    return Snapshot(weights, means, squares, updates, positions)


def _parse(path: PathLike) -> Checkpoint:
    with safetensors.safe_open(os.fspath(path), "numpy") as file:
        header = _of_type("its header", json.loads((file.metadata() or {})[_KEY]), dict)
        if whole_number("its version", header["version"], 1) > VERSION:
            raise DataError(f"{path}: checkpoint version {header['version']} needs a later datapipe than this one")
        arrays = {key: file.get_tensor(key) for key in file.keys()}  # noqa: SIM118
    if (header["version"] > 1 or "checksum" in header) and header["checksum"] != _checksum(header, arrays):
        raise DataError(f"{path}: the checkpoint is damaged: its checksum does not match its contents")
    if run := _of_type("run", header["run"], dict):
        _check_run(run)
    scale = number("scale", header.get("scale", run.get("settings", {}).get("scale", _DEFAULT_SCALE)), 1e-3)
    return Checkpoint(_snapshot(header, arrays), _of_type("features", header["features"], str), run, scale)


def checkpoint_file(path: PathLike) -> PathLike:
    """A run's folder stands for the checkpoint in it."""
    return os.path.join(path, FILE_NAME) if os.path.isdir(path) else path


def load_checkpoint(path: PathLike) -> Checkpoint:
    path = checkpoint_file(path)
    open(path, "rb").close()  # For an OSError that names the file.
    try:
        checkpoint = _parse(path)
    except DataError:
        raise
    # safetensors raises AttributeError for a type of number that NumPy lacks.
    except (safetensors.SafetensorError, AttributeError, KeyError, RecursionError, TypeError, ValueError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise DataError(f"{path}: not a whole datapipe checkpoint: {cause}") from None
    if fault := checkpoint.snapshot.fault():
        raise DataError(f"{path}: {fault}")
    return checkpoint


def merge(paths: Sequence[PathLike]) -> Checkpoint:
    """Average checkpoints and their optimiser states, each weighted by the positions that it trained on."""
    checkpoints = [load_checkpoint(path) for path in paths]
    first = checkpoints[0]
    for path, checkpoint in zip(paths, checkpoints, strict=True):
        checkpoint.check_fits(first, path, paths[0])
    if not any(checkpoint.snapshot.positions for checkpoint in checkpoints):
        raise DataError(f"{', '.join(map(str, paths))}: no position has been trained on, so there is nothing to weigh")
    return Checkpoint(average([checkpoint.snapshot for checkpoint in checkpoints]), first.features, scale=first.scale)
