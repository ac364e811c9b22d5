"""Training the built-in network without dense layers on a processor, in the fused kernels."""

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from datapipe.jit.compile import compile_kernels
from datapipe.jit.floats import FLOATS
from datapipe.network.shape import Shape, output_bucket
from datapipe.network.target import targets
from datapipe.runtime.pool import ThreadPool, thread_count
from datapipe.training.backends import fused_kernels as kernels
from datapipe.training.backends.backend import Backend, Rows
from datapipe.training.backends.strips import Strips, aligned_zeros
from datapipe.training.model.adamw import MEAN_DECAY, SQUARE_DECAY
from datapipe.training.model.network import Loss
from datapipe.training.model.snapshot import Arrays, Snapshot
from datapipe.training.plan import Plan

if TYPE_CHECKING:
    from datapipe.stream.batch import Batch


class _Workspace:
    """The memory that the passes need for batches of one size."""

    def __init__(self, rows: int, width: int, strips: int) -> None:
        self.batch_shape = rows, width
        row, bucket, start, end, self.counts = np.empty((5, rows), np.int64)
        self.entries = kernels.Entries(row, bucket, start, end, np.empty(2 * rows * width, np.int32))
        self.clipped = aligned_zeros(strips, 2 * FLOATS * rows)
        self.terms = np.empty((strips, rows), np.float32)
        self.slopes = np.empty(rows, np.float32)


class FusedBackend(Backend):
    """Its weights are 0 until they are loaded."""

    def __init__(self, shape: Shape, factorised: range, loss: Loss, plan: Plan) -> None:
        compile_kernels(kernels.list_features, kernels.forward, kernels.sum_losses, kernels.backward, kernels.adamw)
        if shape.factoriser:
            compile_kernels(kernels.add_factoriser)
        self._shape, self._loss, self._plan = shape, loss, plan
        self._weights, self._gradients, self._means, self._squares = (Strips(shape, factorised) for _ in range(4))
        self._places, self._strips = self._weights.places, len(self._weights.table)
        self._tables = aligned_zeros(self._strips, self._places.bias) if shape.factoriser else self._weights.table
        self._workspace = _Workspace(0, 0, self._strips)
        self._updates = 0
        self._pool = ThreadPool(thread_count(plan.threads))

    def _for_each(self, count: int, work: Callable[[int], None]) -> None:
        """Each thread, this one too, takes the next number when it is free, since the stream also needs the cores."""
        numbers = iter(range(count))

        def take_numbers() -> None:
            for number in numbers:
                work(number)

        jobs = [self._pool.submit(take_numbers) for _ in range(min(self._pool.threads, count) - 1)]
        take_numbers()
        for job in jobs:
            job.result()

    def _list_features(self, batch: "Batch") -> _Workspace:
        rows, width = batch.white.shape
        if self._workspace.batch_shape != (rows, width):
            self._workspace = _Workspace(rows, width, self._strips)
        space, inputs, highest = self._workspace, self._shape.inputs, [0]
        given = batch.white, batch.black, batch.white_to_move, output_bucket(batch.piece_count, self._shape.buckets)

        def list_group(group: int) -> None:
            next_entry = np.zeros(width + 2, np.int64)
            highest.append(kernels.list_features(group, *given, inputs, space.entries, space.counts, next_entry))

        self._for_each(-(-rows // kernels.GROUP_ROWS), list_group)
        if max(highest) >= inputs:
            raise ValueError(f"the network has {inputs} inputs, but the batch has feature {max(highest)}")
        return space

    def _forward(self, batch: "Batch", wdl: float, factor: float) -> float:
        """The weighted sum of the losses. It leaves in the workspace what the gradient of `factor` times that needs."""
        space, weights = self._list_features(batch), self._weights

        def forward_strip(number: int) -> None:
            strip, table = weights.table[number], self._tables[number]
            if self._shape.factoriser:
                kernels.add_factoriser(strip, self._places, table)
            kernels.forward(strip, table, self._places, space.entries, space.clipped[number], space.terms[number])

        self._for_each(self._strips, forward_strip)
        target = targets(batch.score, batch.result, wdl, self._loss.scale)
        return kernels.sum_losses(
            space.terms, weights.output_bias, space.entries, target, batch.weight, factor, space.slopes
        )

    def _mean_loss(self, batch: "Batch", step: int, share: float) -> float:
        return self._forward(batch, self._loss.wdl_at(self._plan.share_done(step)), share / len(batch)) / len(batch)

    def _backward(self, number: int) -> None:
        space, strip, gradient = self._workspace, self._weights.table[number], self._gradients.table[number]
        kernels.backward(strip, number == 0, self._places, space.entries, space.clipped[number], space.slopes, gradient)

    def train(self, batch: "Batch", step: int) -> float:
        loss, rate = self._mean_loss(batch, step, 1.0), self._plan.rate(step)
        self._updates += 1
        update = kernels.Update(
            kept=1.0 - rate * self._plan.weight_decay,
            rate=rate / (1 - MEAN_DECAY**self._updates),
            root_correction=1 / math.sqrt(1 - SQUARE_DECAY**self._updates),
        )

        def update_strip(number: int) -> None:
            self._backward(number)
            parts = (self._weights, self._gradients, self._means, self._squares)
            strip, gradient, means, squares = (part.table[number] for part in parts)
            kernels.adamw(strip, gradient, means, squares, update)

        self._for_each(self._strips, update_strip)
        return loss

    def total_loss(self, batch: "Batch") -> float:
        return self._forward(batch, self._loss.wdl_at(1.0), 0.0)

    def compute_gradients(self, batch: "Batch", step: int, share: float) -> float:
        loss = self._mean_loss(batch, step, share)
        self._for_each(self._strips, self._backward)
        return loss

    def load(self, snapshot: Snapshot) -> None:
        self._weights.load(snapshot.weights)
        self._means.load(snapshot.means)
        self._squares.load(snapshot.squares)
        self._updates = snapshot.updates

    def snapshot(self, positions: int) -> Snapshot:
        return Snapshot(self._weights.arrays(), self._means.arrays(), self._squares.arrays(), self._updates, positions)

    def gradient(self, name: str, rows: Rows) -> NDArray[Any]:
        return self._gradients.read(name, rows)

    def set_rows(self, name: str, rows: Rows, values: NDArray[Any]) -> None:
        self._weights.write(name, rows, values)

    def set_weights(self, weights: Arrays) -> None:
        for name, values in weights.items():
            self.set_rows(name, slice(None), values)

    def untrained(self) -> Arrays:
        return {}

    def close(self) -> None:
        self._pool.shutdown()
