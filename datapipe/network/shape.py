"""Facts about the built-in network that its PyTorch form, its kernels and its exported form share."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from datapipe.checks import whole_number

MAX_OUTPUT_WEIGHT = 127 / 64
"""Engines multiply a quantised weight by an activation of up to 255 in 16 bits. It holds for dense layers too."""

FACTORISER_ROWS = 768
MOST_HIDDEN = 4096
MOST_BUCKETS = 32
MOST_SCALE = 2**15 - 1
"""Of `qa` and `qb`."""
_MOST_DENSE_LAYERS = 8
_MOST_DENSE_WIDTH = 1024


class Shape(NamedTuple):
    """Apart from `inputs`, these are the options of `Network`."""

    inputs: int
    hidden: int
    buckets: int
    dense: tuple[int, ...]
    factoriser: bool

    def parameters(self) -> dict[str, tuple[int, ...]]:
        """The shape of each parameter, by its name in a checkpoint."""
        shapes = {"transformer.weight": (self.inputs, self.hidden), "transformer.bias": (self.hidden,)}
        if self.factoriser:
            shapes["transformer.factoriser"] = (FACTORISER_ROWS, self.hidden)
        for name, inputs, outputs in layers_of(self.hidden, self.dense):
            shapes |= {f"{name}.weight": (self.buckets * outputs, inputs), f"{name}.bias": (self.buckets * outputs,)}
        return shapes


def check_sizes(hidden: int, buckets: int, dense: Sequence[int]) -> None:
    whole_number("hidden", hidden, 1, MOST_HIDDEN)
    whole_number("buckets", buckets, 1, MOST_BUCKETS)
    whole_number("the number of dense layers", len(dense), 0, _MOST_DENSE_LAYERS)
    for width in dense:
        whole_number("a dense layer's width", width, 1, _MOST_DENSE_WIDTH)


def usual_qb(dense: Sequence[int]) -> int:
    """With 64 an output weight fits 8 bits. Dense layers need finer steps."""
    return 1024 if dense else 64


def layers_of(hidden: int, dense: tuple[int, ...]) -> list[tuple[str, int, int]]:
    """The layers after the transformer: each one's name, its inputs, and its outputs for one bucket."""
    names = [*(f"dense.{number}" for number in range(len(dense))), "output"]
    widths = itertools.pairwise((2 * hidden, *dense, 1))
    return [(name, inputs, outputs) for name, (inputs, outputs) in zip(names, widths, strict=True)]


def shape_of(weights: Mapping[str, Any]) -> Shape | None:
    """The shape of the built-in network that has these arrays or tensors, or None if they are another model's."""
    found = {name: tuple(array.shape) for name, array in weights.items()}
    try:
        (inputs, hidden), (buckets,) = found["transformer.weight"], found["output.bias"]
        layers = sum(name.startswith("dense.") for name in found) // 2
        dense = tuple(found[f"dense.{number}.bias"][0] // buckets for number in range(layers))
    except (KeyError, IndexError, ValueError, ZeroDivisionError):
        return None
    shape = Shape(inputs, hidden, buckets, dense, "transformer.factoriser" in found)
    return shape if shape.parameters() == found else None


def output_bucket(piece_count: Any, buckets: int) -> Any:
    """Which output each position uses. `piece_count` is an array or a tensor."""
    return ((piece_count - 2) // -(-32 // buckets)).clip(0, buckets - 1)
