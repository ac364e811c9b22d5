"""What every way of training offers to the run, and the way that needs only this machine."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

from datapipe.io.urls import shown
from datapipe.stream.options import sources_of
from datapipe.training.backends.learner import Learner
from datapipe.training.judge import Holdout, HoldoutJudge
from datapipe.training.model.snapshot import Snapshot
from datapipe.training.plan import TrainingJob
from datapipe.training.stopping import StopRequest


class Trainer(ABC):
    snapshot: Snapshot
    state: dict[str, Any]
    """Plain data that, with the snapshot, is enough to go on from: `streams`, and the `counts` to report."""
    unit = 1
    """It can stop only after a multiple of so many steps."""

    @abstractmethod
    def holdouts(self) -> dict[str, Holdout]:
        """Each judge's `describe()`, by the name of its data."""

    @abstractmethod
    def holdout_loss(self) -> float:
        """Of the snapshot."""

    @abstractmethod
    def advance(self, steps: range, tick: Callable[[int], None]) -> tuple[int, dict[str, float]]:
        """Train, and bring `snapshot` and `state` up to date. If a stop is asked for, end as early as that is possible.

        Return the step reached, and the metrics of these steps: `loss` and any others.
        """

    @abstractmethod
    def close(self) -> None: ...


def data_name(job: TrainingJob) -> str:
    return ", ".join(shown(str(source.path)) for source in sources_of(job.stream)[0])


class SoloTrainer(Trainer):
    def __init__(self, job: TrainingJob, snapshot: Snapshot, state: dict[str, Any] | None, stop: StopRequest) -> None:
        self.snapshot = snapshot
        self.state = state or {"streams": [None], "counts": {}}
        self._name, self._stop = data_name(job), stop
        self._judge = HoldoutJudge(job)
        self._learner = Learner(job, self.state["streams"][0])
        self._learner.backend.load(snapshot)

    def holdouts(self) -> dict[str, Holdout]:
        return {self._name: self._judge.describe()}

    def holdout_loss(self) -> float:
        loss, weight = self._judge.judge(self.snapshot.weights)
        return loss / weight

    def advance(self, steps: range, tick: Callable[[int], None]) -> tuple[int, dict[str, float]]:
        backend, positions = self._learner.backend, self.snapshot.positions
        total: Any = 0.0
        for step in steps:
            batch = self._learner.next_batch()
            total += backend.train(batch, step)
            positions += len(batch)
            tick(step + 1)
            if self._stop.made:
                break
        self.snapshot, self.state["streams"][0] = backend.snapshot(positions), self._learner.batches.state()
        return step + 1, {"loss": float(total) / (step + 1 - steps.start)}

    def close(self) -> None:
        self._learner.close()
        self._judge.close()
