"""Write a checkpoint's network in integers for an engine, with a JSON description beside it.

`datapipe train` exports its last step by itself. This is for another checkpoint, or another quantisation.
"""

import argparse

from datapipe.cli.export_options import add_quantisation, exported_files, quantisation_from
from datapipe.cli.options import add_json
from datapipe.cli.output import print_json, print_table
from datapipe.files.guard import check_outputs


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("checkpoint", metavar="CHECKPOINT", help="a checkpoint, or the folder of a run")
    parser.add_argument("out", metavar="OUT", help="the network's file, such as engine.bin; engine.json describes it")
    parser.add_argument("--force", action="store_true", help="replace outputs that exist")
    add_json(parser)
    add_quantisation(parser)


def run(arguments: argparse.Namespace) -> int:
    from datapipe.training import export_network
    from datapipe.training.model.checkpoint import checkpoint_file

    files, quantisation = exported_files(arguments.out), quantisation_from(arguments)
    check_outputs(files.values(), [checkpoint_file(arguments.checkpoint)], force=arguments.force)
    description = export_network(arguments.checkpoint, arguments.out, quantisation=quantisation)
    report = {**files, "bytes": description.file_size, "qa": description.qa, "qb": description.qb}
    if arguments.json:
        print_json(report)
    else:
        print_table(report.items(), left=2)
    return 0
