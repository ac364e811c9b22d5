"""The options of the commands that can run on Ray."""

import argparse

from datapipe.cli.options import usage_errors
from datapipe.cluster.engine import ENGINES, Engine, open_engine


def add_engine(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("engine")
    group.add_argument("--engine", choices=ENGINES, help="run the roles in this process (local), or as Ray actors")
    group.add_argument(
        "--address", metavar="HOST:PORT", help="a Ray cluster to join; without it, ray starts a private one on loopback"
    )


def engine_from(arguments: argparse.Namespace) -> Engine:
    """Use the result in a `with` block."""
    with usage_errors():
        return open_engine(arguments.engine or ("ray" if arguments.address else "local"), arguments.address)
