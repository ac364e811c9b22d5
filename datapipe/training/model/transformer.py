"""The first layer of an NNUE: for each perspective, the sum of its active features' rows.

On a CPU two kernels do this, because embedding_bag's backward pass sorts every index of the batch first.
"""

from typing import Annotated, Any, TypeAlias

import numba
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from datapipe.jit.compile import BoolArray, Float32Table, Int32Array, Int32Table, kernel
from datapipe.network.shape import FACTORISER_ROWS
from datapipe.training.model.tensors import Tensors

_Sums: TypeAlias = Annotated[NDArray[np.float32], numba.float32[:, :, ::1]]
"""(positions, 2, hidden)"""


@kernel
def _sum_rows(table: Float32Table, active: Int32Table, first: BoolArray, sums: _Sums) -> int:
    """Add each position's rows to the first of its two sums, or the second. Return an index that has no row, or -1."""
    for position in range(len(active)):
        total = sums[position, 0 if first[position] else 1]
        for index in active[position]:
            if index >= len(table):
                return int(index)
            if index >= 0:
                row = table[index]
                for column in range(len(total)):
                    total[column] += row[column]
    return -1


@kernel
def _spread_rows(table: Float32Table, active: Int32Table, first: BoolArray, sums: _Sums) -> None:
    """The transpose of `_sum_rows`, which has checked the indices."""
    for position in range(len(active)):
        total = sums[position, 0 if first[position] else 1]
        for index in active[position]:
            if index >= 0:
                row = table[index]
                for column in range(len(total)):
                    row[column] += total[column]


def _perspectives(batch: Tensors) -> list[tuple[Int32Array, NDArray[np.bool_]]]:
    """Each colour's features, and where that colour is the mover."""
    white_moves = batch.white_to_move.contiguous().numpy()
    return [(batch.white.contiguous().numpy(), white_moves), (batch.black.contiguous().numpy(), ~white_moves)]


class _SumOnCpu(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, weight: Tensor, bias: Tensor, batch: Tensors) -> Tensor:
        context.perspectives, context.shape = _perspectives(batch), weight.shape
        sums = bias.repeat(len(batch.white), 2, 1)
        for active, moves in context.perspectives:
            if (index := _sum_rows(weight.detach().numpy(), active, moves, sums.numpy())) >= 0:
                raise ValueError(f"the network has {len(weight)} inputs, but the batch has feature {index}")
        return sums

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor, None]:
        table, gradient = gradient.new_zeros(context.shape), gradient.contiguous()
        for active, moves in context.perspectives:
            _spread_rows(table.numpy(), active, moves, gradient.numpy())
        return table, gradient.sum((0, 1)), None


class FeatureTransformer(nn.Module):
    """Gives (positions, 2 * hidden): the mover's accumulator, then the opponent's.

    A parameter server sends only the rows that the stream's batch touches, so give it that batch's own indices.
    `factorised` are the inputs that share a factoriser: the `n`th of them also uses row `n % 768` of that table.
    """

    factorised = range(0)

    def __init__(self, inputs: int, hidden: int, *, factorised: range = range(0)) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.randn(inputs, hidden) * 0.03)
        self.bias = nn.Parameter(torch.full((hidden,), 0.25))  # Inside the clipped range, where there is a gradient.
        if factorised:
            self.factorised = factorised
            # The buckets start alike, so one that is seldom seen evaluates as the others do.
            own_rows = self.weight.detach()[factorised.start : factorised.stop]
            self.factoriser = nn.Parameter(own_rows[:FACTORISER_ROWS].clone())
            own_rows.zero_()

    def _table(self) -> Tensor:
        """Each input's whole row."""
        if not self.factorised:
            return self.weight
        shared = self.factoriser.repeat(len(self.factorised) // FACTORISER_ROWS, 1)
        around = self.factorised.start, len(self.weight) - self.factorised.stop
        return self.weight + nn.functional.pad(shared, (0, 0, *around))

    def merge_factoriser(self) -> None:
        """Add the factoriser, if there is one, into the rows that share it, and remove it."""
        if self.factorised:
            self.weight = nn.Parameter(self._table().detach())
            self.factorised = range(0)
            del self.factoriser

    def forward(self, batch: Tensors) -> Tensor:
        table = self._table()
        if table.is_cpu and table.dtype == torch.float32:
            return _SumOnCpu.apply(table, self.bias, batch).flatten(1)
        white, black = self._sum(table, batch.white), self._sum(table, batch.black)
        return torch.where(batch.white_to_move[:, None], torch.cat([white, black], 1), torch.cat([black, white], 1))

    def _sum(self, table: Tensor, active: Tensor) -> Tensor:
        real = active >= 0
        counts = real.sum(1, dtype=active.dtype)
        starts = counts.cumsum(0, dtype=active.dtype) - counts
        return nn.functional.embedding_bag(active[real], table, starts, mode="sum") + self.bias


@kernel
def _mark(active: Int32Table, touched: BoolArray) -> None:
    for index in active.flat:
        touched[min(max(int(index) + 1, 0), len(touched) - 1)] = True


def touched_rows(white: Int32Array, black: Int32Array, inputs: int) -> NDArray[np.bool_]:
    """Which features are active somewhere in a batch."""
    touched = np.zeros(inputs + 2, np.bool_)  # The ends take the padding, and any index that is too high.
    _mark(white, touched)
    _mark(black, touched)
    return touched[1:-1]
