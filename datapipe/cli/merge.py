"""Average checkpoints, with their optimiser states, each weighted by the positions that it trained on.

Averaging suits runs that began from the same weights. `datapipe train --init` goes on from the result.
"""

import argparse

from datapipe.cli.export_options import add_quantisation, exported_files, quantisation_from
from datapipe.cli.options import add_json
from datapipe.cli.output import print_json, print_table
from datapipe.errors import UsageError
from datapipe.files.guard import check_outputs


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("checkpoints", nargs="+", metavar="CHECKPOINT", help="checkpoints, or the folders of runs")
    parser.add_argument("--out", required=True, metavar="FILE", help="the merged checkpoint")
    parser.add_argument("--export", metavar="FILE", help="also write the quantised network, and its description")
    parser.add_argument("--force", action="store_true", help="replace outputs that exist")
    add_json(parser)
    add_quantisation(parser)


def run(arguments: argparse.Namespace) -> int:
    from datapipe.training import require_extra

    require_extra()
    from datapipe.network.shape import shape_of
    from datapipe.training.model.checkpoint import checkpoint_file, merge
    from datapipe.training.model.export import write_network
    from datapipe.training.model.trained import trained_network

    files, quantisation = {"out": arguments.out}, quantisation_from(arguments)
    if arguments.export:
        files |= {"export": arguments.export, "description": exported_files(arguments.export)["description"]}
    check_outputs(files.values(), map(checkpoint_file, arguments.checkpoints), force=arguments.force)
    merged = merge(arguments.checkpoints)
    if arguments.export:
        if not shape_of(merged.snapshot.weights):
            raise UsageError("--export is only for the built-in network")
        write_network(trained_network(merged, arguments.checkpoints[0]), arguments.export, quantisation)
    merged.save(arguments.out)
    report = {"checkpoints": len(arguments.checkpoints), "positions": merged.snapshot.positions, **files}
    if arguments.json:
        print_json(report)
    else:
        print_table(report.items(), left=2)
    return 0
