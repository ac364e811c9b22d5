"""How fast each text format is read and written on one thread, beside python-chess's `Board(fen)` and `board.fen()`.

    python tools/bench_text.py [FILE] [--rounds N]

Reading is `dp.read` from the page cache, with all its checks. Writing goes to the null device, so no disk is timed.
PGN and JSON lines are parsed in Python, so they are also read with a process for each core.
"""

import argparse
import functools
import json
import os
import tempfile
from collections.abc import Callable
from pathlib import Path

import chess
import numpy as np
from timing import best_seconds

import datapipe as dp

COMPILED = ("plain", "fen", "epd")
FEW = 5_000  # Positions that python-chess is given.
COPIES = {"pgn": 20, "jsonl": 40}  # Of those, so that the start of the processes counts for little.


def pgn_text(positions: dp.Positions) -> str:
    text, board = "", None
    for fen, move, score in zip(positions.fens(), positions.moves(), np.nan_to_num(positions.score), strict=True):
        if board is None or board.fen() != fen:
            text, board = text + ("*\n\n" if board else "") + f'[FEN "{fen}"]\n\n', chess.Board(fen)
        text += f"{board.san_and_push(board.parse_uci(move))} {{{score / 100:+.2f}/15 0.30s}} "
    return text + "*\n\n"


def jsonl_text(positions: dp.Positions) -> str:
    """Lines about as long as Lichess's."""
    lines = []
    for fen, move in zip(positions.fens(), positions.moves(), strict=True):
        search = {"pvs": [{"cp": 31, "line": " ".join([move] * 10)}] * 2, "knodes": 92958, "depth": 34}
        lines.append(json.dumps({"fen": fen, "evals": [search] * 3}) + "\n")
    return "".join(lines)


def read_all(path: Path, threads: int | None) -> int:
    return sum(map(len, dp.read(path, threads=threads)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("file", nargs="?", default=dp.sample_path(), help="games (default: the bundled sample)")
    parser.add_argument("--rounds", type=int, default=2)
    arguments = parser.parse_args()
    positions = dp.Positions.concatenate(dp.read(arguments.file))
    few = positions[np.array(positions.moves()) != "0000"][:FEW]
    fens, few_fens, few_boards = positions.fens(), few.fens(), few.boards()

    jobs: dict[tuple[str, str], tuple[int, Callable[[], object]]] = {
        ("read", "python-chess"): (len(few), lambda: list(map(chess.Board, few_fens))),
        ("write", "python-chess"): (len(few), lambda: [board.fen() for board in few_boards]),
        ("read", "Positions.from_fens"): (len(fens), lambda: dp.Positions.from_fens(fens)),
        ("write", "Positions.fens"): (len(fens), positions.fens),
    }
    with tempfile.TemporaryDirectory() as folder:
        for name in COMPILED:
            path = Path(folder, f"positions.{name}")
            dp.write(path, positions, lossy=True)
            write = functools.partial(dp.write, os.devnull, positions, format=name, lossy=True, threads=1)
            jobs["read", name] = len(positions), functools.partial(read_all, path, 1)
            jobs["write", name] = len(positions), write
        for name, text in (("pgn", pgn_text(few)), ("jsonl", jsonl_text(few))):
            path, count = Path(folder, f"positions.{name}"), len(few) * COPIES[name]
            path.write_text(text * COPIES[name])
            jobs["read", name] = count, functools.partial(read_all, path, 1)
            jobs["read", f"{name}, all cores"] = count, functools.partial(read_all, path, None)
        seconds = best_seconds({name: job for name, (_, job) in jobs.items()}, arguments.rounds)

    rates = {name: count / seconds[name] for name, (count, _) in jobs.items()}
    print(f"{'':28}{'positions a second':>20}{'over python-chess':>20}")
    for (job, name), rate in sorted(rates.items(), key=lambda item: item[0][0]):
        print(f"{job:6}{name:22}{rate:20,.0f}{rate / rates[job, 'python-chess']:20.1f}")


if __name__ == "__main__":
    main()
