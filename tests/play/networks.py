"""Exported networks that need no training."""

import hashlib

import numpy as np

from datapipe.features.sets import feature_encoder
from datapipe.network.description import Description


def save(path, description, arrays):
    data = b"".join(
        np.asarray(array, part.type).tobytes() for array, part in zip(arrays, description.parts, strict=True)
    )
    path.write_bytes(data.ljust(description.file_size, b"\0"))
    path.with_suffix(".json").write_text(description.text(hashlib.sha256(path.read_bytes()).hexdigest()))
    return path


def random_network(path, features="Chess768", *, hidden=8, buckets=8, seed=0, **options):
    encoder, rng = feature_encoder(features), np.random.default_rng(seed)
    description = Description(
        features=encoder.identity, inputs=encoder.inputs, hidden=hidden, buckets=buckets, **options
    )
    return save(path, description, [rng.integers(-60, 70, part.shape) for part in description.parts])


def material_network(path):
    """One accumulator, which sums the perspective's own material."""
    weights = np.repeat([3, 9, 9, 15, 27, 0, *[0] * 6], 64)
    return save(path, Description(hidden=1, buckets=1), [weights, [100], [127, -127], [0]])
