"""Train an NNUE on the files: on this machine, on a parameter server (--topology), or federated (--federated).

DIR gets checkpoint.safetensors, metrics.jsonl, loss.png and, for Chess768, the quantised network.bin.
"""

import argparse
import contextlib
import dataclasses
import glob
import os
import warnings
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from datapipe.cli import options
from datapipe.cli.engine_options import add_engine, engine_from
from datapipe.cli.options import UsageError, positive
from datapipe.cli.output import print_json, print_table, progress
from datapipe.cluster.roles import TOPOLOGIES, Topology
from datapipe.errors import DataWarning
from datapipe.formats.source import Source

if TYPE_CHECKING:
    from datapipe.stream.recipe import Stream
    from datapipe.training.run import Mode

_ENOUGH_TO_MATCH = 20_000

_COUNTS = ("workers", "servers", "groups")
_SERVER = ("staleness", "average_every")
_FEDERATION = ("local_steps", "per_round", "sampler", "quorum", "round_seconds", "max_late", "node")
_PLAN = ("steps", "learning_rate", "schedule", "weight_decay", "report_every", "holdout_rows", "threads")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("files", nargs="+", metavar="FILES", help="data files, folders or quoted patterns")
    add("--out", required=True, metavar="DIR", help="the run's folder")
    add = parser.add_mutually_exclusive_group().add_argument
    add("--resume", action="store_true", help="go on from DIR's checkpoint; give the same options again")
    add("--force", action="store_true", help="replace the run in DIR")
    options.add_json(parser)

    add = parser.add_argument_group("network").add_argument
    add("--features", default="Chess768", metavar="SET", help="such as HalfKAv2_hm; join sets with + (Chess768)")
    add("--hidden", type=positive, metavar="N", help="width of each accumulator (128)")
    add("--buckets", type=positive, metavar="N", help="outputs, chosen by piece count (8)")
    add("--init", metavar="CHECKPOINT", help="start from its weights and optimiser state")

    add = parser.add_argument_group("training").add_argument
    add("--steps", type=positive, metavar="N", help="batches for each worker or sampled client (2000)")
    add("--batch-size", type=positive, metavar="N", help="positions in each (2048, or an eighth of tiny data)")
    add("--learning-rate", type=float, metavar="X", help="AdamW's highest rate (0.004)")
    add("--schedule", choices=("root", "cosine", "constant"), help="how the rate falls (root)")
    add("--weight-decay", type=float, metavar="X", help="AdamW's (0.01)")
    add("--wdl", type=float, metavar="SHARE", help="the result's share of the target; the rest is the score's (0.25)")
    add("--scale", type=float, metavar="SCORE", help="win probability is sigmoid(score / SCORE) (400)")
    add("--holdout", type=float, default=0.05, metavar="SHARE", help="games kept out of training (0.05)")
    add("--holdout-rows", type=positive, metavar="N", help="the most held-out positions to judge by (32768)")
    add("--report-every", type=positive, metavar="N", help="steps between checkpoints (steps / 20, from 10 to 1000)")

    add = parser.add_argument_group("parameter server").add_argument
    add("--topology", choices=TOPOLOGIES, help="how workers and servers are arranged")
    add("--workers", type=positive, metavar="N", help="in each group (1)")
    add("--servers", type=positive, metavar="N", help="for each copy of the model (1; allreduce: one a worker)")
    add("--groups", type=positive, metavar="N", help="of workers, in downpour and hogwild (2)")
    add("--staleness", type=int, metavar="N", help="steps that a group may be ahead; 0 is lockstep (no bound)")
    add("--average-every", type=positive, metavar="N", help="steps between averages of hogwild's copies (10)")

    add = parser.add_argument_group("federation").add_argument
    add("--federated", action="store_true", help="each of FILES is a client, whose data stays where it is")
    add("--local-steps", type=positive, metavar="N", help="a client's steps in a round (10)")
    add("--sampler", choices=("uniform", "group", "responsive"), help="how idle clients are chosen (uniform)")
    add("--per-round", type=positive, metavar="N", help="clients chosen (uniform: all; otherwise half)")
    add("--quorum", type=positive, metavar="N", help="end a round once N have answered")
    add("--round-seconds", type=float, metavar="S", help="end a round after this time")
    add("--max-late", type=int, metavar="N", help="drop an update that is more rounds late (4)")
    add("--node", nargs=2, action="append", metavar=("FILE", "RESOURCE"), help="put that client on a Ray node with it")
    add_engine(parser)
    options.add_sampling(parser)
    options.add_reading(parser)
    parser.set_defaults(match=None)


def _given(arguments: argparse.Namespace, names: Sequence[str]) -> dict[str, Any]:
    return {name: getattr(arguments, name) for name in names if getattr(arguments, name) is not None}


def _pattern(path: str) -> str:
    if path == "-":
        raise UsageError("training reads its data many times, so it cannot come from standard input")
    return os.path.join(glob.escape(path), "*") if os.path.isdir(path) else path


def _mode(arguments: argparse.Namespace) -> "Mode":
    from datapipe.training import Federation, ParameterServer

    unused = ("topology", *_COUNTS, *_SERVER) if arguments.federated else _FEDERATION
    for name in _given(arguments, unused):
        flag = f"--{name.replace('_', '-')}"
        raise UsageError(f"{flag} {'does not go with' if arguments.federated else 'needs'} --federated")
    if arguments.federated:
        given = _given(arguments, _FEDERATION)
        nodes = {_pattern(path): resource for path, resource in given.pop("node", ())}
        return Federation(**given, nodes=nodes)
    if not _given(arguments, ("topology", *_COUNTS, *_SERVER)):
        return None
    topology = Topology(arguments.topology or "sandblaster", **_given(arguments, _COUNTS))
    return ParameterServer(topology, **_given(arguments, _SERVER))


def _glance(source: Source, on_error: str) -> tuple[int, bool]:
    """How many positions it has, counting only as far as is enough to match; and whether any of those has a score."""
    import numpy as np

    from datapipe.formats.read import read

    if not os.path.lexists(source.path) and not glob.glob(os.fspath(source.path)):  # It may be on another node.
        return _ENOUGH_TO_MATCH, True
    positions, scored = 0, False
    for block in read(source, on_error=on_error, threads=1):
        positions, scored = positions + len(block), scored or not np.isnan(block.score).all()
        if positions >= _ENOUGH_TO_MATCH:
            break
    return positions, scored or not positions


def _stream(arguments: argparse.Namespace) -> "Stream":
    """The defaults give way where data is tiny or has no scores, since they would leave little to train on."""
    from datapipe.rules.skip import as_skip
    from datapipe.stream.recipe import Stream

    sources = options.sources_from(arguments, [_pattern(path) for path in arguments.files])
    sizes, scored = zip(*(_glance(source, arguments.on_error) for source in sources), strict=True)
    skip = as_skip(arguments.skip)
    if skip.unscored and not all(scored):
        bare = sources[scored.index(False)].path
        warnings.warn(f"{bare} has no scores, so positions without one learn from the result alone", DataWarning, 1)
        skip = dataclasses.replace(skip, unscored=False)
    size = min(sizes) if arguments.federated else sum(sizes)
    if arguments.match is None and size < _ENOUGH_TO_MATCH:
        warnings.warn(f"{size:,} positions are too few to match; --match default does it all the same", DataWarning, 1)
        arguments.match = "none"
    arguments.match = arguments.match or "default"
    arguments.batch_size = arguments.batch_size or min(2048, size // 8 + 1)
    recipe = _given(arguments, ("batch_size", "features", "seed", "holdout", "on_error"))
    return Stream(sources, skip=skip, match=options.match_from(arguments), **recipe)


def _print(report: dict[str, Any]) -> None:
    rows = [
        (name.replace("_", " "), f"{value:,}" if isinstance(value, int) else f"{value:.6g}")
        for name, value in report.items()
        if isinstance(value, int | float)
    ]
    rows += [("dropped", f"{lost['client']}: {lost['cause']}") for lost in report.get("dropped_clients", ())]
    print_table([*rows, *report["files"].items()], left=2)


def run(arguments: argparse.Namespace) -> int:
    from datapipe.training import Loss, Network, Plan, train
    from datapipe.training.checkpoint import load_checkpoint

    if arguments.resume and not arguments.steps:
        arguments.steps = load_checkpoint(arguments.out).run.get("steps")
    with options.usage_errors(), contextlib.ExitStack() as cleanup:
        mode, plan = _mode(arguments), Plan(**_given(arguments, _PLAN))
        loss = Loss(**_given(arguments, ("wdl", "scale")))
        model = Network(arguments.features, **_given(arguments, ("hidden", "buckets", "seed")))
        stream = _stream(arguments)
        on_ray = arguments.engine == "ray" or arguments.address
        engine = cleanup.enter_context(engine_from(arguments)) if on_ray else None
        bar = cleanup.enter_context(progress(plan.steps, "step"))

        def show(step: int, metrics: dict[str, Any]) -> None:
            bar.set_postfix(holdout=metrics["holdout_loss"], refresh=False)
            bar.update(step - bar.n)

        start = _given(arguments, ("init", "resume", "force"))
        report = train(
            stream, arguments.out, model=model, loss=loss, plan=plan, mode=mode, engine=engine, progress=show, **start
        )
    (print_json if arguments.json else _print)(report)
    return 0
