"""The server of a federation: it samples clients, gathers their models and averages them (after FederatedScope).

A client is working while it has a task, dead once it is dropped, and otherwise idle. Beside its data each has a judge,
in a process of its own so that the holdout loss never waits for a slow client's round.
"""

import dataclasses
import itertools
import math
import statistics
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from datapipe.cluster.interface import Call, Engine, RoleLost
from datapipe.cluster.roles import Role
from datapipe.errors import DataError, RunError
from datapipe.io.urls import shown
from datapipe.stream.options import sources_of
from datapipe.training.backends.learner import Learner
from datapipe.training.distributed.federation import Federation, discounted, drift
from datapipe.training.distributed.placement import start_processes
from datapipe.training.distributed.samplers import sample
from datapipe.training.judge import Holdout, HoldoutJudge
from datapipe.training.model.snapshot import Snapshot, average
from datapipe.training.plan import TrainingJob
from datapipe.training.stopping import StopRequest
from datapipe.training.trainer import Trainer, data_name

_JUDGE_SECONDS = 600.0


class Client:
    """Trains a whole model on its own data."""

    def __init__(self, job: TrainingJob, state: Any, rank_on_node: int) -> None:
        self._learner = Learner(job, state, rank_on_node=rank_on_node)

    def stream_state(self) -> Any:
        return self._learner.batches.state()

    def train(self, start: Snapshot, steps: range) -> tuple[Snapshot, float, Any]:
        """The new snapshot, counting only these steps' positions; their mean loss; and the stream's state."""
        backend, positions = self._learner.backend, 0
        total: Any = 0.0
        backend.load(start)
        for step in steps:
            batch = self._learner.next_batch()
            total += backend.train(batch, step)
            positions += len(batch)
        return backend.snapshot(positions), float(total) / len(steps), self.stream_state()

    def close(self) -> None:
        self._learner.close()


class _Task(NamedTuple):
    client: int
    round: int
    start: Snapshot
    positions: int
    began: float


class _Answer(NamedTuple):
    client: int
    model: Snapshot
    loss: float


class FederatedTrainer(Trainer):
    def __init__(
        self,
        job: TrainingJob,
        snapshot: Snapshot,
        state: dict[str, Any] | None,
        stop: StopRequest,
        options: Federation,
        engine: Engine,
    ) -> None:
        self._job, self._options, self._engine, self._stop = job, options, engine, stop
        if any("paths" in stage for stage in job.stream.stages):
            raise ValueError("each source is a client, so a federation's stages cannot change the sources or weights")
        streams = [dataclasses.replace(job.stream, paths=source) for source in sources_of(job.stream)[0]]
        self._jobs = [dataclasses.replace(job, stream=stream) for stream in streams]
        self._names = [data_name(job) for job in self._jobs]
        clients = len(self._jobs)
        self._per_round = options.per_round or (clients if options.sampler == "uniform" else -(-clients // 2))
        self._nodes = {shown(path): resource for path, resource in options.nodes.items()}
        if strangers := self._nodes.keys() - self._names:
            raise ValueError(f"{min(strangers)} is given a node, but is not one of the sources")
        if (options.quorum or 1) > min(clients, self._per_round):
            raise ValueError(f"a round has {min(clients, self._per_round)} clients, too few for its quorum")
        self.unit = options.local_steps
        self.snapshot = snapshot
        counts = {"rounds": 0, "bytes_sent": 0, "late_updates": 0, "too_late_updates": 0}
        self.state = state or {"streams": [None] * clients, "speeds": [None] * clients, "counts": counts}
        self._counts = self.state["counts"]
        self._counts["dropped_clients"] = []  # A resumed run gives every client a new chance.
        self._living = set(range(clients))
        self._judges = set(range(clients))
        self._working: dict[Call, _Task] = {}
        self._started: list[Role] = []

    def _start(self) -> None:
        """A node's clients take its first ranks, so they get a GPU each if it has enough."""
        roles = [Role(kind, 0, client) for kind in ("client", "judge") for client in range(len(self._jobs))]
        nodes = {role: self._nodes.get(self._names[role.number]) for role in roles}
        on_node = start_processes(self._engine, nodes)
        self._started += roles
        for role in roles:
            job, state = self._jobs[role.number], self.state["streams"][role.number]
            player = (Client, job, state) if role.kind == "client" else (HoldoutJudge, job)
            self._engine.start(role, *player, on_node[role], beside=role)

    def close(self) -> None:
        while self._started:
            self._engine.kill(self._started.pop())

    def _drop(self, client: int, cause: str) -> None:
        if self._stop.made:  # The signal has probably ended the client too, and the round would not be a whole one.
            raise RoleLost(cause)
        self._living.remove(client)
        self._engine.kill(Role("client", 0, client))
        name = self._names[client]
        self._counts["dropped_clients"].append({"client": name, "round": self._counts["rounds"], "cause": cause})
        if not self._living:
            raise RunError(f"no client is left; the last was {name}: {cause}")
        warnings.warn(f"client {name} is dropped: {cause}", RuntimeWarning, stacklevel=1)

    def _ask_judges(self, method: str, *arguments: Any) -> dict[int, Any]:
        calls = {client: self._engine.call(Role("judge", 0, client), method, *arguments) for client in self._judges}
        answers = {}
        for client, call in sorted(calls.items()):
            try:
                if not self._engine.wait([call], timeout=_JUDGE_SECONDS):
                    raise RoleLost(f"its judge gave no answer in {_JUDGE_SECONDS:.0f} s")
                answers[client] = call.result()
            except RoleLost as lost:
                self._judges.remove(client)
                warnings.warn(f"the holdout of {self._names[client]} is lost: {lost}", RuntimeWarning, stacklevel=1)
        return answers

    def holdouts(self) -> dict[str, Holdout]:
        """Starts the roles. Data that cannot be opened now, or does not fit its saved state, fails the run."""
        self._start()
        for client in range(len(self._jobs)):
            try:
                self._engine.call(Role("client", 0, client), "stream_state").result()
            except RoleLost as lost:
                self._drop(client, str(lost))
        return {self._names[client]: answer for client, answer in self._ask_judges("describe").items()}

    def holdout_loss(self) -> float:
        sums = [pair for pair in self._ask_judges("judge", self.snapshot.weights).values() if math.isfinite(pair[0])]
        return sum(loss for loss, _ in sums) / sum(weight for _, weight in sums) if sums else math.nan

    def advance(self, steps: range, tick: Callable[[int], None]) -> tuple[int, dict[str, float]]:
        losses, drifts = [], []
        for first in range(0, len(steps), self.unit):
            part = steps[first : first + self.unit]
            # A round that brings nothing usable does not count, and is sampled again.
            answers = next(filter(None, (self._round(part, attempt) for attempt in itertools.count())))
            models = [answer.model for answer in answers]
            mean = average(models)
            self.snapshot = dataclasses.replace(mean, positions=self.snapshot.positions + mean.positions)
            self._counts["rounds"] += 1
            losses += [answer.loss for answer in answers]
            drifts.append(drift(models, mean))
            tick(part.stop)
            if self._stop.made:
                break
        return part.stop, {"loss": statistics.fmean(losses), "drift": statistics.fmean(drifts)}

    def _round(self, steps: range, attempt: int) -> list[_Answer]:
        engine, options, number = self._engine, self._options, self._counts["rounds"]
        idle = sorted(self._living - {task.client for task in self._working.values()})
        speeds = {client: self.state["speeds"][client] for client in sorted(self._living)}
        chance = np.random.default_rng([self._job.stream.seed % 2**64, number, attempt])
        began = engine.now()
        for client in sample(options.sampler, idle, speeds, self._per_round, chance):
            call = engine.call(Role("client", 0, client), "train", self.snapshot, steps)
            self._working[call] = _Task(client, number, self.snapshot, len(steps) * self._job.stream.batch_size, began)
            self._counts["bytes_sent"] += self.snapshot.nbytes
        answers: list[_Answer] = []
        while self._working:
            all_answered = all(task.round < number for task in self._working.values()) and (idle or answers)
            timeout = options.round_seconds and max(0.0, began + options.round_seconds - engine.now())
            if all_answered or len(answers) >= (options.quorum or math.inf):
                timeout = 0.0  # What has already arrived still counts.
            if not (ended := engine.wait(self._working, timeout=timeout)):
                break
            if answer := self._receive(ended, self._working.pop(ended)):
                answers.append(answer)
        return sorted(answers, key=lambda answer: answer.client)  # The order of arrival must not reach the sums.

    def _receive(self, call: Call, task: _Task) -> _Answer | None:
        try:
            model, loss, stream = call.result()
        except (RoleLost, DataError, OSError) as error:
            self._drop(task.client, str(error))
            return None
        if fault := model.misfit(self.snapshot) or model.fault():
            self._drop(task.client, f"in its update, {fault}")
            return None
        self._counts["bytes_sent"] += model.nbytes
        self.state["streams"][task.client] = stream
        self.state["speeds"][task.client] = task.positions / max(self._engine.now() - task.began, 1e-9)
        late = self._counts["rounds"] - task.round
        if late > self._options.max_late:
            self._counts["too_late_updates"] += 1
            return None
        self._counts["late_updates"] += late > 0
        model = dataclasses.replace(model, positions=task.positions)
        return _Answer(task.client, discounted(model, task.start, self.snapshot, late), loss)
