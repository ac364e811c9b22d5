"""The loss on positions that are not trained on: a stream's held-out games, or a validation set."""

import dataclasses
import itertools
import warnings
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import xxhash

from datapipe.board.positions import Positions, rows_of
from datapipe.errors import DataError, DataWarning
from datapipe.stream.batch import Batch
from datapipe.stream.match import as_match
from datapipe.stream.options import stage_streams
from datapipe.stream.recipe import Stream
from datapipe.training.backends.learner import backend_for
from datapipe.training.model.snapshot import Arrays
from datapipe.training.model.tensors import batch_of
from datapipe.training.plan import TrainingJob

_VALIDATION_BATCH = 8192


def _has_label(labelled: Batch | Positions) -> np.ndarray:
    return ~(np.isnan(labelled.score) & np.isnan(labelled.result))


class Holdout(NamedTuple):
    """What a judge found in its data."""

    unit: str | None  # BY_GAME or BY_POSITION, or None if no position is held out.
    held_out: int
    labelled: int  # The judge's positions that have something to learn from.
    unusable_files: list[dict[str, str]]  # As in a stream's report.


class HoldoutJudge:
    """Holds a fixed set of held-out positions, where their files lie. With stages, they are the last stage's."""

    def __init__(self, job: TrainingJob, rank_on_node: int = 0) -> None:
        self._plan = job.plan
        self._report: dict[str, Any] = {}  # Of the stream that was read last.
        _, stream = stage_streams(job.stream)[-1]
        # Weights give the loss under the target distribution without wasting a held-out row.
        match = as_match(stream.match)
        weighed = dataclasses.replace(stream, match=match and dataclasses.replace(match, mode="weigh"))
        try:
            self._batches = self._read(dataclasses.replace(weighed, split="holdout")) if stream.holdout else []
        except DataError:  # If the data is damaged, and not just small, the next read says so.
            self._batches = []
        self._held_out = bool(self._batches) and stream.split == "train"
        self._batches = self._batches or self._read(weighed)
        self._backend = backend_for(job, rank_on_node=rank_on_node)

    def _read(self, stream: Stream) -> list[Batch]:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", DataWarning)  # The training stream gives the same ones.
            with stream.open(threads=self._plan.threads, epochs=1) as batches:
                self._report = batches.report()
                return list(itertools.islice(batches, -(-self._plan.holdout_rows // stream.batch_size)))

    def describe(self) -> Holdout:
        labelled = sum(int(_has_label(batch).sum()) for batch in self._batches)
        unit, rows = (self._report["holdout"], sum(map(len, self._batches))) if self._held_out else (None, 0)
        return Holdout(unit, rows, labelled, self._report["unusable_files"])

    def judge(self, weights: Arrays) -> tuple[float, float]:
        """The weighted sum of the losses, and the sum of their weights."""
        self._backend.set_weights(weights)
        loss = sum(map(self._backend.total_loss, self._batches))
        return loss, sum(float(batch.weight.sum()) for batch in self._batches)

    def close(self) -> None:
        self._backend.close()


class Validation:
    """Positions of the user's choice. No rule, match or weight touches them, so the loss compares across recipes."""

    def __init__(self, job: TrainingJob, positions: Positions) -> None:
        if not isinstance(positions, Positions):
            raise TypeError(f"validation must be dp.Positions, not {positions!r}")
        assert job.stream.features is not None
        self._positions, self._features = positions[_has_label(positions)], job.stream.features
        self.rows = len(self._positions)
        if not self.rows:
            raise DataError("the validation set has no position with a score or a result")
        self.identity = xxhash.xxh3_64_hexdigest(rows_of(self._positions).tobytes())
        self._backend = backend_for(job)

    def _batches(self) -> Iterator[Batch]:
        """Encoded anew each time, since indices take many times the memory of positions."""
        for start in range(0, self.rows, _VALIDATION_BATCH):
            yield batch_of(self._positions[start : start + _VALIDATION_BATCH], self._features)

    def loss(self, weights: Arrays) -> float:
        self._backend.set_weights(weights)
        return sum(map(self._backend.total_loss, self._batches())) / self.rows

    def close(self) -> None:
        self._backend.close()
