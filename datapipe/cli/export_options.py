"""The options of the commands that export a network."""

import argparse
from typing import TYPE_CHECKING

from datapipe.cli.options import UsageError, positive, usage_errors

if TYPE_CHECKING:
    from datapipe.training.model.export import Quantisation


def add_quantisation(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("quantisation").add_argument
    add("--qa", type=positive, default=255, metavar="N", help="multiplies the transformer's weights (255)")
    add("--qb", type=positive, metavar="N", help="multiplies the later layers' weights (64; with dense layers 1024)")


def quantisation_from(arguments: argparse.Namespace) -> "Quantisation":
    from datapipe.training import Quantisation

    with usage_errors():
        return Quantisation(qa=arguments.qa, qb=arguments.qb)


def exported_files(network: str) -> dict[str, str]:
    """The paths of a network and of its description."""
    from datapipe.network.description import description_path

    try:
        description = str(description_path(network))
    except ValueError:
        raise UsageError(f"{network!r} is not the name of a file") from None
    return {"network": network, "description": description}
