"""Give a network's loss on the files' positions, overall and by piece count; or, with --fen, its score for one.

The loss does not depend on how the network was trained, so it compares any networks.
"""

import argparse
import dataclasses

from datapipe import checks
from datapipe.cli import options
from datapipe.cli.options import UsageError
from datapipe.cli.output import print_json, print_table
from datapipe.cli.stream_options import add_recipe, one_stage_from
from datapipe.errors import DataError

_BATCH_SIZE = 16384


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("network", metavar="NETWORK", help="a checkpoint, an exported network, or the folder of a run")
    add("files", nargs="*", metavar="FILES", help="data files or quoted patterns")
    add("--fen", help="print this position's score for the side to move")
    add("--wdl", type=float, default=0.25, metavar="SHARE", help="the result's share of the target (0.25)")
    add("--scale", type=float, default=400.0, metavar="SCORE", help="win probability is sigmoid(score / SCORE) (400)")
    options.add_json(parser)
    add_recipe(parser, skip="none", stage=True)
    options.add_reading(parser)


def _print_score(arguments: argparse.Namespace) -> None:
    from datapipe.board.positions import Positions
    from datapipe.jobs.evaluate.losses import load_evaluator

    if arguments.files or arguments.recipe:
        raise UsageError("give either --fen or data to read, not both")
    position = Positions.from_fens([arguments.fen])
    score = round(load_evaluator(arguments.network).evaluate(position)[0].item(), 2)
    if arguments.json:
        print_json({"fen": position.fens()[0], "score": score})
    else:
        print(score)


def _print_loss(arguments: argparse.Namespace) -> None:
    from datapipe.jobs.evaluate.losses import load_evaluator, measure_loss
    from datapipe.stream.options import sources_of

    stream = one_stage_from(arguments, arguments.files)
    stream = dataclasses.replace(stream, features=None, perspective="colour", batch_size=_BATCH_SIZE)
    with options.usage_errors():
        wdl, scale = checks.number("--wdl", arguments.wdl, 0, 1), checks.number("--scale", arguments.scale, 1e-3)
        network = load_evaluator(arguments.network)
        with stream.open(threads=arguments.threads, epochs=1) as batches:
            report = measure_loss(network, batches, wdl, scale)
    if not report["positions"]:
        names = ", ".join(str(source.path) for source in sources_of(stream)[0])
        raise DataError(f"{names}: no position has a score or a result, so there is no loss to measure")
    if arguments.json:
        print_json(report)
        return
    lines = [*report["by_piece_count"], report | {"piece_count": "all"}]
    rows = [(line["piece_count"], f"{line['positions']:,}", f"{line['loss']:.6f}") for line in lines]
    print_table([("pieces", "positions", "loss"), *rows])
    if report["unlabelled"]:
        print(f"\n{report['unlabelled']:,} more positions have neither a score nor a result.")


def run(arguments: argparse.Namespace) -> int:
    (_print_loss if arguments.fen is None else _print_score)(arguments)
    return 0
