"""A copy of the model in the quickest backend that can train it, and one rank's share of the stream."""

from typing import TYPE_CHECKING, Any, cast

import torch

from datapipe.errors import RunError
from datapipe.training.backends.backend import Backend
from datapipe.training.backends.fused import FusedBackend
from datapipe.training.backends.torch_backend import TorchBackend
from datapipe.training.model.network import Loss, Network, built_in_shape
from datapipe.training.model.tensors import best_device
from datapipe.training.plan import TrainingJob

if TYPE_CHECKING:
    from datapipe.stream.batch import Batch


def backend_for(job: TrainingJob, rank: int = 0, rank_on_node: int = 0) -> Backend:
    """Give it weights before using it."""
    device, shape = best_device(rank_on_node), built_in_shape(job.model)
    plain = all(tensor.requires_grad and tensor.dtype == torch.float32 for tensor in job.model.parameters())
    if device.type == "cpu" and shape and not shape.dense and plain and type(job.loss) is Loss:
        return FusedBackend(shape, cast(Network, job.model).transformer.factorised, job.loss, job.plan)
    return TorchBackend(job, device, rank)


class Learner:
    def __init__(self, job: TrainingJob, state: Any, rank: int = 0, world_size: int = 1, rank_on_node: int = 0) -> None:
        self.backend = backend_for(job, rank, rank_on_node)
        self.batches = job.stream.open(threads=job.plan.threads, rank=rank, world_size=world_size, state=state)

    def next_batch(self) -> "Batch":
        try:
            return next(self.batches)
        except StopIteration:
            raise RunError("the recipe's last stage has ended; give it more rows, or none to go on for ever") from None

    def close(self) -> None:
        self.batches.close()
        self.backend.close()
