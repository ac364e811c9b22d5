"""A `Network` in 16-bit integers, laid out as bullet's simple example gives a network to engines."""

import numpy as np
import torch
from torch import Tensor

from datapipe.errors import RunError
from datapipe.sample import sample_path
from datapipe.stream.recipe import Stream
from datapipe.training.network import MAX_OUTPUT_WEIGHT, Network
from datapipe.training.optimiser import fill, named_tensors
from datapipe.training.snapshot import Arrays
from datapipe.training.tensors import tensors_of

QA = 255
QB = 64

_CALIBRATION_ROWS = 32768
_DAMPING = 0.01  # Holds a weight near its float value where the positions say little about it.


def can_export(weights: Arrays, features: str) -> bool:
    hidden, buckets = (np.size(weights.get(name, ())) for name in ("transformer.bias", "output.bias"))
    shapes = {"transformer.weight": (768, hidden), "transformer.bias": (hidden,)}
    shapes |= {"output.weight": (buckets, 2 * hidden), "output.bias": (buckets,)}
    return features == "Chess768" and {name: array.shape for name, array in weights.items()} == shapes


def _round_output(weights: Tensor, bias: Tensor, activations: Tensor, wanted: Tensor) -> tuple[Tensor, Tensor]:
    """One bucket's weights as multiples of 1 / QB, and its bias, so that the outputs stay near `wanted`.

    Steps of 1 / 64 are coarse. So the weights are rounded in turn, and those still free make up for each one's error
    as well as least squares can (Babai's nearest plane).
    """
    inputs = torch.cat([activations, activations.new_ones(len(activations), 1)], 1).double()
    free = torch.cat([weights, bias[None]]).double()
    gram = inputs.T @ inputs
    gram.diagonal().add_(_DAMPING * gram.diagonal().mean() + 1)
    inverse = torch.cholesky_inverse(torch.linalg.cholesky(gram))
    free += inverse @ (inputs.T @ (wanted - inputs @ free))
    for place, row in enumerate(torch.linalg.cholesky(inverse, upper=True)[:-1]):
        rounded = (free[place].clamp(-MAX_OUTPUT_WEIGHT, MAX_OUTPUT_WEIGHT) * QB).round() / QB
        free -= (free[place] - rounded) / row[place] * row
    return free[:-1], free[-1]


@torch.no_grad()
def quantised(weights: Arrays) -> bytes:
    """Feature weights, their bias, output weights and their bias; then zeros up to a multiple of 64 bytes."""
    network = Network(hidden=len(weights["transformer.bias"]), buckets=len(weights["output.bias"]))
    fill(named_tensors(network), weights)
    # The bundled games serve, since a coordinator may have no data of its own.
    with Stream(sample_path(), batch_size=_CALIBRATION_ROWS, features="Chess768", match=None).open(epochs=1) as batches:
        batch = tensors_of(next(batches))
    wanted, buckets = network(batch), network.bucket(batch.piece_count)
    transformer, output = network.transformer, network.output
    for tensor in transformer.parameters():
        tensor.mul_(QA).round_().div_(QA)
    activations = network.activations(batch)
    for bucket, (row, bias) in enumerate(zip(output.weight, output.bias, strict=True)):
        chosen = buckets == bucket
        output.weight[bucket], output.bias[bucket] = _round_output(row, bias, activations[chosen], wanted[chosen])
    parts = (transformer.weight * QA, transformer.bias * QA, output.weight * QB, output.bias * QA * QB)
    numbers = np.rint(np.concatenate([part.numpy().ravel() for part in parts]))
    if not np.abs(numbers).max() < 2**15:
        raise RunError("the network's weights are too large to export in 16 bits; try a lower learning rate")
    data = numbers.astype("<i2").tobytes()
    return data + bytes(-len(data) % 64)
