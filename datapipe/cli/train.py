"""Train an NNUE on the files: on this machine, on a parameter server (--topology), or federated (--federated).

DIR gets the last checkpoint and the best, metrics.jsonl, loss.png, recipe.toml, and the quantised network.bin with its
description, network.json.
"""

import argparse
import contextlib
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from datapipe.cli import options
from datapipe.cli.engine_options import engine_from
from datapipe.cli.export_options import add_quantisation, quantisation_from
from datapipe.cli.feature_options import add_features, features_from
from datapipe.cli.options import Noted, UsageError, positive
from datapipe.cli.output import print_json, print_table, progress
from datapipe.cli.stream_options import add_recipe
from datapipe.cli.train_data import BATCH_SIZE, training_stream, validation_positions
from datapipe.cluster.roles import TOPOLOGIES, Topology
from datapipe.jobs.options import EngineOptions

if TYPE_CHECKING:
    from tqdm import tqdm

    from datapipe.training.start import Mode

_NETWORK = ("hidden", "buckets", "dense", "factoriser")
_COUNTS = ("workers", "servers", "groups")
_SERVER = ("staleness", "average_every")
_FEDERATION = ("local_steps", "per_round", "sampler", "quorum", "round_seconds", "max_late", "node")
_PLAN = ("steps", "learning_rate", "schedule", "weight_decay", "report_every", "keep_every", "holdout_rows", "threads")

_HOLDOUT_NOTE = (
    "The holdout loss does not compare across recipes, because each filters its own holdout. "
    "To compare, use --validation or datapipe evaluate."
)


def _widths(text: str) -> tuple[int, ...]:
    return tuple(positive(width.strip()) for width in text.split(","))


def _wdl(text: str) -> float | tuple[float, ...]:
    try:
        shares = tuple(map(float, text.split(":")))
    except ValueError:
        raise argparse.ArgumentTypeError(
            f"must be a share, or a first and a last as in 0.1:0.5; not {text!r}"
        ) from None
    return shares if len(shares) > 1 else shares[0]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("files", nargs="*", metavar="FILES", help="data files, folders or quoted patterns")
    add("--out", required=True, metavar="DIR", help="the run's folder")
    add = parser.add_mutually_exclusive_group().add_argument
    add("--resume", action="store_true", help="go on from DIR's checkpoint; give the same options again")
    add("--force", action="store_true", help="replace the run in DIR")
    options.add_json(parser)

    network = parser.add_argument_group("network")
    add_features(network, "Chess768")
    add = network.add_argument
    add("--factoriser", action="store_true", default=None, help="add rows that all king buckets share")
    add("--hidden", type=positive, metavar="N", help="width of each accumulator (128)")
    add("--dense", type=_widths, metavar="N,N", help="widths of further layers after the accumulators (none)")
    add("--buckets", type=positive, metavar="N", help="outputs, chosen by piece count (8)")
    add("--init", metavar="CHECKPOINT", help="start from it; --buckets, --king-buckets and --factoriser may grow it")

    add = parser.add_argument_group("training").add_argument
    add("--steps", type=positive, metavar="N", help="batches for each worker (2000, or all of a recipe that ends)")
    add("--batch-size", action=Noted, type=positive, metavar="N", help=f"positions in each ({BATCH_SIZE})")
    add("--learning-rate", type=float, metavar="X", help="AdamW's highest rate (0.004)")
    add("--schedule", choices=("root", "cosine", "constant"), help="how the rate falls (root)")
    add("--weight-decay", type=float, metavar="X", help="AdamW's (0.01)")
    add("--wdl", type=_wdl, metavar="SHARE", help="the result's share of the target, or FIRST:LAST for a ramp (0.25)")
    add("--scale", type=float, metavar="SCORE", help="win probability is sigmoid(score / SCORE) (400)")

    add = parser.add_argument_group("reports").add_argument
    add("--holdout", action=Noted, type=float, default=0.05, metavar="SHARE", help="games kept out of training (0.05)")
    add("--holdout-rows", type=positive, metavar="N", help="the most held-out positions to judge by (32768)")
    add("--validation", nargs="+", metavar="FILES", help="also report the loss on these, and pick the best by it")
    add("--report-every", type=positive, metavar="N", help="steps between checkpoints (steps / 20, from 10 to 1000)")
    add("--keep-every", type=positive, metavar="N", help="steps between numbered checkpoints, which stay (none)")
    add_quantisation(parser)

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
    options.add_options(parser, EngineOptions)
    add_recipe(parser, weights=True)
    options.add_sampling(parser)
    options.add_reading(parser)


def _given(arguments: argparse.Namespace, names: Sequence[str]) -> dict[str, Any]:
    return {name: getattr(arguments, name) for name in names if getattr(arguments, name) is not None}


def _mode(arguments: argparse.Namespace) -> "Mode":
    from datapipe.training import Federation, ParameterServer

    unused = ("topology", *_COUNTS, *_SERVER) if arguments.federated else _FEDERATION
    for name in _given(arguments, unused):
        flag = f"--{name.replace('_', '-')}"
        raise UsageError(f"{flag} {'does not go with' if arguments.federated else 'needs'} --federated")
    if arguments.federated:
        given = _given(arguments, _FEDERATION)
        nodes = dict(given.pop("node", ()))
        return Federation(**given, nodes=nodes)
    if not _given(arguments, ("topology", *_COUNTS, *_SERVER)):
        return None
    topology = Topology(arguments.topology or "sandblaster", **_given(arguments, _COUNTS))
    return ParameterServer(topology, **_given(arguments, _SERVER))


def _from_checkpoint(arguments: argparse.Namespace) -> dict[str, Any]:
    """The options that need not be typed: the steps of a resumed run, and the network of one that began with --init."""
    from datapipe.network.shape import shape_of
    from datapipe.training.model.checkpoint import load_checkpoint

    if not arguments.resume and not arguments.init:
        return {}
    checkpoint = load_checkpoint(arguments.out if arguments.resume else arguments.init)
    found = {"steps": checkpoint.run.get("steps")} if arguments.resume else {}
    if arguments.init and (shape := shape_of(checkpoint.snapshot.weights)):
        found |= {name: getattr(shape, name) for name in _NETWORK}
        found |= {"scale": checkpoint.scale, "stored_features": checkpoint.features}
    return found


class _Display:
    """A bar where standard error is a terminal, and in any case a line there for each report."""

    def __init__(self, bar: "tqdm[Any]", steps: int) -> None:
        self._bar, self._steps = bar, steps
        self._shown: int | None = None

    def __call__(self, step: int, metrics: dict[str, Any]) -> None:
        self._bar.update(step - self._bar.n)
        if metrics["step"] == self._shown:
            return
        if self._shown is None:
            self._bar.write(_HOLDOUT_NOTE, file=sys.stderr)
        self._shown = metrics["step"]
        names = [name for name in ("loss", "holdout_loss", "validation_loss") if metrics.get(name) is not None]
        losses = "".join(f"  {name.replace('_', ' ')} {metrics[name]:.6f}" for name in names)
        self._bar.write(f"step {self._shown}/{self._steps}{losses}  {metrics['seconds']:.1f} s", file=sys.stderr)


def _print(report: dict[str, Any]) -> None:
    rows = [
        (name.replace("_", " "), f"{value:,}" if isinstance(value, int) else f"{value:.6g}")
        for name, value in report.items()
        if type(value) in (int, float)
    ]
    rows += [("dropped", f"{lost['client']}: {lost['cause']}") for lost in report.get("dropped_clients", ())]
    print_table([*rows, *report["files"].items()], left=2)
    print(f"\n{_HOLDOUT_NOTE}")


def _train(arguments: argparse.Namespace) -> dict[str, Any]:
    from datapipe.network.exported import features_of
    from datapipe.training import Loss, Network, Plan, train
    from datapipe.training.plan import steps_in

    arguments = argparse.Namespace(**vars(arguments) | {"stored_features": None})
    for name, value in _from_checkpoint(arguments).items():
        if getattr(arguments, name) is None:
            setattr(arguments, name, value)
    mode = _mode(arguments)
    loss, features = Loss(**_given(arguments, ("wdl", "scale"))), features_from(arguments)
    if features is None and arguments.recipe is None and arguments.stored_features:
        features = features_of(arguments.stored_features, None, arguments.init)
    stream = training_stream(arguments, features)
    assert stream.features is not None
    arguments.steps = arguments.steps or steps_in(stream)
    plan = Plan(**_given(arguments, _PLAN))
    given = _given(arguments, ("init", "resume", "force"))
    given.update(model=Network(stream.features, seed=stream.seed, **_given(arguments, _NETWORK)), loss=loss, plan=plan)
    given.update(mode=mode, quantisation=quantisation_from(arguments), validation=validation_positions(arguments))
    with contextlib.ExitStack() as cleanup:
        on_ray = arguments.engine == "ray" or arguments.address
        engine = cleanup.enter_context(engine_from(arguments)) if on_ray else None
        display = _Display(cleanup.enter_context(progress(plan.steps, "step")), plan.steps)
        return train(stream, arguments.out, engine=engine, progress=display, **given)


def run(arguments: argparse.Namespace) -> int:
    from datapipe.training import require_extra

    require_extra()
    from datapipe.training.stopping import STATUS, Stopped

    try:
        with options.usage_errors():
            report, status = _train(arguments), 0
    except Stopped as stopped:
        report, status = stopped.report, STATUS
        print(f"datapipe: stopped by SIGTERM; --resume goes on from step {report['steps']}", file=sys.stderr)
    if arguments.json:
        print_json(report | {"note": _HOLDOUT_NOTE})
    else:
        _print(report)
    return status
