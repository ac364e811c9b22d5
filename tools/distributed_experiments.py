"""Measure the ways of training in this process, and print Markdown tables. No figure depends on the machine's speed.

    python tools/distributed_experiments.py {bytes,async,drift,rounds} FILES

bytes: what a step sends. async: holdout loss against lockstep. drift: whether matching keeps clients together.
rounds: simulated time to a set loss, with clients of unequal speed.
"""

import argparse
import contextlib
import dataclasses
import itertools
import math
import statistics
import tempfile
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch

import datapipe as dp
from datapipe.cluster.local import LocalEngine
from datapipe.sampling.targets import PIECE_COUNT_TARGETS
from datapipe.training import Federation, Loss, Network, ParameterServer, Plan, Topology, train
from datapipe.training.distributed.samplers import SAMPLERS
from datapipe.training.model.tensors import Tensors, tensors_of

SEEDS = range(3)
ROUND_SECONDS = (1, 1, 2, 2, 4, 4, 8, 16)


def spread(values: Any, scale: float = 1000, digits: int = 2) -> str:
    values = scale * np.array(values)
    return f"{values.mean():.{digits}f} ± {values.std(ddof=1):.{digits}f}"


def table(title: str, heads: list[str], rows: dict[str, list[str]]) -> None:
    print(f"\n{title}\n\n| Arm | {' | '.join(heads)} |\n|{'---|' * (len(heads) + 1)}")
    for name, cells in rows.items():
        print(f"| {name} | {' | '.join(cells)} |")


@torch.no_grad()
def loss_under_target(model: Network, holdout: list[Tensors]) -> float:
    """The mean loss at each piece count, weighted by the default target."""
    target = PIECE_COUNT_TARGETS["default"]
    pieces = torch.cat([batch.piece_count for batch in holdout]).numpy()
    losses = torch.cat([Loss()(model(batch), batch) for batch in holdout]).numpy()
    sums, counts = np.bincount(pieces, losses, len(target)), np.bincount(pieces, minlength=len(target))
    return float(np.average(sums / np.maximum(counts, 1), weights=target * (counts > 0)))


def run(stream: dp.Stream, **options: Any) -> dict[str, Any]:
    options.setdefault("model", Network(hidden=32, seed=stream.seed))
    with tempfile.TemporaryDirectory() as folder:
        return train(stream, folder, **options)


def deal(stream: dp.Stream, folder: str, keeps: list[Callable[[dp.Positions], Any]]) -> list[str]:
    """Give each client a share of the games, of whose positions it keeps each with the chance that `keeps` gives."""
    chance, blocks = np.random.default_rng(0), list(dp.read(stream.paths))
    paths = [str(Path(folder, f"{client}.binpack")) for client in range(len(keeps))]
    for client, (path, keep) in enumerate(zip(paths, keeps, strict=True)):
        shares = (part[client * len(part) // len(keeps) : (client + 1) * len(part) // len(keeps)] for part in blocks)
        dp.write(path, (share[chance.random(len(share)) < keep(share)] for share in shares))
    return paths


def bytes_sent(stream: dp.Stream, _: str) -> None:
    rows = {}
    for features, size in itertools.product(("Chess768", "HalfKAv2_hm"), (256, 2048, 16384)):
        model = Network(features)
        whole = 2 * sum(tensor.nbytes for tensor in model.parameters())
        recipe = dataclasses.replace(stream, features=features, batch_size=size)
        sent = run(recipe, model=model, plan=Plan(steps=10), mode=ParameterServer())["bytes_sent"] / 10
        rows[f"{features}, batches of {size}"] = [f"{sent / 1e6:.2f}", f"{whole / 1e6:.2f}", f"{sent / whole:.0%}"]
    table("For one worker's step, both ways", ["Sent, MB", "Whole model, MB", "Share"], rows)


def against_lockstep(stream: dp.Stream, _: str) -> None:
    modes = {
        "sandblaster, 4 workers": ParameterServer(Topology(workers=4)),
        "downpour, 2 groups of 2": ParameterServer(Topology("downpour", workers=2)),
        "downpour, 4 groups of 1": ParameterServer(Topology("downpour", groups=4)),
        "hogwild, 2 groups of 2": ParameterServer(Topology("hogwild", workers=2)),
        "hogwild, 4 groups of 1": ParameterServer(Topology("hogwild", groups=4)),
    }
    plan = Plan(steps=1000, schedule="cosine", report_every=1000)
    streams = [dataclasses.replace(stream, seed=seed) for seed in SEEDS]
    losses = {name: np.array([run(s, plan=plan, mode=m)["holdout_loss"] for s in streams]) for name, m in modes.items()}
    lockstep = next(iter(losses.values()))
    rows = {name: [spread(loss), spread(loss / lockstep - 1, 100, 1)] for name, loss in losses.items()}
    table("After the same number of rows", ["Holdout loss x 1000", "Against lockstep, %"], rows)


def drift(stream: dp.Stream, folder: str) -> None:
    """The last file is held out whole, because thinning the others changes what counts as a game."""
    *own, last = stream.paths
    with dataclasses.replace(stream, paths=last, match=None, batch_size=16384).open(epochs=1) as batches:
        holdout = [tensors_of(batch) for batch in itertools.islice(batches, 8)]

    def tilted(measure: Callable[[dp.Positions], Any]) -> list[Callable[[dp.Positions], Any]]:
        """Two clients keep ten times as much at the low end of a measure from 0 to 1, and two at the high end."""
        return [lambda block: 0.1 ** measure(block), lambda block: 0.1 ** (1 - measure(block))] * 2

    skews = {
        "alike": [lambda _: 0.4] * 4,
        "unlike in piece count": tilted(lambda block: (block.piece_count - 2) / 30),
        "unlike in score": tilted(lambda block: np.minimum(np.abs(block.score) / 1000, 1)),
    }
    rows = {}
    for skew, keeps in skews.items():
        paths = deal(dataclasses.replace(stream, paths=own), folder, keeps)
        for match in ("none", "default"):
            drifts, losses = [], []
            for seed in SEEDS:
                model, plan = Network(hidden=32, seed=seed), Plan(steps=500, report_every=500)
                recipe = dataclasses.replace(stream, paths=paths, match=match, seed=seed)
                drifts.append(run(recipe, model=model, plan=plan, mode=Federation(local_steps=25))["drift"])
                losses.append(loss_under_target(model, holdout))
            rows[f"{skew}, match {match}"] = [spread(drifts, 1, 3), spread(losses)]
    table("Four clients, 20 rounds of 25 steps", ["Drift", "Loss under the target x 1000"], rows)


def seconds_to(loss: float, stream: dp.Stream, mode: Federation, rounds: int) -> tuple[float, float]:
    """The simulated time at which the holdout loss is down to `loss`, or infinity; and the last loss."""
    engine = LocalEngine(lambda role, method, _: ROUND_SECONDS[role.number] * (method == "train"))
    seen = [math.inf]

    def watch(_: int, metrics: dict[str, Any]) -> None:
        seen.append(metrics["holdout_loss"])
        if seen[-1] <= loss:
            raise InterruptedError

    with contextlib.suppress(InterruptedError):
        plan = Plan(steps=rounds * mode.local_steps, report_every=mode.local_steps, holdout_rows=2048)
        run(stream, plan=plan, mode=mode, engine=engine, progress=watch)
    return engine.now() if seen[-1] <= loss else math.inf, seen[-1]


def time_to_loss(stream: dp.Stream, folder: str) -> None:
    """The loss to reach is 2% above that of 20 synchronous, uniform rounds with the same seed."""
    paths = deal(stream, folder, [lambda _: 1.0] * len(ROUND_SECONDS))
    streams = [dataclasses.replace(stream, paths=paths, seed=seed) for seed in SEEDS]
    goals = [1.02 * seconds_to(0, one, Federation(per_round=4), 20)[1] for one in streams]
    kinds: dict[str, dict[str, Any]] = {"Synchronous": {}, "Quorum of 2": {"quorum": 2}, "3 s": {"round_seconds": 3}}

    def cell(mode: Federation) -> str:
        times = [seconds_to(goal, one, mode, 100)[0] for goal, one in zip(goals, streams, strict=True)]
        return f"{statistics.median(times):g} ({min(times):g} to {max(times):g})"

    rows = {s: [cell(Federation(per_round=4, sampler=s, **kind)) for kind in kinds.values()] for s in SAMPLERS}
    table("Simulated seconds: the median over seeds, and the range", list(kinds), rows)


def main() -> None:
    experiments = {"bytes": bytes_sent, "async": against_lockstep, "drift": drift, "rounds": time_to_loss}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("experiment", choices=experiments)
    parser.add_argument("files", nargs="+", help="drift needs two or more")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    warnings.simplefilter("once", dp.DataWarning)
    with tempfile.TemporaryDirectory() as folder:
        stream = dp.Stream(arguments.files, batch_size=512, features="Chess768", holdout=0.05)
        experiments[arguments.experiment](stream, folder)


if __name__ == "__main__":
    main()
