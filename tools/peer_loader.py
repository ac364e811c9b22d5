"""Calling nnue-pytorch's built loader through the C interface that it has at commit 9f72946."""

import ctypes
import dataclasses
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from datapipe.nnue_pytorch import DataloaderSkipConfig

_LATE_OPENINGS = {
    "soft_early_fen_skipping": 32,
    "ply_y1": 0.025,
    "ply_x2": 22,
    "ply_y2": 0.05,
    "ply_x3": 25.5,
    "ply_y3": 0.2,
}
SETTINGS = {
    "default": DataloaderSkipConfig(),
    "none": DataloaderSkipConfig(filtered=False, wld_filtered=False, soft_early_fen_skipping=0),
    "heavy": DataloaderSkipConfig(
        random_fen_skipping=10, early_fen_skipping=16, pc_y4=0.8, ply_x4=28, **_LATE_OPENINGS
    ),
    "production": DataloaderSkipConfig(  # As in examples/stockfish.toml.
        random_fen_skipping=10,
        early_fen_skipping=18,
        pc_y0=-0.2,
        pc_y1=0.45,
        pc_y3=0.95,
        ply_x4=29.5,
        ply_y4=0.8,
        **_LATE_OPENINGS,
    ),
}


class PeerBatch(NamedTuple):
    """Views of the library's memory, which hold until the next batch is asked for."""

    white_to_move: np.ndarray
    white: np.ndarray
    black: np.ndarray
    outcome: np.ndarray
    score: np.ndarray
    piece_count: np.ndarray


def _structure(**types: type) -> type[ctypes.Structure]:
    return type("Structure", (ctypes.Structure,), {"_fields_": list(types.items())})


_Int, _Ints, _Floats = ctypes.c_int, ctypes.POINTER(ctypes.c_int), ctypes.POINTER(ctypes.c_float)
_C_TYPES = {"bool": ctypes.c_bool, "int": _Int, "float": ctypes.c_double}
# The library wants the switches and numbers in another order than the trainer's dataclass has them.
_OPTIONS = {field.name: _C_TYPES[field.type.__name__] for field in dataclasses.fields(DataloaderSkipConfig)}
_OPTIONS = {"filtered": ctypes.c_bool, "random_fen_skipping": _Int} | _OPTIONS
del _OPTIONS["exact_piece_counts"]  # It is our own.
_Options, _Ranks = _structure(**_OPTIONS), _structure(rank=_Int, world_size=_Int)
_Batch = _structure(
    input_count=_Int, rows=_Int, white_to_move=_Floats, outcome=_Floats, score=_Floats, white_sum=_Int, black_sum=_Int,
    width=_Int, white=_Ints, black=_Ints, piece_count=_Ints,
)  # fmt: skip


def peer_batches(
    library: Path,
    files: Sequence[Path],
    settings: DataloaderSkipConfig,
    features: str,
    *,
    threads: int,
    batch_size: int,
) -> Iterator[PeerBatch]:
    """One pass over the files."""
    peer = ctypes.CDLL(os.fspath(library.resolve()))
    create, fetch, destroy = (
        peer.create_sparse_batch_stream,
        peer.fetch_next_sparse_batch,
        peer.destroy_sparse_batch_stream,
    )
    create.argtypes = [
        ctypes.c_char_p,
        _Int,
        _Int,
        ctypes.POINTER(ctypes.c_char_p),
        _Int,
        ctypes.c_bool,
        _Options,
        _Ranks,
    ]
    create.restype, fetch.restype = ctypes.c_void_p, ctypes.POINTER(_Batch)
    fetch.argtypes = destroy.argtypes = [ctypes.c_void_p]

    paths = (ctypes.c_char_p * len(files))(*(os.fsencode(file) for file in files))
    options = _Options(*(getattr(settings, name) for name in _OPTIONS))
    stream = create(features.encode(), threads, len(paths), paths, batch_size, False, options, _Ranks(0, 1))
    try:
        while pointer := fetch(stream):
            batch = pointer.contents
            shapes = dict.fromkeys(PeerBatch._fields, (batch.rows,)) | dict.fromkeys(
                ("white", "black"), (batch.rows, batch.width)
            )
            yield PeerBatch(*(np.ctypeslib.as_array(getattr(batch, name), shape) for name, shape in shapes.items()))
            peer.destroy_sparse_batch(pointer)
    finally:
        destroy(stream)
