"""A batch as networks and losses take it."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from datapipe.board.positions import Positions
from datapipe.features.encode import encode
from datapipe.features.sets import Features
from datapipe.stream.batch import Batch


class Tensors(NamedTuple):
    """The arrays of a `Batch`, on the network's device."""

    white: Tensor
    black: Tensor
    white_to_move: Tensor
    piece_count: Tensor
    score: Tensor
    result: Tensor
    weight: Tensor


def batch_of(positions: Positions, features: Features) -> Batch:
    """The positions as they are, each with a weight of 1."""
    labels = positions.score, positions.result, np.ones(len(positions), np.float32)
    return Batch(*encode(positions, features), *labels, positions.white_to_move, positions.piece_count, positions)


def tensors_of(batch: Batch, device: torch.device | str = "cpu") -> Tensors:
    return Tensors(*(torch.as_tensor(getattr(batch, name), device=device) for name in Tensors._fields))


def best_device(rank_on_node: int = 0) -> torch.device:
    """The roles of one node take its GPUs in turn."""
    if torch.cuda.is_available():
        return torch.device("cuda", rank_on_node % torch.cuda.device_count())
    return torch.device("cpu")
