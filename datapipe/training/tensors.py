"""A batch as networks and losses take it."""

from typing import TYPE_CHECKING, NamedTuple

import torch
from torch import Tensor

if TYPE_CHECKING:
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


def tensors_of(batch: "Batch", device: torch.device | str = "cpu") -> Tensors:
    return Tensors(*(torch.as_tensor(getattr(batch, name), device=device) for name in Tensors._fields))


def best_device(rank: int = 0) -> torch.device:
    return torch.device("cuda", rank % torch.cuda.device_count()) if torch.cuda.is_available() else torch.device("cpu")
