"""Writing a `Network` in integers, laid out as bullet gives a network to engines, with its description."""

import copy
import functools
import hashlib
import warnings
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from datapipe.atomic import whole_file
from datapipe.board.positions import Positions
from datapipe.checks import whole_number
from datapipe.errors import RunError
from datapipe.features.sets import Features, feature_encoder
from datapipe.files.guard import check_outputs
from datapipe.files.read import read
from datapipe.io.paths import PathLike
from datapipe.network.description import Description, Part, description_path
from datapipe.network.shape import MAX_OUTPUT_WEIGHT, MOST_SCALE, usual_qb
from datapipe.network.undescribed import padded
from datapipe.sample import sample_path
from datapipe.training.model.checkpoint import checkpoint_file
from datapipe.training.model.network import built_in_shape, squared_clip
from datapipe.training.model.tensors import batch_of, tensors_of
from datapipe.training.model.trained import TrainedNetwork, load_trained

_CALIBRATION_STRIDE = 13  # It is odd, so that both sides are to move.
_DAMPING = 0.01  # Holds a weight near its float value where the positions say little about it.


@dataclass(frozen=True, kw_only=True)
class Quantisation:
    qa: int = 255
    """What the transformer's weights are multiplied by."""
    qb: int | None = None
    """What the later layers' weights are multiplied by. By default 64, or 1024 with dense layers."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "qa", whole_number("qa", self.qa, 1, MOST_SCALE))
        if self.qb is not None:
            object.__setattr__(self, "qb", whole_number("qb", self.qb, 1, MOST_SCALE))


@functools.cache
def _calibration_positions() -> Positions:
    """The bundled games serve, since a coordinator may have no data of its own.

    They are taken in the order of their file and not from a stream, so that no change to streams changes an export.
    """
    return Positions.concatenate(read(sample_path(), threads=1))[::_CALIBRATION_STRIDE]


def _round_layer(weights: Tensor, bias: Tensor, activations: Tensor, wanted: Tensor, qb: int) -> None:
    """Make one bucket's weights multiples of 1 / qb, and move its bias, so that the outputs stay near `wanted`.

    Steps of 1 / 64 are coarse. So the weights are rounded in turn, and those still free make up for each one's error
    as well as least squares can (Babai's nearest plane).
    """
    inputs = torch.cat([activations, activations.new_ones(len(activations), 1)], 1).double()
    free = torch.cat([weights.T.clamp(-MAX_OUTPUT_WEIGHT, MAX_OUTPUT_WEIGHT), bias[None]]).double()
    gram = inputs.T @ inputs
    gram.diagonal().add_(_DAMPING * gram.diagonal().mean() + 1)
    inverse = torch.cholesky_inverse(torch.linalg.cholesky(gram))
    free += inverse @ (inputs.T @ (wanted - inputs @ free))
    largest = int(MAX_OUTPUT_WEIGHT * qb)
    for place, row in enumerate(torch.linalg.cholesky(inverse, upper=True)[:-1]):
        rounded = (free[place] * qb).round().clamp(-largest, largest) / qb
        free -= torch.outer(row, (free[place] - rounded) / row[place])
    weights[:], bias[:] = free[:-1].T, free[-1]


@torch.no_grad()
def _rounded_parameters(network: TrainedNetwork, qa: int, qb: int) -> dict[str, Tensor]:
    """Still in floats. Each layer makes up for the rounding of those before it."""
    exact, model = network.model, copy.deepcopy(network.model)
    batch = tensors_of(batch_of(_calibration_positions(), network.features))
    bucket, buckets = model.bucket(batch.piece_count), model.output.out_features
    model.transformer.merge_factoriser()
    for tensor in model.transformer.parameters():
        tensor.mul_(qa).round_().div_(qa)
    wanted, sums = exact.transformer(batch), model.transformer(batch)
    if (largest := float(sums.abs().max()) * qa) >= 2**15:
        message = f"an accumulator reaches {largest:,.0f}, so an engine needs more than 16 bits for it, or a lower qa"
        warnings.warn(message, RuntimeWarning, stacklevel=1)
    for exact_layer, layer in zip([*exact.dense, exact.output], [*model.dense, model.output], strict=True):
        wanted, activations = exact.layer_sums(exact_layer, squared_clip(wanted), bucket), squared_clip(sums)
        weights, biases = (tensor.chunk(buckets) for tensor in layer.parameters())
        for number in range(buckets):
            chosen = bucket == number
            _round_layer(weights[number], biases[number], activations[chosen], wanted[chosen], qb)
        sums = model.layer_sums(layer, activations, bucket)
    parameters = {name: tensor.detach() for name, tensor in model.named_parameters()}
    for number in range(len(model.dense)):  # An engine's division rounds down, and half a unit makes it the nearest.
        parameters[f"dense.{number}.bias"] += 0.5 / qa
    return parameters


def _stored(part: Part, values: Tensor, path: PathLike) -> bytes:
    numbers, limits = np.rint(values.double().numpy() * part.multiplier).ravel(), np.iinfo(part.type)
    if not limits.min <= numbers.min() <= numbers.max() <= limits.max:
        worst = numbers[np.abs(numbers).argmax()] / part.multiplier
        raise RunError(
            f"{path}: {part.name} holds {worst:.4g}, and {part.multiplier} times that does not fit {part.type}; "
            "export with a lower --qa or --qb, or train with a lower learning rate"
        )
    return numbers.astype(np.dtype(part.type).newbyteorder("<")).tobytes()


def write_network(network: TrainedNetwork, path: PathLike, quantisation: Quantisation) -> Description:
    """Write the network at `path` and its description beside it, or neither."""
    if Path(path).suffix.lower() == ".json":
        raise ValueError(f"{path}: the description gets the suffix .json, so give the network another, such as .bin")
    shape = built_in_shape(network.model)
    assert shape is not None
    description = Description(
        features=feature_encoder(network.features).identity,
        inputs=shape.inputs,
        hidden=shape.hidden,
        buckets=shape.buckets,
        dense=shape.dense,
        qa=quantisation.qa,
        qb=quantisation.qb or usual_qb(shape.dense),
        scale=network.scale,
    )
    parameters = _rounded_parameters(network, description.qa, description.qb)
    data = padded(b"".join(_stored(part, parameters[part.name], path) for part in description.parts), description)
    with whole_file(path) as file, whole_file(description_path(path)) as beside:
        file.write(data)
        beside.write(description.text(hashlib.sha256(data).hexdigest()).encode())
    return description


def export_network(
    checkpoint: PathLike,
    path: PathLike,
    *,
    quantisation: Quantisation | None = None,
    features: Features | None = None,
) -> Description:
    """Export a checkpoint, given its file or its run's folder. `features` is for a `dp.FeatureSet`."""
    check_outputs([path, description_path(path)], [checkpoint_file(checkpoint)], force=True)
    return write_network(load_trained(checkpoint, features), path, quantisation or Quantisation())
