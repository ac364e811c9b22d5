"""The function behind `datapipe play`."""

import contextlib
import os
from typing import Any

from datapipe.atomic import whole_file
from datapipe.errors import usage_errors
from datapipe.files.guard import check_outputs
from datapipe.files.read import read
from datapipe.files.write import Writer
from datapipe.io.damage import warn
from datapipe.io.paths import PathLike
from datapipe.jobs.inputs import files_read, filtered_sources, one_stage_of
from datapipe.jobs.play.game import Opening
from datapipe.jobs.play.openings import RANDOM_PLIES, book_openings, random_openings
from datapipe.jobs.play.options import PlayOptions
from datapipe.jobs.play.pairs import Pairing, Results, load_weights, network_files, play_pairs
from datapipe.jobs.play.pgn import game_text
from datapipe.printable import printable
from datapipe.progress import Meter, ShowProgress
from datapipe.stream.recipe import Stream


def _openings(book: Stream | None, options: PlayOptions) -> list[Opening]:
    plies = options.random_plies
    if book is None:
        return random_openings(options.pairs, options.seed, RANDOM_PLIES if plies is None else plies)
    sources = filtered_sources(book)
    blocks = read(sources, on_error=book.on_error, threads=options.threads)
    name = ", ".join(source.name for source in sources)
    return book_openings(blocks, name, options.pairs, options.seed, plies or 0)


def play(a: PathLike, b: PathLike, *, progress: ShowProgress = None, **keywords: Any) -> dict[str, Any]:
    """Games between two exported networks, from `a`'s point of view. The keywords are the flags of `datapipe play`."""
    options = PlayOptions.from_keywords(keywords)
    book = one_stage_of(options.openings, options) if options.has_book else None
    inputs = [*network_files(a), *network_files(b), *files_read(book, options)]
    check_outputs([options.pgn, options.out], inputs, force=options.force)
    first, second = load_weights(a, options), load_weights(b, options)
    openings, names, results = _openings(book, options), [printable(os.fspath(path)) for path in (a, b)], Results()
    with contextlib.ExitStack() as cleanup:
        with usage_errors():
            writer = options.out and cleanup.enter_context(Writer(options.out, lossy=options.lossy, threads=1))
        pgn = options.pgn and cleanup.enter_context(whole_file(options.pgn))
        meter = cleanup.enter_context(Meter(progress, 2 * len(openings), " games"))
        pairings = (Pairing(first, second, opening) for opening in openings)
        for number, pair in enumerate(play_pairs(pairings, options.nodes, options.threads), 1):
            results.add(pair)
            if pgn:
                pgn.write(game_text(pair.first, names[0], names[1], f"{number}.1").encode())
                pgn.write(game_text(pair.second, names[1], names[0], f"{number}.2").encode())
            if writer:
                writer.add(pair.first.rows)
                writer.add(pair.second.rows)
            meter.advance(2)
    if writer:
        warn([f"{options.out}: {change}: {count:,}" for change, count in writer.changes.items()])
    return results.report()
