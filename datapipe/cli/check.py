"""Read files to their end, test every position and move for legality, and list each damaged range.

Exits with 1 if there is any damage. Damage that only changes a score can be found only in a sealed file.
"""

import argparse
import contextlib
from typing import Any

from datapipe.cli.files import add_writing, beside_data, counted, input_files, metered, print_written
from datapipe.cli.options import UsageError, add_json, add_reading
from datapipe.cli.output import print_json, printable
from datapipe.cli.stream_options import add_recipe, selection_from
from datapipe.io.urls import is_url

_SEALS = {"none": "no seal", "present": "matches its seal", "written": "seal written"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "inputs", nargs="*", metavar="FILE", help="files, folders, patterns or URLs; - is standard input"
    )
    action = parser.add_mutually_exclusive_group()
    action.add_argument("--seal", action="store_true", help="write FILE.seal, which readers verify, for sound files")
    action.add_argument("--salvage", metavar="OUT", help="write everything that is sound to this file")
    add_writing(parser, "with --salvage, replace OUT; with --seal, ignore and replace any earlier seal")
    add_json(parser)
    add_reading(parser, on_error=False)
    add_recipe(parser, stage=True)


def run(arguments: argparse.Namespace) -> int:
    from datapipe.files.read import Block
    from datapipe.jobs.check.run import check_file
    from datapipe.jobs.convert.outputs import Outputs
    from datapipe.runtime.pool import thread_count

    sources, _ = selection_from(arguments, arguments.inputs)
    files = input_files(arguments, sources, use_seals=not (arguments.seal and arguments.force))
    if arguments.seal and any(is_url(file.path) for file in files):
        raise UsageError("a URL cannot be sealed; seal the file on its server")
    if arguments.seal and any(file.is_pipe for file in files):
        raise UsageError("a pipe cannot be sealed")
    threads = thread_count(arguments.threads)
    outputs = Outputs(
        files,
        format=arguments.to,
        lossy=arguments.lossy,
        drop_unfit=arguments.drop_unfit,
        force=arguments.force,
        threads=threads,
    )
    salvage = contextlib.nullcontext() if arguments.salvage is None else outputs.open(arguments.salvage)
    with outputs, salvage as writer, metered(files) as meter:

        def each(block: Block) -> None:
            meter.read(block)
            if writer:
                writer.add(block.decoded.rows)
                meter.wrote(len(block.decoded.rows))

        reports = [check_file(file, seal=arguments.seal, threads=threads, each=each) for file in files]

    sound = all(report["sound"] for report in reports)
    with beside_data(arguments.salvage):
        if arguments.json:
            print_json({"sound": sound, "files": reports, "salvage": next(iter(outputs.written), None)})
        else:
            for report in reports:
                _print_file(report, arguments.seal)
            for output in outputs.written:
                print_written([output], output["changes"])
    return 0 if sound else 1


def _print_file(report: dict[str, Any], sealing: bool) -> None:
    name, positions = printable(report["path"]), counted(report["positions"], "position")
    selected = "" if report["selected"] is None else f" ({report['selected']:,} pass the filter)"
    if report["sound"]:
        print(f"{name}: sound, {positions}{selected}, {_SEALS[report['seal']]}")
        return
    ranges = f"{counted(report['damaged_ranges'], 'damaged range')} ({counted(report['damaged_bytes'], 'byte')})"
    sound, unsealed = counted(report["positions"], "sound position"), ", not sealed" if sealing else ""
    print(f"{name}: {ranges}, {sound}{selected}{unsealed}")
    for damage in report["damage"]:
        line = f"line {damage['line']}, " if damage["line"] else ""
        print(f"  {line}offset {damage['start']} to {damage['end']}: {printable(damage['cause'])}")
    if unlisted := report["damaged_ranges"] - len(report["damage"]):
        print(f"  and {unlisted:,} more")
