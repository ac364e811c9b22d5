"""Show what each skip rule drops, what the offline match keeps beside nnue-pytorch's online filter, and the speed."""

import argparse
import math
from typing import Any

from datapipe.cli.charts import add_plot, check_plot_option, print_histogram, print_loss, print_paragraph
from datapipe.cli.files import counted
from datapipe.cli.options import UsageError, add_json, add_reading, add_sampling, positive, usage_errors
from datapipe.cli.output import print_json, print_table, progress
from datapipe.cli.stream_options import add_recipe, one_stage_from
from datapipe.sample import sample_path

_LIMIT = 50_000_000


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("inputs", nargs="*", metavar="FILE", help="files, folders or patterns (the bundled sample)")
    extent = parser.add_mutually_exclusive_group()
    extent.add_argument(
        "--limit", type=positive, default=_LIMIT, metavar="N", help=f"stop soon after N positions ({_LIMIT:,})"
    )
    extent.add_argument("--all", dest="limit", action="store_const", const=math.inf, help="read every position")
    add_plot(parser, "the histograms, and yield against distance")
    add_json(parser)
    add_recipe(parser, weights=True, stage=True)
    add_reading(parser)
    add_sampling(parser)


def _print_rules(report: dict[str, Any]) -> None:
    counts = {f"  {rule}": count for rule, count in report["skipped"].items() if count}
    counts["Left for the match" if report["online"] else "Delivered"] = report["survivors"]
    rows = [(name, f"{count:,}", f"{count / report['read']:.1%}") for name, count in counts.items()]
    print_table([("Skipped by rule", "positions", "of read"), *rows])


def _print_comparison(report: dict[str, Any]) -> None:
    copies, online, retuned = report["offline"]["max_copies"], report["online"], report["online_retuned"]
    methods = [
        ("  online, as nnue-pytorch", online),
        (f"  offline, max_copies={copies} (this stream)", report["offline"]),
        ("  offline, without copies", copies > 1 and report["without_copies"]),
        (f"  offline within online's distance, max_copies={copies}", copies > 1 and report["equal_distance"]),
        ("  offline within online's distance, without copies", report["equal_distance_without_copies"]),
        (retuned and f"  online, its rate of {online['rate']:g} retuned to {retuned['rate']:.2g}", retuned),
    ]
    rows = [
        (name, f"{one['kept']:.1%}", f"{one['distinct']:.1%}", f"{one['distance']:.4f}" if one["kept"] else "-")
        for name, one in methods
        if one
    ]
    print_table([("Matching the target", "kept", "distinct", "distance"), *rows])
    notes = "Kept and distinct are shares of the positions read; distance is the share of rows in the wrong bin."
    if online["kept"]:
        gain, plain = (report[f"equal_distance{how}"]["kept"] / online["kept"] for how in ("", "_without_copies"))
        notes += f" Within online's distance, offline keeps {plain:.2f} times as many rows without copies"
        notes += f", and {gain:.2f} times with them." if copies > 1 else "."
        if retuned and retuned["kept"] > online["kept"]:
            notes += " Some of that gain comes from online's fixed rate, as the last line shows."
    print_paragraph(notes)


def _print_speed(speed: dict[str, Any] | None) -> None:
    if not speed:
        print("Too few rows were delivered to measure a speed.")
        return
    read, delivered = (f"{float(f'{speed[name]:.3g}'):,.0f}" for name in ("read_per_second", "delivered_per_second"))
    print(f"Per second, on {counted(speed['threads'], 'thread')}: ", end="")
    print(f"{read} positions read, {delivered} delivered as {speed['features']}.")


def _print_report(report: dict[str, Any], what: str) -> None:
    from datapipe.jobs.histograms import bench_histograms

    if report["advice"]:
        print_paragraph(report["advice"])
        print()
    print_paragraph(f"Read {counted(report['read'], 'position')} from {what}.")
    if report["stopped_early"]:
        print_paragraph(
            "Stopped early, at the limit; --all reads everything. The stream took its positions from all over the "
            "input, and the online baseline as many from the start."
        )
    print_loss(report["lost"])
    print()
    _print_rules(report)
    print("\nShare of rows, in %")
    for histogram in bench_histograms(report):
        print_histogram(histogram)
    if report["unserved"]["mass"] >= 0.0005:
        print(f"Bins without rows are left out; they hold {report['unserved']['mass']:.1%} of the target.")
    print()
    if report["online"]:
        _print_comparison(report)
        print()
    _print_speed(report["speed"])


def run(arguments: argparse.Namespace) -> int:
    from datapipe.files.file import open_files
    from datapipe.jobs.bench.run import bench
    from datapipe.jobs.pictures import plot_bench
    from datapipe.runtime.arena import Arena
    from datapipe.runtime.pool import thread_count
    from datapipe.stream.options import sources_of

    check_plot_option(arguments)
    on_sample = not arguments.inputs and arguments.recipe is None
    stream = one_stage_from(arguments, [str(sample_path())] if on_sample else arguments.inputs)
    files = open_files(sources_of(stream)[0], Arena())
    for file in files:
        if file.is_pipe:
            raise UsageError(f"{file.name} can be read only once, and bench reads several times: save it to a file")
    with usage_errors():
        threads = thread_count(arguments.threads)
    with progress(None, " positions") as bar:
        report = bench(stream, threads=threads, limit=arguments.limit, on_read=bar.update)
    if arguments.plot:
        plot_bench(arguments.plot, report)
    if arguments.json:
        print_json(report)
    else:
        named = files[0].name if len(files) == 1 else counted(len(files), "file")
        _print_report(report, "the bundled self-play sample" if on_sample else named)
    return 0
