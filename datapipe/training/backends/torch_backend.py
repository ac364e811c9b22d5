"""Training any model and loss in PyTorch, on a GPU if there is one."""

import copy
import functools
from typing import TYPE_CHECKING, Any

import torch
from numpy.typing import NDArray
from torch import Tensor

from datapipe.training.backends.backend import Backend, Rows
from datapipe.training.model.network import Loss
from datapipe.training.model.optimiser import Optimiser, arrays_of, fill, named_tensors
from datapipe.training.model.snapshot import Arrays, Snapshot
from datapipe.training.model.tensors import tensors_of
from datapipe.training.plan import TrainingJob

if TYPE_CHECKING:
    from datapipe.stream.batch import Batch


class TorchBackend(Backend):
    def __init__(self, job: TrainingJob, device: torch.device, rank: int) -> None:
        self._job, self._device, self._rank = job, device, rank
        self._model = copy.deepcopy(job.model).to(device)
        self._tensors = named_tensors(self._model)
        self._trained = {name: tensor for name, tensor in self._tensors.items() if tensor.requires_grad}
        self._gradients: dict[str, Tensor] = {}

    @functools.cached_property
    def _optimiser(self) -> Optimiser:
        """Made at its first use, since a worker or a judge needs no memory for moments."""
        return Optimiser(self._tensors, self._job.plan.weight_decay)

    def _weighted_loss(self, batch: "Batch", share_done: float) -> Tensor:
        """The sum over the batch."""
        tensors, loss = tensors_of(batch, self._device), self._job.loss
        losses = (loss.at(share_done) if isinstance(loss, Loss) else loss)(self._model(tensors), tensors)
        if losses.numel() != len(batch):
            raise ValueError(f"a loss must give one number for each position, not shape {tuple(losses.shape)}")
        return (losses.reshape(-1) * tensors.weight).sum()

    def train(self, batch: "Batch", step: int) -> Tensor:
        loss = self.compute_gradients(batch, step, 1.0)
        self._optimiser.step(self._job.plan.rate(step), self._gradients)
        return loss

    @torch.no_grad()
    def total_loss(self, batch: "Batch") -> float:
        self._model.eval()
        return float(self._weighted_loss(batch, 1.0))

    def compute_gradients(self, batch: "Batch", step: int, share: float) -> Tensor:
        # Dropout in a user's model then draws the same numbers after a resume.
        on_gpu = self._device.type == "cuda"
        generator = torch.cuda.default_generators[self._device.index] if on_gpu else torch.default_generator
        generator.manual_seed(hash((self._job.stream.seed, self._rank, step)) % 2**64)
        self._model.train()
        loss = self._weighted_loss(batch, self._job.plan.share_done(step)) / len(batch)
        found = torch.autograd.grad(loss * share, list(self._trained.values()), materialize_grads=True)
        # In older releases of PyTorch, the zeros that stand for an unused parameter's gradient require a gradient.
        self._gradients = {name: one.detach().contiguous() for name, one in zip(self._trained, found, strict=True)}
        return loss.detach()

    def load(self, snapshot: Snapshot) -> None:
        self._optimiser.load(snapshot)

    def snapshot(self, positions: int) -> Snapshot:
        return self._optimiser.snapshot(positions)

    def _index(self, rows: Rows) -> Any:
        return rows if isinstance(rows, slice) else torch.as_tensor(rows, device=self._device)

    def gradient(self, name: str, rows: Rows) -> NDArray[Any]:
        return torch.atleast_1d(self._gradients[name])[self._index(rows)].cpu().numpy()

    def set_rows(self, name: str, rows: Rows, values: NDArray[Any]) -> None:
        tensor = torch.atleast_1d(self._tensors[name].detach())
        if tensor.is_cpu:  # PyTorch would copy a read-only array first.
            tensor.numpy()[rows] = values
        else:
            tensor[self._index(rows)] = torch.tensor(values, device=self._device)

    def set_weights(self, weights: Arrays) -> None:
        fill({name: self._tensors[name] for name in weights}, weights)

    def untrained(self) -> Arrays:
        return arrays_of({name: tensor for name, tensor in self._tensors.items() if name not in self._trained})

    def close(self) -> None:
        """PyTorch's threads belong to the process."""
