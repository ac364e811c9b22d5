"""A `Network` in 16-bit integers, laid out as bullet's simple example gives a network to engines."""

import numpy as np

from datapipe.errors import RunError
from datapipe.training.network import MAX_OUTPUT_WEIGHT
from datapipe.training.snapshot import Arrays

QA = 255
QB = 64

_NAMES = {"transformer.weight", "transformer.bias", "output.weight", "output.bias"}


def can_export(weights: Arrays, features: str) -> bool:
    return features == "Chess768" and weights.keys() == _NAMES


def quantised(weights: Arrays) -> bytes:
    """Feature weights, their bias, output weights and their bias; then zeros up to a multiple of 64 bytes."""
    parts = (
        weights["transformer.weight"] * QA,
        weights["transformer.bias"] * QA,
        weights["output.weight"].clip(-MAX_OUTPUT_WEIGHT, MAX_OUTPUT_WEIGHT) * QB,
        weights["output.bias"] * QA * QB,
    )
    numbers = np.rint(np.concatenate([part.ravel() for part in parts]))
    if np.abs(numbers).max() >= 2**15:
        raise RunError("the network's weights are too large to export in 16 bits; try a lower learning rate")
    data = numbers.astype("<i2").tobytes()
    return data + bytes(-len(data) % 64)
