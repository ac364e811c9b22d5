"""A run from start to end: reports, checkpoints and outputs."""

import contextlib
import dataclasses
import math
import time
import warnings
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from datapipe.board.positions import Positions
from datapipe.cluster.interface import Engine, RoleLost
from datapipe.cluster.local import LocalEngine
from datapipe.errors import DataError, DataWarning, RunError
from datapipe.features.sets import feature_encoder
from datapipe.files.preview import BY_GAME, BY_POSITION
from datapipe.io.paths import PathLike
from datapipe.stream.recipe import Stream
from datapipe.training.distributed.federation import Federation
from datapipe.training.distributed.parameter_server import ParameterServer, ServerTrainer
from datapipe.training.distributed.rounds import FederatedTrainer
from datapipe.training.folder import Folder
from datapipe.training.judge import Validation
from datapipe.training.model.checkpoint import Checkpoint
from datapipe.training.model.export import Quantisation, write_network
from datapipe.training.model.network import Loss, Network, built_in_shape
from datapipe.training.model.optimiser import fill, named_tensors
from datapipe.training.model.tensors import Tensors
from datapipe.training.model.trained import trained_network
from datapipe.training.plan import Plan, TrainingJob, steps_in
from datapipe.training.start import Mode, fresh_start, initialised_start, resumed_start
from datapipe.training.stopping import Stopped, StopRequest, deferred_sigterm
from datapipe.training.trainer import SoloTrainer, Trainer

StepListener = Callable[[int, dict[str, Any]], None]

_NONE_HELD_OUT = "no position is held out, so the holdout loss is measured on training positions"
_SHUFFLED = "the rows are shuffled, so the holdout splits them by position, and its loss is of games in training"


def _trainer(job: TrainingJob, start: Checkpoint, mode: Mode, engine: Engine | None, stop: StopRequest) -> Trainer:
    given = job, start.snapshot, start.run["state"], stop
    if isinstance(mode, Federation):  # Timed rounds and the samplers need calls that take time.
        return FederatedTrainer(*given, mode, engine or LocalEngine(lambda role, method, seconds: seconds))
    if mode is None and engine is None:
        return SoloTrainer(*given)
    return ServerTrainer(*given, mode or ParameterServer(), engine or LocalEngine())


def _check_holdouts(trainer: Trainer, has_validation: bool) -> dict[str, Any]:
    """What the run's report says of its data. `holdout` is BY_GAME only if every part of the holdout is."""
    holdouts = trainer.holdouts()
    advice = "" if has_validation else "; give --validation (validation=) to get a best checkpoint"
    for name, holdout in holdouts.items():
        if not holdout.labelled:
            raise DataError(f"{name}: the positions have neither scores nor results, so there is nothing to learn")
        if holdout.unit != BY_GAME:
            cause = _SHUFFLED if holdout.unit else _NONE_HELD_OUT
            warnings.warn(f"{name}: {cause}{advice}", DataWarning, stacklevel=4)
    units = {holdout.unit for holdout in holdouts.values()}
    return {
        "holdout": None if None in units or not units else BY_GAME if units == {BY_GAME} else BY_POSITION,
        "holdout_rows": sum(holdout.held_out for holdout in holdouts.values()),
        "unusable_files": [file for holdout in holdouts.values() for file in holdout.unusable_files],
    }


class _Run:
    """The reports of a run, and the checkpoints that go with them."""

    def __init__(
        self,
        job: TrainingJob,
        folder: Folder,
        start: Checkpoint,
        validation: Validation | None,
        progress: StepListener | None,
    ) -> None:
        self._job, self._folder, self._validation, self._progress = job, folder, validation, progress
        self.saved = start
        self.metrics: list[dict[str, Any]] = start.run["metrics"]
        self._began = time.monotonic() - (self.metrics[-1]["seconds"] if self.metrics else 0)
        self._data: dict[str, Any] = {"holdout": None, "holdout_rows": 0, "unusable_files": []}
        self._counts: dict[str, Any] = {}
        self._judged_by = "validation" if validation else "holdout"
        self._positions_id = validation.identity if validation else None
        best = start.run.get("best")
        # Losses on other positions do not compare, so a new validation set starts the search for the best again.
        self._best = best if best and best["positions"] == self._positions_id else None

    @property
    def _picks_best(self) -> bool:
        """A loss on games that are also trained on falls for ever, and would pick the most overfitted checkpoint."""
        return bool(self._validation) or self._data["holdout"] == BY_GAME

    def _tick(self, step: int) -> None:
        if self._progress:
            self._progress(step, self.metrics[-1])

    def _report(self, trainer: Trainer, step: int, measured: dict[str, float]) -> None:
        snapshot, plan = trainer.snapshot, self._job.plan
        if snapshot.fault() or not all(map(math.isfinite, measured.values())):
            raise RunError(f"training diverged before step {step}; try a lower learning rate")
        losses = {"holdout_loss": trainer.holdout_loss()}
        if self._validation:
            losses["validation_loss"] = self._validation.loss(snapshot.weights)
        line = {"step": step, "positions": snapshot.positions, "seconds": round(time.monotonic() - self._began, 3)}
        self.metrics.append(
            line | measured | {name: loss if math.isfinite(loss) else None for name, loss in losses.items()}
        )
        loss = losses[f"{self._judged_by}_loss"]
        is_best = self._picks_best and math.isfinite(loss) and (not self._best or loss < self._best["loss"])
        if is_best:
            self._best = {"step": step, "loss": loss, "positions": self._positions_id}
        run = self.saved.run | {"steps": plan.steps, "state": trainer.state, "best": self._best}
        self.saved = dataclasses.replace(self.saved, snapshot=snapshot, run=run)
        self._folder.save(self.saved, best=is_best, numbered=plan.keeps(step, trainer.unit))
        self._tick(step)

    def carry_out(self, trainer: Trainer, stop: StopRequest, recipe: Stream) -> None:
        """Train to the plan's last step, or until a stop is asked for."""
        self._data, self._counts = _check_holdouts(trainer, bool(self._validation)), trainer.state["counts"]
        self._best = self._best if self._picks_best else None
        if self.metrics:
            self._folder.write_metrics(self.metrics)  # The run may have been killed just before writing them.
        else:
            self._folder.begin(recipe)
            self._report(trainer, 0, {})
        while (step := self.metrics[-1]["step"]) < self._job.plan.steps and not stop.made:
            steps = range(step, self._job.plan.next_report(step, trainer.unit))
            self._report(trainer, *trainer.advance(steps, self._tick))

    def warn_of_overfitting(self) -> None:
        last = self.metrics[-1].get(f"{self._judged_by}_loss")
        if self._best and last is not None and last > 1.2 * self._best["loss"]:
            message = (
                f"the {self._judged_by} loss was lowest at step {self._best['step']}, which {self._folder.best} holds, "
                "and has risen since: train on more data, or for less long"
            )
            warnings.warn(message, RuntimeWarning, stacklevel=3)

    def summary(self) -> dict[str, Any]:
        first, last = (self.metrics[0], dict(self.metrics[-1])) if self.metrics else ({}, {"step": 0})
        summary = {"steps": last.pop("step"), "first_holdout_loss": first.get("holdout_loss")}
        summary |= self._data | last
        if self._validation:
            summary["validation_rows"] = self._validation.rows
        summary["best_step"] = self._best["step"] if self._best else None
        return summary | self._counts | {"files": self._folder.files()}


def train(
    stream: Stream,
    out: PathLike,
    *,
    model: nn.Module | None = None,
    loss: Callable[[Tensor, Tensors], Tensor] | None = None,
    plan: Plan | None = None,
    mode: Mode = None,
    engine: Engine | None = None,
    init: PathLike | None = None,
    resume: bool = False,
    force: bool = False,
    progress: StepListener | None = None,
    validation: Positions | None = None,
    quantisation: Quantisation | None = None,
) -> dict[str, Any]:
    """Train `model` in place, keep the run's files in the folder `out`, and return its report.

    `model(batch)` takes `Tensors`, and `loss(output, batch)` gives one number for each position, before weights.
    `init` is a checkpoint to start from. `progress(step, metrics)` is called as steps end, with the latest metrics.
    On SIGTERM it saves a checkpoint and raises `SystemExit`.
    """
    if stream.features is None:
        raise ValueError("training needs a stream with features")
    model = Network(stream.features, seed=stream.seed) if model is None else model
    plan, available = plan or Plan(), steps_in(stream)
    if available is not None and available < plan.steps:
        warnings.warn(f"the recipe's stages end after {available:,} steps, and so will this run", DataWarning, 2)
        plan = dataclasses.replace(plan, steps=available)
    by_colour = dataclasses.replace(stream, perspective="colour")  # The same rows, in the form that `Tensors` has.
    job = TrainingJob(by_colour, model, Loss() if loss is None else loss, plan)
    folder = Folder(out)
    if resume:
        start = resumed_start(job, mode, folder.checkpoint)
    else:
        folder.check_start(stream, [] if init is None else [init, Folder(init).checkpoint], force=force)
        start = fresh_start(job, mode) if init is None else initialised_start(job, mode, init)
    folder.clear_partial_files()
    with torch.random.fork_rng([]), deferred_sigterm() as stop, contextlib.ExitStack() as cleanup:
        judge = None if validation is None else cleanup.enter_context(contextlib.closing(Validation(job, validation)))
        run = _Run(job, folder, start, judge, progress)
        try:
            run.carry_out(
                cleanup.enter_context(contextlib.closing(_trainer(job, start, mode, engine, stop))), stop, stream
            )
        except RoleLost:
            if not stop.made:  # Otherwise the same signal has ended a role, and the last checkpoint stands.
                raise
    fill(named_tensors(model), run.saved.snapshot.weights)
    if stop.made:
        raise Stopped(run.summary() | {"stopped": True})
    folder.draw(run.metrics)
    run.warn_of_overfitting()
    shape = built_in_shape(model)
    if shape and shape.inputs == feature_encoder(stream.features).inputs:
        trained = trained_network(run.saved, folder.checkpoint, stream.features)
        write_network(trained, folder.network, quantisation or Quantisation())
    return run.summary()
