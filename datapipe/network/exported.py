"""Reading an exported network, and evaluating it in integers as an engine does. This needs no PyTorch."""

import hashlib
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from datapipe.board.positions import Positions
from datapipe.errors import DataError
from datapipe.features.encode import encode
from datapipe.features.sets import Features, feature_encoder
from datapipe.io.paths import PathLike
from datapipe.jit.compile import Int16Array, Int32Table, Int64Array, kernel
from datapipe.network.description import Description, description_path, read_description
from datapipe.network.options import NetworkOptions
from datapipe.network.shape import output_bucket
from datapipe.network.undescribed import describe

FILE_NAME = "network.bin"
_BULLET_FILE_NAME = "quantised.bin"
_MOST_UNDESCRIBED_BYTES = 2 << 30
_BLOCK_ROWS = 2048


class Layer(NamedTuple):
    """A dense layer, or the output."""

    weights: NDArray[np.int16]
    """(buckets, outputs, inputs)"""
    bias: NDArray[np.signedinteger[Any]]
    """(buckets, outputs)"""


@kernel
def _add_rows(table: Int16Array, active: Int32Table, sums: Int32Table) -> None:
    hidden = sums.shape[1]
    for position in range(len(active)):
        total = sums[position]
        for index in active[position]:
            if index >= 0:
                row = table[index * hidden : (index + 1) * hidden]
                for column in range(hidden):
                    total[column] += row[column]


def _divide(values: Int64Array, divisor: int) -> Int64Array:
    """Round towards zero, as C and Rust do."""
    return np.sign(values) * (np.abs(values) // divisor)


@dataclass(frozen=True, eq=False)
class ExportedNetwork:
    description: Description
    features: Features
    feature_weights: NDArray[np.int16]
    """(inputs, hidden)"""
    feature_bias: NDArray[np.int16]
    layers: tuple[Layer, ...]
    """The last is the output. The first takes the mover's accumulator and then the opponent's."""
    is_stated: bool = False
    """Whether the user stated its shape, so that the same file could be read as another network too."""

    @property
    def scale(self) -> float:
        return self.description.scale

    def evaluate(self, positions: Positions) -> Int64Array:
        """Each position's score for the side to move, in the units of the training data."""
        scores = np.empty(len(positions), np.int64)
        for start in range(0, len(positions), _BLOCK_ROWS):
            scores[start : start + _BLOCK_ROWS] = self._evaluate_block(positions[start : start + _BLOCK_ROWS])
        return scores

    def _accumulators(self, active: Int32Table) -> Int32Table:
        sums = np.tile(self.feature_bias.astype(np.int32), (len(active), 1))
        _add_rows(self.feature_weights.ravel(), active, sums)
        return sums

    def _evaluate_block(self, positions: Positions) -> Int64Array:
        qa, qb = self.description.qa, self.description.qb
        buckets = output_bucket(positions.piece_count, self.description.buckets)
        sides = encode(positions, self.features, perspective="mover")
        values = np.hstack([self._accumulators(active) for active in sides], dtype=np.int64)
        for weights, bias in self.layers:
            squares = np.square(values.clip(0, qa))
            sums = np.empty((len(values), bias.shape[1]), np.int64)
            for bucket in np.unique(buckets):
                chosen = buckets == bucket
                sums[chosen] = _divide(squares[chosen] @ weights[bucket].T, qa) + bias[bucket]
            values = _divide(sums, qb)
        return (sums[:, 0] * self.scale / (qa * qb)).astype(np.int64)


def features_of(identity: str, given: Features | None, path: PathLike) -> Features:
    """The feature sets that a stored network was trained on. A user's own function is not stored, so must be given."""
    if given is not None:
        if (other := feature_encoder(given).identity) != identity:
            raise DataError(f"{path}: its features are {identity}, not {other}")
        return given
    try:
        return feature_encoder(identity).features
    except ValueError:
        raise DataError(
            f"{path}: its features, {identity}, are not built in; give them as features= in Python"
        ) from None


def network_file(path: PathLike) -> Path:
    """A network's file, given that, its description, its run's folder or the folder of one of bullet's checkpoints."""
    path = Path(path)
    if path.is_dir():
        is_bullets = (path / _BULLET_FILE_NAME).exists() and not (path / FILE_NAME).exists()
        return path / (_BULLET_FILE_NAME if is_bullets else FILE_NAME)
    return path.with_suffix(".bin") if path.suffix == ".json" else path


def _read_described(path: Path, features: Features | None) -> tuple[bytes, Description, Features]:
    size, beside = path.stat().st_size, description_path(path)
    description, sha256 = read_description(beside)
    if size != description.file_size:
        raise DataError(f"{path}: has {size:,} bytes, but {beside.name} describes {description.file_size:,}")
    data = path.read_bytes()
    if hashlib.sha256(data).hexdigest() != sha256:
        raise DataError(f"{path}: its checksum is not the one in {beside.name}, so it is damaged or another network")
    features = features_of(description.features, features, path)
    if (inputs := feature_encoder(features).inputs) != description.inputs:
        raise DataError(f"{beside}: its features have {inputs} inputs, not {description.inputs}")
    return data, description, features


def load_network(
    path: PathLike, features: Features | None = None, *, stated: NetworkOptions | None = None, **shape: Any
) -> ExportedNetwork:
    """Read a network, given what `network_file` takes. `features` is for a `dp.FeatureSet`, which no file holds.

    A network without a description has the `features`, and the `shape` in keywords such as `hidden=1024, qa=181`.
    Commands give their options as `stated` in place of both.
    """
    path = network_file(path)
    if description_path(path).exists():
        (data, description, features), is_stated = _read_described(path, features), False
    else:
        if path.stat().st_size > _MOST_UNDESCRIBED_BYTES:
            raise DataError(f"{path}: it has no description, and is past the limit of 2 GiB for such a network")
        data, stated = path.read_bytes(), stated or NetworkOptions.from_keywords({"features": features, **shape})
        (description, features), is_stated = describe(path, data, stated), stated.states_shape
    arrays, offset = [], 0
    for part in description.parts:
        stored = np.frombuffer(data, np.dtype(part.type).newbyteorder("<"), math.prod(part.shape), offset)
        arrays.append(stored.astype(part.type).reshape(part.shape))
        offset += part.nbytes
    layers = tuple(map(Layer, arrays[2::2], arrays[3::2]))
    return ExportedNetwork(description, features, arrays[0], arrays[1], layers, is_stated)
