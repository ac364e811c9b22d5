"""Play games between two exported networks, and say by how many Elo A is stronger than B.

Both use the same search for the same number of nodes, and each opening is played with both colours.
"""

import argparse
import contextlib
from typing import TYPE_CHECKING, Any

from datapipe import checks
from datapipe.cli import options
from datapipe.cli.options import UsageError, positive
from datapipe.cli.output import print_json, print_table, printable, progress
from datapipe.cli.stream_options import add_recipe, selection_from

if TYPE_CHECKING:
    from datapipe.jobs.play.game import Opening

_MOST_RANDOM_PLIES = 1000


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("first", metavar="A", help="an exported network, or the folder of its run")
    add("second", metavar="B", help="its opponent")
    add("--games", type=positive, default=200, metavar="N", help="rounded up to whole pairs (200)")
    add("--nodes", type=positive, default=2000, metavar="N", help="searched for each move (2000)")
    add("--openings", nargs="+", metavar="FILES", help="start from a sample of these positions, in any format")
    add("--random-plies", type=int, metavar="N", help="random moves that start each pair (6; with --openings, 0)")
    add("--seed", type=int, default=0, metavar="N", help="chooses the openings (0)")
    add("--pgn", metavar="FILE", help="write the games as PGN")
    add("--out", metavar="FILE", help="write their positions, scores and results, in the format of the suffix")
    add("--force", action="store_true", help="replace existing outputs")
    options.add_json(parser)
    add_recipe(parser, stage=True)
    options.add_reading(parser)


def _openings(arguments: argparse.Namespace, outputs: list[str | None]) -> list["Opening"]:
    from datapipe.files.read import read
    from datapipe.jobs.play.openings import RANDOM_PLIES, book_openings, random_openings

    pairs, plies = -(-arguments.games // 2), arguments.random_plies
    if not arguments.openings and not arguments.recipe:
        if arguments.where:
            raise UsageError("--where chooses among --openings, and none were given")
        if plies == 0 and pairs > 1:
            raise UsageError("with --random-plies 0 and no --openings, every pair of games would be the same")
        return random_openings(pairs, arguments.seed, RANDOM_PLIES if plies is None else plies)
    sources, stream = selection_from(arguments, arguments.openings or ())
    options.check_outputs(outputs, [path for source in sources for path in source.paths()], force=arguments.force)
    blocks = read(sources, on_error=stream.on_error, threads=arguments.threads)
    return book_openings(blocks, ", ".join(str(source.path) for source in sources), pairs, arguments.seed, plies or 0)


def _print(report: dict[str, Any], first: str, second: str) -> None:
    counts = {name: report[name] for name in ("games", "wins", "draws", "losses")} | report["endings"]
    print_table((name, f"{count:,}") for name, count in counts.items())
    noise = ", which is within the noise" if abs(report["elo"]) <= report["elo_error"] else ""
    print(f"\n{first} against {second}: {report['elo']:+.1f} +/- {report['elo_error']:.1f} Elo (95%){noise}.")


def run(arguments: argparse.Namespace) -> int:
    from datapipe.atomic import whole_file
    from datapipe.files.write import Writer
    from datapipe.io.damage import warn
    from datapipe.jobs.play.pairs import MAX_GAMES, MAX_NODES, Results, load_weights, play_pairs
    from datapipe.jobs.play.pgn import game_text
    from datapipe.runtime.pool import thread_count

    outputs, networks = [arguments.pgn, arguments.out], (arguments.first, arguments.second)
    if "-" in outputs:
        raise UsageError("standard output holds the report, so the games need a file")
    options.check_outputs(outputs, networks, force=arguments.force)
    first, second = map(printable, networks)
    results = Results()
    with contextlib.ExitStack() as cleanup:
        with options.usage_errors():
            checks.whole_number("--games", arguments.games, 1, MAX_GAMES)
            checks.whole_number("--nodes", arguments.nodes, 1, MAX_NODES)
            checks.whole_number("--random-plies", arguments.random_plies or 0, 0, _MOST_RANDOM_PLIES)
            threads = thread_count(arguments.threads)
            weights = [load_weights(network) for network in networks]
            openings = _openings(arguments, outputs)
            writer = arguments.out and cleanup.enter_context(Writer(arguments.out, lossy=arguments.lossy, threads=1))
        pgn = arguments.pgn and cleanup.enter_context(whole_file(arguments.pgn))
        bar = cleanup.enter_context(progress(2 * len(openings), "game"))
        for number, pair in enumerate(play_pairs(weights[0], weights[1], openings, arguments.nodes, threads), 1):
            results.add(pair)
            if pgn:
                pgn.write(game_text(pair.first, first, second, f"{number}.1").encode())
                pgn.write(game_text(pair.second, second, first, f"{number}.2").encode())
            if writer:
                writer.add(pair.first.rows)
                writer.add(pair.second.rows)
            bar.update(2)
    if writer:
        warn([f"{arguments.out}: {change}: {count:,}" for change, count in writer.changes.items()])
    if arguments.json:
        print_json(results.report())
    else:
        _print(results.report(), first, second)
    return 0
