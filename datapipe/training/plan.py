"""What a run is to do, whichever way it is spread over machines."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from torch import Tensor, nn

from datapipe.checks import number, one_of, whole_number
from datapipe.stream.recipe import Stream
from datapipe.training.model.tensors import Tensors

_WARM_UP_STEPS = 10
_ROOT_STEPS = 250


def _rounded_up(count: int, unit: int) -> int:
    return -(-count // unit) * unit


@dataclass(frozen=True, kw_only=True)
class Plan:
    steps: int = 2000
    """Batches for each worker or sampled client."""
    learning_rate: float = 0.004
    schedule: str = "root"
    """`"root"` falls as the step's square root, so a run can be lengthened; `"cosine"` ends at 0; or `"constant"`."""
    weight_decay: float = 0.01
    report_every: int | None = None
    """Steps between holdout losses and checkpoints. By default a twentieth of the run, from 10 to 1000."""
    holdout_rows: int = 32768
    """The most held-out positions to judge by."""
    threads: int | None = None
    """For each stream, and for the fused kernels."""
    keep_every: int | None = None
    """Steps between numbered checkpoints, which later ones do not replace. By default there are none."""

    def __post_init__(self) -> None:
        whole_number("steps", self.steps, 1)
        number("learning_rate", self.learning_rate, 0, 1000)
        one_of("schedule", self.schedule, ("root", "cosine", "constant"))
        number("weight_decay", self.weight_decay, 0, 1000)
        whole_number("holdout_rows", self.holdout_rows, 1)
        for name in ("report_every", "keep_every"):
            if getattr(self, name) is not None:
                whole_number(name, getattr(self, name), 1)

    def share_done(self, step: int) -> float:
        """0 at the first step, and 1 at the last."""
        return step / (self.steps - 1) if self.steps > 1 else 1.0

    def rate(self, step: int) -> float:
        """The learning rate of a step, counted from 0."""
        share = min(1.0, (step + 1) / _WARM_UP_STEPS)
        if self.schedule == "root":
            share /= math.sqrt(1 + step / _ROOT_STEPS)
        elif self.schedule == "cosine":
            share *= (1 + math.cos(math.pi * step / self.steps)) / 2
        return self.learning_rate * share

    def next_report(self, step: int, unit: int = 1) -> int:
        """The next step at which to report. Reports lie a whole number of `unit`s apart."""
        every = self.report_every or min(max(self.steps // 20, 10), 1000)
        periods = [_rounded_up(period, unit) for period in (every, self.keep_every) if period]
        return min(self.steps, *(_rounded_up(step + 1, period) for period in periods))

    def keeps(self, step: int, unit: int = 1) -> bool:
        """Whether a report at this step leaves a numbered checkpoint."""
        return self.keep_every is not None and step > 0 and step % _rounded_up(self.keep_every, unit) == 0


def steps_in(stream: Stream) -> int | None:
    """How many batches it has, or None if it is endless, as it is unless its last stage has a number of rows."""
    if not stream.stages or "rows" not in stream.stages[-1]:
        return None
    return -(-sum(stage["rows"] for stage in stream.stages) // stream.batch_size)


@dataclass(frozen=True)
class TrainingJob:
    """All that a role needs in order to start. It holds the names of data, never data."""

    stream: Stream
    model: nn.Module
    loss: Callable[[Tensor, Tensors], Tensor]
    plan: Plan
