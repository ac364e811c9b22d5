"""Parameters in the order of memory that the fused kernels use, and the way to and from a checkpoint's arrays."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from datapipe.jit.compile import Float32Table
from datapipe.jit.floats import FLOATS
from datapipe.network.shape import FACTORISER_ROWS, MOST_BUCKETS, Shape
from datapipe.training.backends.backend import Rows
from datapipe.training.backends.fused_kernels import Places
from datapipe.training.model.snapshot import Arrays

_ALL = slice(None)
_TABLE = "transformer.weight"


def aligned_zeros(rows: int, length: int) -> Float32Table:
    """It starts at a cache line, so that no vector lies across two."""
    memory = np.zeros(rows * length + FLOATS, np.float32)
    start = -memory.ctypes.data // memory.itemsize % FLOATS
    return memory[start : start + rows * length].reshape(rows, length)


class Strips:
    """A number for each weight of a network: the weight itself, its gradient, or one of its moments."""

    def __init__(self, shape: Shape, factorised: range) -> None:
        self._hidden, self._shapes = shape.hidden, shape.parameters()
        rows = [shape.inputs, 1, 1, 2 * shape.buckets, MOST_BUCKETS // FLOATS, FACTORISER_ROWS * shape.factoriser]
        *starts, length = (FLOATS * np.cumsum(rows)).tolist()
        self.places = places = Places._make([*starts, FLOATS * factorised.start, FLOATS * factorised.stop])
        self.table = aligned_zeros(-(-shape.hidden // FLOATS), length)
        self.output_bias = self.table[0, places.output_bias : places.output_bias + shape.buckets]
        spans = {
            _TABLE: (0, places.padding),
            "transformer.bias": (places.bias, places.output),
            "transformer.factoriser": (places.factoriser, length),
            "output.weight": (places.output, places.output_bias),
        }
        self._views = {  # Each is (rows, strips, 16).
            name: self.table[:, start:end].reshape(len(self.table), -1, FLOATS).swapaxes(0, 1)
            for name, (start, end) in spans.items()
        }

    def _gather(self, name: str, rows: Rows) -> Float32Table:
        chosen = self._views[name][rows]
        return np.array(chosen, order="C").reshape(len(chosen), len(self.table) * FLOATS)[:, : self._hidden]

    def _scatter(self, name: str, rows: Rows, values: Float32Table) -> None:
        if spare := -self._hidden % FLOATS:
            values = np.pad(values, ((0, 0), (0, spare)))
        self._views[name][rows] = values.reshape(len(values), len(self.table), FLOATS)

    def read(self, name: str, rows: Rows = _ALL) -> NDArray[Any]:
        """A copy of some rows of a parameter."""
        if name == _TABLE:  # It is large, so only the wanted rows are copied.
            return np.ascontiguousarray(self._gather(name, rows))
        whole = self.output_bias if name == "output.bias" else self._gather(name, _ALL).reshape(self._shapes[name])
        return whole[rows].copy()

    def write(self, name: str, rows: Rows, values: NDArray[Any]) -> None:
        if name == _TABLE:
            self._scatter(name, rows, values)
        elif name == "output.bias":
            self.output_bias[rows] = values
        else:
            whole = self.read(name)
            whole[rows] = values
            self._scatter(name, _ALL, whole.reshape(-1, self._hidden))

    def arrays(self) -> Arrays:
        return {name: self.read(name) for name in self._shapes}

    def load(self, arrays: Arrays) -> None:
        for name in self._shapes:
            self.write(name, _ALL, arrays[name])
