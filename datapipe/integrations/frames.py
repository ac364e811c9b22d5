"""The frames that `datapipe pipe` writes. docs/pipe.md gives the layout, and native/datapipe.h reads it."""

import struct
from collections.abc import Iterable, Iterator

import numpy as np

from datapipe.features.sets import FeatureSet
from datapipe.stream.batch import Batch

VERSION = 1

_NAME_BYTES = 100
_OPENING = struct.Struct(f"<8s5I{_NAME_BYTES}s")
_FRAME = struct.Struct("<4sI")
_SHORT_INPUTS = 1 << 15  # Up to here indices travel in 16 bits: a pipe's cost is its bytes.


def check_features(features: FeatureSet) -> None:
    if len(features.name) >= _NAME_BYTES:
        raise ValueError(f"a frame has room for a feature set's name of {_NAME_BYTES - 1} letters")


def frames(batches: Iterable[Batch], features: FeatureSet, batch_size: int) -> Iterator[bytes | memoryview]:
    """The bytes, in parts that each last until the next is asked for. Only batches that end well get the end mark."""
    index = np.dtype("<i2" if features.inputs <= _SHORT_INPUTS else "<i4")
    sizes = features.inputs, features.width, index.itemsize, batch_size
    yield _OPENING.pack(b"DATAPIPE", VERSION, *sizes, features.name.encode())
    narrowed = np.empty((batch_size, features.width), index)
    for batch in batches:
        yield _FRAME.pack(b"ROWS", len(batch))
        for indices in (batch.white, batch.black):
            if indices.dtype != index:
                narrowed[: len(batch)] = indices
                indices = narrowed[: len(batch)]
            yield indices.data.cast("B")
        labels = batch.score, batch.result, batch.weight, batch.piece_count.astype(np.uint8), batch.white_to_move
        yield b"".join(label.data for label in labels)
    yield _FRAME.pack(b"DONE", 0)
