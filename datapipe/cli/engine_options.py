"""Opening the engine that a command's `EngineOptions` ask for."""

import argparse
import contextlib
import sys
from collections.abc import Iterator

from datapipe.cluster.engine import open_engine
from datapipe.cluster.interface import Engine
from datapipe.errors import usage_errors


@contextlib.contextmanager
def engine_from(arguments: argparse.Namespace) -> Iterator[Engine]:
    """Print a JSON report after the `with` block. Inside it standard output is diverted, as Ray prints deaths there."""
    with contextlib.redirect_stdout(sys.stderr if arguments.json else sys.stdout):
        with usage_errors():
            engine = open_engine(arguments.engine or ("ray" if arguments.address else "local"), arguments.address)
        with engine:
            yield engine
