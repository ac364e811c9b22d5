"""AdamW on named tensors, with a state that passes to and from a `Snapshot`."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn
from torch.optim.adamw import adamw

from datapipe.training.model.adamw import EPSILON, MEAN_DECAY, SQUARE_DECAY
from datapipe.training.model.snapshot import Arrays, Snapshot


def named_tensors(model: nn.Module) -> dict[str, Tensor]:
    return {**dict(model.named_parameters()), **dict(model.named_buffers())}


def arrays_of(tensors: Mapping[str, Tensor]) -> Arrays:
    return {name: tensor.detach().to("cpu", copy=True).numpy() for name, tensor in tensors.items()}


def fill(tensors: Mapping[str, Tensor], arrays: Arrays) -> None:
    for name, tensor in tensors.items():
        tensor.detach().copy_(torch.tensor(arrays[name]))


class Optimiser:
    """Trains those of `tensors` that require a gradient."""

    def __init__(self, tensors: Mapping[str, Tensor], weight_decay: float = 0.0) -> None:
        self._tensors = tensors
        self._weight_decay = weight_decay
        self._trained = {name: tensor for name, tensor in tensors.items() if tensor.requires_grad}
        self._means = {name: torch.zeros_like(tensor) for name, tensor in self._trained.items()}
        self._squares = {name: torch.zeros_like(tensor) for name, tensor in self._trained.items()}
        self._updates = 0

    def load(self, snapshot: Snapshot) -> None:
        fill(self._tensors, snapshot.weights)
        fill(self._means, snapshot.means)
        fill(self._squares, snapshot.squares)
        self._updates = snapshot.updates

    def snapshot(self, positions: int = 0) -> Snapshot:
        weights, means, squares = map(arrays_of, (self._tensors, self._means, self._squares))
        return Snapshot(weights, means, squares, self._updates, positions)

    @torch.no_grad()
    def step(self, rate: float, gradients: Mapping[str, Tensor]) -> None:
        adamw(
            list(self._trained.values()),
            [gradients[name] for name in self._trained],
            list(self._means.values()),
            list(self._squares.values()),
            [],
            [torch.full((), float(self._updates), device=tensor.device) for tensor in self._trained.values()],
            fused=True,
            amsgrad=False,
            beta1=MEAN_DECAY,
            beta2=SQUARE_DECAY,
            lr=rate,
            weight_decay=self._weight_decay,
            eps=EPSILON,
            maximize=False,
        )
        self._updates += 1
