"""Train an NNUE on the files: on this machine, on a parameter server (--topology), or federated (--federated).

DIR gets the last checkpoint and the best, metrics.jsonl, loss.png, recipe.toml, and the quantised network.bin with its
description, network.json.
"""

import argparse
import contextlib
import sys
from typing import Any

from datapipe.cli.options import add_json, add_options, keywords
from datapipe.cli.output import print_json, print_table
from datapipe.errors import usage_errors
from datapipe.jobs.train.options import TrainOptions
from datapipe.progress import Meter

_HOLDOUT_NOTE = (
    "The holdout loss does not compare across recipes, because each filters its own holdout. "
    "To compare, use --validation or datapipe evaluate."
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("inputs", nargs="*", metavar="FILES", help="data files, folders or quoted patterns")
    add("--out", required=True, metavar="DIR", help="the run's folder")
    add("--node", nargs=2, action="append", metavar=("FILE", "RESOURCE"), help="put that client on a Ray node with it")
    add_json(parser)
    add_options(parser, TrainOptions)


class _Display:
    """A bar where standard error is a terminal, and in any case a line there for each report."""

    def __init__(self, meter: Meter, steps: int) -> None:
        self._meter, self._steps, self._done = meter, steps, 0
        self._shown: int | None = None

    def __call__(self, step: int, metrics: dict[str, Any]) -> None:
        from tqdm import tqdm

        self._meter.advance(step - self._done)
        self._done = step
        if metrics["step"] == self._shown:
            return
        if self._shown is None:
            tqdm.write(_HOLDOUT_NOTE, file=sys.stderr)
        self._shown = metrics["step"]
        names = [name for name in ("loss", "holdout_loss", "validation_loss") if metrics.get(name) is not None]
        losses = "".join(f"  {name.replace('_', ' ')} {metrics[name]:.6f}" for name in names)
        tqdm.write(f"step {self._shown}/{self._steps}{losses}  {metrics['seconds']:.1f} s", file=sys.stderr)


def _print(report: dict[str, Any]) -> None:
    rows = [
        (name.replace("_", " "), f"{value:,}" if isinstance(value, int) else f"{value:.6g}")
        for name, value in report.items()
        if type(value) in (int, float)
    ]
    rows.append(("holdout", report["holdout"] or "none, so that loss is of training positions"))
    rows += [("no rows", f"{file['path']} has no {file['lacks']}") for file in report["unusable_files"]]
    rows += [("dropped", f"{lost['client']}: {lost['cause']}") for lost in report.get("dropped_clients", ())]
    print_table([*rows, *report["files"].items()], left=2)
    print(f"\n{_HOLDOUT_NOTE}")


def _train(arguments: argparse.Namespace) -> dict[str, Any]:
    from datapipe.jobs.train.run import train_as_given

    given = keywords(arguments)
    shows_bar = given.pop("progress")
    # Ray prints to standard output when a worker dies.
    with usage_errors(), contextlib.redirect_stdout(sys.stderr), contextlib.ExitStack() as cleanup:
        return train_as_given(
            arguments.inputs,
            arguments.out,
            TrainOptions.from_keywords(given),
            nodes=dict(arguments.node or ()),
            progress_for=lambda steps: _Display(cleanup.enter_context(Meter(shows_bar, steps, "step")), steps),
        )


def run(arguments: argparse.Namespace) -> int:
    from datapipe.training import require_extra

    require_extra()
    from datapipe.training.stopping import STATUS, Stopped

    try:
        report, status = _train(arguments), 0
    except Stopped as stopped:
        report, status = stopped.report, STATUS
        print(f"datapipe: stopped by SIGTERM; --resume goes on from step {report['steps']}", file=sys.stderr)
    if arguments.json:
        print_json(report | {"note": _HOLDOUT_NOTE})
    else:
        _print(report)
    return status
