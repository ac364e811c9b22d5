"""The built-in network of a checkpoint, in floats."""

from dataclasses import dataclass

import numpy as np
import torch

from datapipe.board.positions import Positions
from datapipe.errors import DataError
from datapipe.features.sets import Features
from datapipe.io.paths import PathLike
from datapipe.jit.compile import Float32Array
from datapipe.network.exported import features_of
from datapipe.network.shape import shape_of
from datapipe.training.model.checkpoint import Checkpoint, load_checkpoint
from datapipe.training.model.network import Loss, Network, built_in_shape
from datapipe.training.model.optimiser import fill, named_tensors
from datapipe.training.model.tensors import batch_of, tensors_of

_BLOCK_ROWS = 8192


@dataclass(frozen=True, eq=False)
class TrainedNetwork:
    model: Network
    features: Features
    scale: float
    wdl: float
    """The result's share at the end of its run."""

    @torch.no_grad()
    def evaluate(self, positions: Positions) -> Float32Array:
        """Each position's score for the side to move, in the units of the training data."""
        scores = np.empty(len(positions), np.float32)
        for start in range(0, len(positions), _BLOCK_ROWS):
            batch = batch_of(positions[start : start + _BLOCK_ROWS], self.features)
            scores[start : start + _BLOCK_ROWS] = self.model(tensors_of(batch)).numpy() * self.scale
        return scores


def trained_network(checkpoint: Checkpoint, name: PathLike, features: Features | None = None) -> TrainedNetwork:
    shape = shape_of(checkpoint.snapshot.weights)
    if shape is None:
        raise DataError(f"{name}: it holds a model of your own, not the built-in network")
    features = features_of(checkpoint.features, features, name)
    try:
        model = Network(
            features, hidden=shape.hidden, buckets=shape.buckets, dense=shape.dense, factoriser=shape.factoriser
        )
        loss = Loss(wdl=checkpoint.run.get("settings", {}).get("wdl", Loss.wdl), scale=checkpoint.scale)
    except (TypeError, ValueError) as error:
        raise DataError(f"{name}: it does not hold the built-in network: {error}") from None
    if built_in_shape(model) != shape:
        raise DataError(f"{name}: its network has {shape.inputs} inputs, which is not what {checkpoint.features} has")
    fill(named_tensors(model), checkpoint.snapshot.weights)
    return TrainedNetwork(model, features, loss.scale, loss.wdl_at(1.0))


def load_trained(path: PathLike, features: Features | None = None) -> TrainedNetwork:
    """Read a checkpoint, given its file or its run's folder. `features` is for a `dp.FeatureSet`."""
    return trained_network(load_checkpoint(path), path, features)
