"""Show what each skip rule drops, what the offline match keeps beside nnue-pytorch's online filter, and the speed."""

import argparse
from typing import Any

import datapipe as dp
from datapipe.cli.charts import print_histogram, print_loss, print_paragraph
from datapipe.cli.files import counted
from datapipe.cli.options import (
    add_json,
    add_options,
    keywords,
)
from datapipe.cli.output import print_json, print_table
from datapipe.jobs.bench.options import BenchOptions


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("inputs", nargs="*", metavar="FILE", help="files, folders or patterns (the bundled sample)")
    add_json(parser)
    add_options(parser, BenchOptions)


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
    report = dp.bench(arguments.inputs or None, **keywords(arguments))
    if arguments.json:
        print_json(report)
    elif arguments.inputs or arguments.recipe:
        names = report["files"]
        _print_report(report, names[0] if len(names) == 1 else counted(len(names), "file"))
    else:
        _print_report(report, "the bundled self-play sample")
    return 0
