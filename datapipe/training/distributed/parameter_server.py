"""The coordinator of a parameter server (after Apache SINGA and Tencent Angel).

When a role dies, all roles start again from the last report's snapshot and stream states. Updates made since then are
thrown away with the servers that made them, so none can count twice.
"""

import dataclasses
import itertools
import warnings
from collections.abc import Callable, Iterator
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, TypeVar

from datapipe.checks import whole_number
from datapipe.cluster.interface import Call, Engine, RoleLost, results
from datapipe.cluster.roles import Role, Topology
from datapipe.errors import RunError
from datapipe.training.distributed.placement import start_processes
from datapipe.training.distributed.shards import Server, Worker, join_shards, shard_of
from datapipe.training.judge import Holdout, HoldoutJudge
from datapipe.training.model.snapshot import Snapshot, average
from datapipe.training.plan import TrainingJob
from datapipe.training.stopping import StopRequest
from datapipe.training.trainer import Trainer, data_name

_Result = TypeVar("_Result")

_JUDGE = Role("judge", 0, 0)
_ATTEMPTS = 4


@dataclass(frozen=True)
class ParameterServer:
    topology: Topology = field(default_factory=Topology)
    _: KW_ONLY
    staleness: int | None = None
    """How many steps the fastest group may be ahead of the slowest: 0 is lockstep, and None no bound."""
    average_every: int = 10
    """Steps between averages of hogwild's copies."""

    def __post_init__(self) -> None:
        if self.staleness is not None:
            whole_number("staleness", self.staleness, 0)
        whole_number("average_every", self.average_every, 1)


class ServerTrainer(Trainer):
    def __init__(
        self,
        job: TrainingJob,
        snapshot: Snapshot,
        state: dict[str, Any] | None,
        stop: StopRequest,
        options: ParameterServer,
        engine: Engine,
    ) -> None:
        self._job, self._options, self._engine, self._stop = job, options, engine, stop
        self._topology = topology = options.topology
        self._teams = [topology.workers_of(group) for group in range(topology.groups)]
        self._workers = list(itertools.chain(*self._teams))
        if options.staleness == 0 and topology.server_groups == 1:  # Groups in lockstep make one update together.
            self._teams = [self._workers]
        self._copies = [topology.servers_of(group) for group in range(topology.server_groups)]
        self._sequence = itertools.count()
        self._started: list[Role] = []
        self.unit = options.average_every if len(self._copies) > 1 else 1
        self.snapshot = snapshot
        counts = {"bytes_sent": 0, "restarts": 0}
        self.state = state or {"streams": [None] * len(self._workers), "counts": counts}

    def _start(self) -> None:
        untrained = {name: array for name, array in self.snapshot.weights.items() if name not in self.snapshot.means}
        servers = self._topology.servers
        on_node = start_processes(self._engine, dict.fromkeys(self._workers))
        self._started += self._workers
        for rank, (role, state) in enumerate(zip(self._workers, self.state["streams"], strict=True)):
            ranks = rank, len(self._workers), on_node[role]
            self._engine.start(role, Worker, self._job, state, *ranks, servers, untrained, beside=role)
        for role in itertools.chain(*self._copies):
            shard = shard_of(self.snapshot, role.number, servers)
            self._engine.start(role, Server, shard, self._job.plan.weight_decay, beside=self._topology.beside(role))
            self._started.append(role)
        self._engine.start(_JUDGE, HoldoutJudge, self._job, beside=self._workers[0])

    def close(self) -> None:
        while self._started:
            self._engine.kill(self._started.pop())

    def _surviving(self, work: Callable[[], _Result]) -> _Result:
        for _ in range(_ATTEMPTS):
            try:
                if not self._started:
                    self._start()
                return work()
            except RoleLost as lost:
                if self._stop.made:
                    raise
                cause = str(lost)
                warnings.warn(f"{cause}; going back to the last checkpoint", RuntimeWarning, stacklevel=1)
                self.state["counts"]["restarts"] += 1
                self.close()
        raise RunError(f"roles died {_ATTEMPTS} times between two checkpoints; the last time, {cause}")

    def holdouts(self) -> dict[str, Holdout]:
        return {data_name(self._job): self._surviving(lambda: self._engine.call(_JUDGE, "describe").result())}

    def holdout_loss(self) -> float:
        loss, weight = self._surviving(lambda: self._engine.call(_JUDGE, "judge", self.snapshot.weights).result())
        return loss / weight

    def advance(self, steps: range, tick: Callable[[int], None]) -> tuple[int, dict[str, float]]:
        reached, self.snapshot, self.state["streams"], reports = self._surviving(lambda: self._attempt(steps, tick))
        self.state["counts"]["bytes_sent"] += sum(moved for _, moved in reports)
        return reached, {"loss": sum(loss for loss, _ in reports) / len(reports)}

    def _attempt(self, steps: range, tick: Callable[[int], None]) -> tuple[int, Snapshot, list[Any], list[Any]]:
        engine, positions = self._engine, self.snapshot.positions
        reports: list[tuple[float, int]] = []
        length = self.unit if len(self._copies) > 1 else len(steps)
        for first in range(0, len(steps), length):
            reached = self._run_teams(steps[first : first + length], reports, tick)
            untrained = engine.call(self._workers[0], "untrained").result()
            shards = (results(engine.call(server, "shard") for server in servers) for servers in self._copies)
            copies = [join_shards(copy, self.snapshot, untrained) for copy in shards]
            model = self._reconcile(copies) if len(copies) > 1 else copies[0]
            positions += model.positions
            if self._stop.made:
                break
        streams = results(engine.call(worker, "stream_state") for worker in self._workers)
        return reached, dataclasses.replace(model, positions=positions), streams, reports

    def _reconcile(self, copies: list[Snapshot]) -> Snapshot:
        """Give every server group the average of their copies."""
        mean = average(copies)
        results(
            self._engine.call(server, "load", shard_of(mean, server.number, self._topology.servers))
            for server in itertools.chain(*self._copies)
        )
        self.state["counts"]["bytes_sent"] += 2 * len(copies) * mean.nbytes
        return mean

    def _run_teams(self, steps: range, reports: list[Any], tick: Callable[[int], None]) -> int:
        """The teams draw on one budget of steps, so a fast team does more of them, as far as staleness allows.

        Return the step reached.
        """
        teams, bound = len(self._teams), self._options.staleness
        done, begun, budget = [0] * teams, 0, teams * len(steps)
        idle = list(range(teams))
        waiting: dict[Call, tuple[int, Iterator[Call]]] = {}
        while sum(done) < budget:
            for team in list(idle):
                if begun < budget and (bound is None or done[team] - min(done) <= bound):
                    calls = self._step(team, steps[begun // teams], reports)
                    waiting[next(calls)] = team, calls
                    idle.remove(team)
                    begun += 1
            ended = self._engine.wait(waiting)
            assert ended is not None
            team, calls = waiting.pop(ended)
            if call := next(calls, None):
                waiting[call] = team, calls
            else:
                done[team] += 1
                idle.append(team)
                tick(steps.start + sum(done) // teams)
                if self._stop.made and len(self._copies) == 1:  # Several copies stop only where they are averaged.
                    budget = -(-begun // teams) * teams
        return steps.start + budget // teams

    def _step(self, team: int, step: int, reports: list[Any]) -> Iterator[Call]:
        """One step of one team, as the calls to wait for.

        A server is called only once its arguments are ready, or the other teams' calls would queue behind the wait.
        """
        engine, workers, servers = self._engine, self._teams[team], self._topology.servers_of(team)
        wanted = [engine.call_each(worker, "prepare", len(servers)) for worker in workers]
        yield from (calls[0] for calls in wanted)
        pulled = [[engine.call(s, "pull", rows) for s, rows in zip(servers, calls, strict=True)] for calls in wanted]
        computed = [
            engine.call_each(worker, "compute", len(servers) + 1, step, 1 / len(workers), *calls)
            for worker, calls in zip(workers, pulled, strict=True)
        ]
        for calls in computed:
            yield calls[-1]
            reports.append(calls[-1].result())
        update = team, next(self._sequence), self._job.plan.rate(step), len(workers) * self._job.stream.batch_size
        for call in [engine.call(s, "push", *update, *(calls[s.number] for calls in computed)) for s in servers]:
            yield call
            call.result()
