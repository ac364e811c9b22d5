"""The options of federated training, and the arithmetic of a round."""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from datapipe.checks import number, one_of, whole_number
from datapipe.training.distributed.samplers import SAMPLERS
from datapipe.training.model.snapshot import Arrays, Snapshot


@dataclass(frozen=True, kw_only=True)
class Federation:
    """Each source of the stream is a client."""

    local_steps: int = 10
    """A client's steps in one round."""
    per_round: int | None = None
    """Clients sampled for a round: by default all under `"uniform"`, and half under the other samplers."""
    sampler: str = "uniform"
    quorum: int | None = None
    """End a round once so many clients have answered."""
    round_seconds: float | None = None
    """End a round when this time is up."""
    max_late: int = 4
    """Drop an update that is more rounds late than this."""
    nodes: Mapping[str, str] = field(default_factory=dict)
    """For a source's path, a Ray resource of the node that holds it."""

    def __post_init__(self) -> None:
        whole_number("local_steps", self.local_steps, 1)
        one_of("sampler", self.sampler, SAMPLERS)
        whole_number("max_late", self.max_late, 0)
        if self.per_round is not None:
            whole_number("per_round", self.per_round, 1)
        if self.quorum is not None:
            whole_number("quorum", self.quorum, 1, self.per_round or math.inf)
        if self.round_seconds is not None:
            number("round_seconds", self.round_seconds, 1e-3, 1e6)


def discounted(update: Snapshot, start: Snapshot, current: Snapshot, rounds_late: int) -> Snapshot:
    """A late update, made from `start`, as a model to average in now.

    It is the current model plus 1 / (1 + rounds late) of the change that the client made. The moments move that share
    of the way to the client's, which keeps the squares from turning negative.
    """
    if not rounds_late:
        return update

    def moved(now: Arrays, old: Arrays, new: Arrays) -> Arrays:
        return {
            name: np.asarray(array + (new[name] - old[name]) / (1 + rounds_late)) if array.dtype.kind == "f" else array
            for name, array in now.items()
        }

    return dataclasses.replace(
        update,
        weights=moved(current.weights, start.weights, update.weights),
        means=moved(current.means, current.means, update.means),
        squares=moved(current.squares, current.squares, update.squares),
        updates=max(update.updates, current.updates),
    )


def drift(updates: Sequence[Snapshot], mean: Snapshot) -> float:
    """The root mean square distance of the clients' parameters from their average."""
    gaps = (update.weights[name] - mean.weights[name] for update in updates for name in mean.means)
    return math.sqrt(sum(float(np.square(gap, dtype=np.float64).sum()) for gap in gaps) / len(updates))
