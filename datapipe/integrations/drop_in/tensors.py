"""nnue-pytorch's batch: us, them, white's indices, black's indices, outcome, score and piece count."""

from collections.abc import Sequence
from typing import Self, TypeAlias

import numpy as np

from datapipe.board.positions import Positions
from datapipe.features.encode import encode
from datapipe.integrations.pytorch import Device, move, torch
from datapipe.stream.batch import Batch

Tensors: TypeAlias = tuple[torch.Tensor, ...]


def feature_name(name: str) -> str:
    """A `^` marks a set that the trainer factorises, which leaves its inputs as they are."""
    return name.replace("^", "")


def tensors_of(batch: Batch, device: Device, pin: bool) -> Tensors:
    """On the CPU, the indices, scores and piece counts are the batch's own memory."""
    us = batch.white_to_move.astype(np.float32)[:, None]
    outcome = (batch.result[:, None] + 1) / 2
    arrays = us, 1 - us, batch.white, batch.black, outcome, batch.score[:, None], batch.piece_count
    return tuple(move(torch.from_numpy(array), device, pin) for array in arrays)


class SparseBatchPtr:
    """Stands in for a ctypes pointer: callers write `batch.contents.get_tensors(device)`."""

    def __init__(self, batch: Batch) -> None:
        self._batch, self.size = batch, len(batch)

    @property
    def contents(self) -> Self:
        return self

    def get_tensors(self, device: Device, use_pinned_memory: bool = False) -> Tensors:
        """Each call gives tensors of its own."""
        return tuple(
            move(tensor.clone(), device, use_pinned_memory) for tensor in tensors_of(self._batch, "cpu", False)
        )


def get_sparse_batch_from_fens(
    feature_set: str, fens: Sequence[str], scores: Sequence[int], plies: Sequence[int], results: Sequence[int]
) -> SparseBatchPtr:
    """Scores and results (-1, 0 or 1) are the mover's. No tensor depends on the plies."""
    if len({len(fens), len(scores), len(plies), len(results)}) > 1:
        counts = f"{len(fens)} FENs, {len(scores)} scores, {len(plies)} plies and {len(results)} results"
        raise ValueError(f"each FEN needs a score, a ply and a result, but there are {counts}")
    positions = Positions.from_fens(fens)
    white, black = encode(positions, feature_name(feature_set))
    score, result, weight = np.array([scores, results, np.ones(len(fens))], np.float32)
    return SparseBatchPtr(
        Batch(white, black, score, result, weight, positions.white_to_move, positions.piece_count, positions)
    )


def destroy_sparse_batch(batch: SparseBatchPtr) -> None:
    """There is nothing to do: a batch's memory goes with its last reference."""
