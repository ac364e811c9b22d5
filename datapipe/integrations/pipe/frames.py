"""The frames that `datapipe pipe` writes. docs/pipe.md gives the layout, and native/datapipe.h reads it."""

import struct
from collections.abc import Iterable, Iterator

import numpy as np

from datapipe.features.sets import FeatureEncoder
from datapipe.integrations.pipe.packing import PackedBatch, Packer

VERSION = 1

_NAME_BYTES = 100
_OPENING = struct.Struct(f"<8s5I{_NAME_BYTES}s")
_FRAME = struct.Struct("<4sI")


def check_features(features: FeatureEncoder) -> None:
    if len(features.name) >= _NAME_BYTES:
        raise ValueError(f"a frame has room for a feature set's name of {_NAME_BYTES - 1} letters")


def frames(batches: Iterable[PackedBatch], packer: Packer, batch_size: int) -> Iterator[bytes | memoryview]:
    """The bytes, in parts, for batches that the packer has filled. Only batches that end well get the end mark."""
    features = packer.features
    sizes = features.inputs, features.width, packer.index.itemsize, batch_size
    yield _OPENING.pack(b"DATAPIPE", VERSION, *sizes, features.name.encode())
    for packed in batches:
        batch = packed.labels
        piece_count = batch.piece_count.astype(np.uint8)
        labels = batch.score, batch.result, batch.weight, packed.counts, piece_count, batch.white_to_move
        yield b"".join([_FRAME.pack(b"ROWS", len(batch)), *(label.data for label in labels)])
        for indices in packed.indices:
            yield indices.view(np.uint8).data
    yield _FRAME.pack(b"DONE", 0)
