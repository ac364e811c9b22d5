"""The options that name a UCI engine and its search, for `relabel` and `audit`."""

import argparse
import os
import shutil
from typing import TYPE_CHECKING

from datapipe import checks
from datapipe.cli.options import UsageError, positive, usage_errors

if TYPE_CHECKING:
    from datapipe.jobs.relabel.uci import Search

_USUAL_SCALE = 2.08  # Turns centipawns into nnue-pytorch's units.


def _setting(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not (name.strip() and equals and text.isprintable()):
        raise argparse.ArgumentTypeError(f"must be NAME=VALUE, as in Hash=64, not {text!r}")
    return name.strip(), value.strip()


def add_uci(parser: argparse.ArgumentParser, purpose: str, default_limit: str) -> None:
    add = parser.add_argument_group("UCI engine").add_argument
    add("--uci", metavar="PATH", help=f"{purpose}; without a limit it searches {default_limit}")
    add("--nodes", type=positive, metavar="N", help="search each position for so many nodes")
    add("--depth", type=positive, metavar="N", help="search each position to this depth")
    add("--uci-option", type=_setting, action="append", metavar="NAME=VALUE", help="set one of the engine's options")
    add("--uci-scale", type=float, metavar="X", help=f"multiply its centipawns ({_USUAL_SCALE}: 208 to a pawn)")
    add("--timeout", type=float, metavar="S", help="restart an engine that takes longer over a position (60)")


def search_from(arguments: argparse.Namespace, **default_limit: int) -> "Search | None":
    """None without `--uci`."""
    if arguments.uci is None:
        for name in ("nodes", "depth", "uci_option", "uci_scale", "timeout"):
            if getattr(arguments, name) is not None:
                raise UsageError(f"--{name.replace('_', '-')} needs --uci")
        return None
    from datapipe.jobs.relabel.uci import Search

    limit = {name: value for name in ("nodes", "depth") if (value := getattr(arguments, name))} or default_limit
    with usage_errors():
        timeout = Search.timeout if arguments.timeout is None else arguments.timeout
        checks.number("--timeout", timeout, 0.1, 1_000_000)
    # Ray's workers may start in another folder. A path that leads nowhere here may still do so on their nodes.
    found = arguments.uci if os.path.isfile(arguments.uci) else shutil.which(arguments.uci)
    path = os.path.abspath(found) if found else arguments.uci
    return Search(path=path, options=dict(arguments.uci_option or []), timeout=timeout, **limit)


def uci_scale_from(arguments: argparse.Namespace) -> float:
    with usage_errors():
        given = _USUAL_SCALE if arguments.uci_scale is None else arguments.uci_scale
        return checks.number("--uci-scale", given, 0.001, 1000)
