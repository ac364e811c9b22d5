"""The roles of a parameter server.

Of every parameter, server `n` of `count` holds the rows `n`, `n + count`, and so on. So the servers hold equal bytes,
to within a row of each parameter, and the busy rows of a feature transformer are spread over them all.
"""

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import torch
from numpy.typing import NDArray

from datapipe.training.backends.backend import Rows
from datapipe.training.backends.learner import Learner
from datapipe.training.model.optimiser import Optimiser
from datapipe.training.model.snapshot import Arrays, Snapshot, combine
from datapipe.training.model.transformer import FeatureTransformer, touched_rows
from datapipe.training.plan import TrainingJob

Wanted: TypeAlias = dict[str, NDArray[np.int32]]
"""For each feature transformer, some rows of a shard. Other parameters travel whole."""


class Push(NamedTuple):
    rows: Wanted
    gradients: Arrays


def shard_of(snapshot: Snapshot, number: int, count: int) -> Snapshot:
    trained = dataclasses.replace(snapshot, weights={name: snapshot.weights[name] for name in snapshot.means})
    weights, means, squares = combine([trained], lambda arrays: np.atleast_1d(arrays[0])[number::count])
    return Snapshot(weights, means, squares, snapshot.updates)


def join_shards(shards: Sequence[Snapshot], like: Snapshot, untrained: Arrays) -> Snapshot:
    def interleave(arrays: list[NDArray[Any]]) -> NDArray[Any]:
        whole = np.empty((sum(map(len, arrays)), *arrays[0].shape[1:]), arrays[0].dtype)
        for number, array in enumerate(arrays):
            whole[number :: len(arrays)] = array
        return whole

    weights, means, squares = (
        {name: array.reshape(like.weights[name].shape) for name, array in part.items()}
        for part in combine(shards, interleave)
    )
    return Snapshot(weights | untrained, means, squares, shards[0].updates, shards[0].positions)


def _given_away(array: NDArray[Any]) -> NDArray[Any]:
    """For an array that nothing else refers to, which the local engine then need not copy."""
    array.flags.writeable = False
    return array


class Server:
    def __init__(self, shard: Snapshot, weight_decay: float) -> None:
        tensors = {name: torch.tensor(array).contiguous().requires_grad_() for name, array in shard.weights.items()}
        self._weights = {name: tensor.detach().numpy() for name, tensor in tensors.items()}
        self._gradients = {name: torch.zeros_like(tensor) for name, tensor in tensors.items()}
        self._optimiser = Optimiser(tensors, weight_decay)
        self._applied: dict[int, int] = {}
        self._positions = 0
        self.load(shard)

    def load(self, shard: Snapshot) -> None:
        self._optimiser.load(shard)

    def shard(self) -> Snapshot:
        """It counts the positions since the last one."""
        shard, self._positions = self._optimiser.snapshot(self._positions), 0
        for array in shard.arrays().values():
            _given_away(array)
        return shard

    def pull(self, rows: Wanted) -> Arrays:
        return {
            name: _given_away(array.take(rows[name], 0)) if name in rows else array
            for name, array in self._weights.items()
        }

    def push(self, group: int, sequence: int, rate: float, positions: int, *pushes: Push) -> None:
        """Make one update from a group's gradients, unless this push has come before."""
        if sequence <= self._applied.get(group, -1):
            return
        for name, tensor in self._gradients.items():
            total = tensor.zero_().numpy()
            for place, push in enumerate(pushes):
                rows = push.rows.get(name, slice(None))
                total[rows] = total[rows] + push.gradients[name] if place else push.gradients[name]
        self._optimiser.step(rate, self._gradients)
        self._applied[group] = sequence
        self._positions += positions


class Worker:
    def __init__(
        self,
        job: TrainingJob,
        state: Any,
        rank: int,
        world_size: int,
        rank_on_node: int,
        servers: int,
        untrained: Arrays,
    ) -> None:
        self._learner = Learner(job, state, rank, world_size, rank_on_node)
        self._backend, self._servers = self._learner.backend, servers
        self._backend.set_weights(untrained)
        tables = {id(part.weight) for part in job.model.modules() if isinstance(part, FeatureTransformer)}
        trained = {name: tensor for name, tensor in job.model.named_parameters() if tensor.requires_grad}
        self._inputs = {name: len(tensor) for name, tensor in trained.items() if id(tensor) in tables}

    def prepare(self) -> list[Wanted]:
        """Take the next batch, and say which rows it needs of each server."""
        batch = self._batch = self._learner.next_batch()
        touched = {name: touched_rows(batch.white, batch.black, inputs) for name, inputs in self._inputs.items()}
        self._wanted = [
            {name: np.flatnonzero(mask[number :: self._servers]).astype(np.int32) for name, mask in touched.items()}
            for number in range(self._servers)
        ]
        return self._wanted

    def _rows(self, name: str, server: int) -> Rows:
        """The rows of a whole parameter that travel between this worker and a server in this step."""
        if name in self._wanted[server]:
            return self._wanted[server][name].astype(np.int64) * self._servers + server
        return slice(server, None, self._servers)

    def compute(self, step: int, share: float, *pulled: Arrays) -> list[Any]:
        """A `Push` for each server, and last the loss and the bytes that this step has moved."""
        for server, arrays in enumerate(pulled):
            for name, array in arrays.items():
                self._backend.set_rows(name, self._rows(name, server), array)
        loss = self._backend.compute_gradients(self._batch, step, share)
        pushes = []
        for server, arrays in enumerate(pulled):
            gradients = {name: _given_away(self._backend.gradient(name, self._rows(name, server))) for name in arrays}
            pushes.append(Push(self._wanted[server], gradients))
        pushed = sum(array.nbytes for push in pushes for arrays in push for array in arrays.values())
        return [*pushes, (float(loss), 2 * pushed)]  # As much came in.

    def stream_state(self) -> Any:
        return self._learner.batches.state()

    def untrained(self) -> Arrays:
        return self._backend.untrained()

    def close(self) -> None:
        self._learner.close()
