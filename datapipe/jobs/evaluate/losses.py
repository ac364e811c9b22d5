"""A network's loss on given positions, whatever it was trained on."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from datapipe.board.positions import Positions
from datapipe.io.paths import PathLike
from datapipe.network.exported import load_network
from datapipe.network.options import NetworkOptions
from datapipe.network.target import targets
from datapipe.stream.batch import Batch
from datapipe.training import require_extra

_PIECE_COUNTS = 33


class Evaluator(Protocol):
    def evaluate(self, positions: Positions) -> NDArray[Any]:
        """Scores for the mover, in the units of the training data."""


def _is_checkpoint(path: Path) -> bool:
    if path.is_dir():
        return (path / "checkpoint.safetensors").exists()
    with path.open("rb") as file:  # A safetensors file has eight bytes of length, and then JSON.
        return path.suffix == ".safetensors" or file.read(10)[8:] == b'{"'


def load_evaluator(path: PathLike, stated: NetworkOptions | None = None) -> Evaluator:
    """A checkpoint or an exported network. A run's folder stands for its checkpoint."""
    if not _is_checkpoint(Path(path)):
        return load_network(path, stated=stated)
    require_extra()
    from datapipe.training.model.trained import load_trained

    return load_trained(path)


def measure_loss(
    network: Evaluator,
    batches: Iterable[Batch],
    wdl: float,
    scale: float,
    advance: Callable[[int], None] = lambda _: None,
) -> dict[str, Any]:
    """The mean of training's loss, by the batches' weights. It is NaN if no position has a score or a result."""
    counts, weights, losses = np.zeros((3, _PIECE_COUNTS))
    unlabelled = 0
    for batch in batches:
        wanted = targets(batch.score, batch.result, wdl, scale)
        predicted = (1 + np.tanh(network.evaluate(batch.positions).astype(np.float64) / (2 * scale))) / 2  # Sigmoid.
        labelled = ~np.isnan(wanted)
        pieces, weight = batch.piece_count[labelled], batch.weight[labelled]
        counts += np.bincount(pieces, minlength=_PIECE_COUNTS)
        weights += np.bincount(pieces, weight, _PIECE_COUNTS)
        losses += np.bincount(pieces, weight * np.square(predicted - wanted)[labelled], _PIECE_COUNTS)
        unlabelled += len(batch) - len(pieces)
        advance(len(batch))
    return {
        "loss": float(losses.sum() / weights.sum()) if weights.any() else float("nan"),
        "positions": int(counts.sum()),
        "unlabelled": unlabelled,
        "by_piece_count": [
            {"piece_count": count, "positions": int(counts[count]), "loss": float(losses[count] / weights[count])}
            for count in np.flatnonzero(weights).tolist()
        ],
    }
