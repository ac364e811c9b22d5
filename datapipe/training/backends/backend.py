"""What training asks of the code that holds a model's numbers: the fused kernels, or PyTorch."""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any, SupportsFloat, TypeAlias

from numpy.typing import NDArray

from datapipe.training.model.snapshot import Arrays, Snapshot

if TYPE_CHECKING:
    from datapipe.stream.batch import Batch

Rows: TypeAlias = slice | NDArray[Any]
"""Indices into a parameter's first dimension. A scalar parameter counts as one row."""


class Backend(ABC):
    """A copy of a job's model, with its gradients and its optimiser."""

    @abstractmethod
    def load(self, snapshot: Snapshot) -> None:
        """Take the weights and the optimiser's state."""

    @abstractmethod
    def snapshot(self, positions: int) -> Snapshot: ...

    @abstractmethod
    def train(self, batch: "Batch", step: int) -> SupportsFloat:
        """Make one update, and return the batch's mean loss. It may be a tensor, so that a GPU is not waited for."""

    @abstractmethod
    def total_loss(self, batch: "Batch") -> float:
        """The weighted sum of the positions' losses. Under a `wdl` schedule it uses the last share."""

    @abstractmethod
    def compute_gradients(self, batch: "Batch", step: int, share: float) -> SupportsFloat:
        """Find the gradients of `share` of the batch's mean loss, and return that mean."""

    @abstractmethod
    def gradient(self, name: str, rows: Rows) -> NDArray[Any]:
        """Some rows of the last gradient of a parameter. Later calls do not change the array."""

    @abstractmethod
    def set_rows(self, name: str, rows: Rows, values: NDArray[Any]) -> None:
        """Replace some rows of a parameter."""

    @abstractmethod
    def set_weights(self, weights: Arrays) -> None:
        """Replace whole parameters or buffers."""

    @abstractmethod
    def untrained(self) -> Arrays:
        """The buffers and frozen parameters."""

    @abstractmethod
    def close(self) -> None: ...
