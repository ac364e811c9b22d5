"""Starting a larger built-in network from a smaller one's checkpoint, with the same evaluations."""

import numpy as np

from datapipe.errors import DataError
from datapipe.features.king_buckets import NAME as KING_BUCKETS
from datapipe.io.paths import PathLike
from datapipe.network.shape import FACTORISER_ROWS, Shape, layers_of, output_bucket
from datapipe.training.model.checkpoint import Checkpoint
from datapipe.training.model.snapshot import Arrays, Snapshot

_TABLE, _FACTORISER = "transformer.weight", "transformer.factoriser"
_PIECE_COUNTS = np.arange(2, 33)


def _old_buckets(old: int, new: int) -> np.ndarray:
    """For each new output bucket, the old one that its positions used."""
    before, after = output_bucket(_PIECE_COUNTS, old), output_bucket(_PIECE_COUNTS, new)
    sources = np.full(new, before[-1])
    sources[after] = before
    if (sources[after] != before).any():
        raise ValueError(f"its --buckets is {old}, and {new} buckets do not divide those")
    return sources


def _transformer(saved: Checkpoint, old: Shape, features: str, new: Shape) -> Arrays:
    weights = saved.snapshot.weights
    table, zeros = weights[_TABLE], np.zeros((new.inputs, new.hidden), np.float32)
    if saved.features == features and old.inputs == new.inputs:
        if old.factoriser and not new.factoriser:
            raise ValueError("it has a factoriser, so give --factoriser")
        shared = weights.get(_FACTORISER, np.zeros((FACTORISER_ROWS, new.hidden), np.float32))
        return {_TABLE: table, _FACTORISER: shared} if new.factoriser else {_TABLE: table}
    to_king_buckets = features.startswith(f"{KING_BUCKETS}(") and "+" not in features
    if saved.features != "Chess768" or old.inputs != FACTORISER_ROWS or not to_king_buckets:
        raise ValueError(f"its features are {saved.features}, not {features}; only Chess768 grows, to king buckets")
    if new.factoriser:
        return {_TABLE: zeros, _FACTORISER: table}
    return {_TABLE: np.tile(table, (new.inputs // FACTORISER_ROWS, 1))}


def grown(saved: Checkpoint, name: PathLike, old: Shape, features: str, new: Shape) -> Snapshot:
    """The optimiser starts afresh, since the gradients of the new weights are of another size."""
    try:
        for option in ("hidden", "dense"):
            if getattr(old, option) != getattr(new, option):
                raise ValueError(f"its --{option} is {getattr(old, option)}, not {getattr(new, option)}")
        sources = _old_buckets(old.buckets, new.buckets)
        weights = saved.snapshot.weights | _transformer(saved, old, features, new)
    except ValueError as error:
        raise DataError(f"{name}: does not fit this run's network: {error}") from None
    shapes = new.parameters()
    for layer, _, _ in layers_of(new.hidden, new.dense):
        for part in (f"{layer}.weight", f"{layer}.bias"):
            weights[part] = weights[part].reshape(old.buckets, -1)[sources].reshape(shapes[part])
    means, squares = ({part: np.zeros_like(array) for part, array in weights.items()} for _ in range(2))
    return Snapshot(weights, means, squares, 0, saved.snapshot.positions)
