"""Score positions again, with a UCI engine or one of our networks. Their order, moves and results stay as they are.

Finished work is kept in the folder OUT.relabel, so the same command goes on after an interruption.
"""

import argparse
import contextlib
import functools
import sys
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from datapipe import checks
from datapipe.cli.engine_options import add_engine, engine_from
from datapipe.cli.files import add_writing, counted, input_files, print_written
from datapipe.cli.options import UsageError, add_json, add_reading, check_outputs, positive, usage_errors
from datapipe.cli.output import print_json, printable, progress
from datapipe.cli.stream_options import add_recipe, selection_from
from datapipe.cli.uci_options import add_uci, search_from, uci_scale_from
from datapipe.io.urls import is_url

if TYPE_CHECKING:
    from datapipe.jobs.relabel.scorer import Scorer

_NODES = 5000


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [options] (IN... | --recipe FILE) OUT (--uci PATH | --network PATH)"
    parser.add_argument("inputs", nargs="+", metavar="IN", help="files, folders, patterns or URLs; - is standard input")
    parser.add_argument("output", metavar="OUT", help="the file to write").required = False  # As in convert.
    parser.add_argument("--network", metavar="PATH", help="score with this network: a run's folder, or its network.bin")
    parser.add_argument(
        "--blend", type=float, default=0.0, metavar="SHARE", help="the old score's share in the new one (0)"
    )
    parser.add_argument("--workers", type=positive, metavar="N", help="engines that run at once (one for each core)")
    add_writing(parser, "replace OUT, and discard saved scores that were found with other settings")
    add_json(parser)
    add_uci(parser, "score with this engine", f"{_NODES:,} nodes")
    add_reading(parser)
    add_recipe(parser, stage=True)
    add_engine(parser)


def _scorer(arguments: argparse.Namespace, on_error: str) -> "tuple[Callable[[], Scorer], dict[str, Any]]":
    """What makes a scorer, and the options of the run that depend on its kind."""
    if search := search_from(arguments, nodes=_NODES):
        from datapipe.jobs.relabel import uci

        make = functools.partial(uci.UciScorer, search, on_error == "skip")
        return make, {"rows_a_task": uci.ROWS_A_TASK, "scale": uci_scale_from(arguments)}
    from datapipe.jobs.relabel import network
    from datapipe.network.exported import load_network

    loaded = load_network(arguments.network)
    return functools.partial(network.NetworkScorer, loaded), {"rows_a_task": network.ROWS_A_TASK, "scale": 1.0}


@contextlib.contextmanager
def _shown_progress(total: int | None) -> Iterator[Callable[[int, bool], None]]:
    with progress(total, " positions", in_logs=True) as bar:

        def advance(count: int, was_saved: bool) -> None:
            if was_saved:  # They take no time, and must not enter the estimate of the time that is left.
                bar.initial += count
            bar.update(count)

        yield advance


def _print_summary(report: dict[str, Any]) -> None:
    scorer = report["scorer"]
    how = "the network"
    if "engine" in scorer:
        limits = [f"{name} {scorer[name]:,}" for name in ("nodes", "depth") if scorer[name]]
        how = f"{printable(scorer['engine'])} ({', '.join(limits)}), whose centipawns count {report['scale']:g} each"
    print(f"Read {counted(report['read'], 'position')} and scored {report['scored']:,} with {how}.")
    if report["resumed"]:
        print(f"An earlier run had scored {report['resumed']:,} more.")
    if report["blend"]:
        print(f"The old scores have a share of {report['blend']:g} in the new ones.")
    if report["restarts"]:
        print(f"There {'was' if report['restarts'] == 1 else 'were'} {counted(report['restarts'], 'restart')}.")
    if report["lost"]["ranges"]:
        print(f"Passed over {counted(report['lost']['bytes'], 'damaged byte')}.")
    print_written(report["outputs"], report["changes"])


def run(arguments: argparse.Namespace) -> int:
    from datapipe.files.guard import is_stream
    from datapipe.jobs.relabel.run import Relabelling, count_positions, relabel
    from datapipe.jobs.relabel.workers import Workers
    from datapipe.runtime.pool import MAX_THREADS, thread_count

    if arguments.output is None:  # With a recipe, the only path is the output.
        arguments.output = arguments.inputs.pop()
    if (arguments.uci is None) == (arguments.network is None):
        raise UsageError("give either --uci or --network")
    with usage_errors():
        blend, threads = checks.number("--blend", arguments.blend, 0, 1), thread_count(arguments.threads)
        checks.whole_number("--workers", arguments.workers or 1, 1, MAX_THREADS)
    sources, stream = selection_from(arguments, arguments.inputs)
    files = input_files(arguments, sources)
    if is_stream(arguments.output) or is_url(arguments.output):
        raise UsageError("the output must be a local file, beside which finished work can be kept")
    check_outputs([arguments.output], [file.path for file in files], force=arguments.force)
    make, kind = _scorer(arguments, stream.on_error)
    writing = {name: getattr(arguments, name) for name in ("output", "lossy", "drop_unfit", "force")}
    job = Relabelling(format=arguments.to, on_error=stream.on_error, threads=threads, blend=blend, **writing, **kind)
    try:
        total = count_positions(files, job)
        with engine_from(arguments) as engine, _shown_progress(total) as advance:
            count = arguments.workers or arguments.threads or min(engine.cores(), MAX_THREADS)
            report = relabel(files, job, Workers(engine, make, count), advance)
    finally:
        if job.work_folder.exists():
            kept = printable(str(job.work_folder))
            print(f"datapipe: finished work is kept in {kept}; the same command goes on from it", file=sys.stderr)
    (print_json if arguments.json else _print_summary)(report)
    return 0
