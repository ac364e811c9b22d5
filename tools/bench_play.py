"""Nodes a second of `datapipe play` and of Stockfish's own `bench`, with one thread each.

    python tools/bench_play.py [NETWORK]

Without a network, it first trains one with 64 hidden on the bundled sample. The two take turns.
"""

import argparse
import re
import shutil
import subprocess
import sys
import tempfile
import time

import datapipe as dp
from datapipe.jobs.play.accumulators import SearchWeights
from datapipe.jobs.play.game import compile_game, play_game
from datapipe.jobs.play.openings import random_openings
from datapipe.jobs.play.pairs import load_weights


def small_network() -> SearchWeights:
    from datapipe.training import Network, Plan, train

    stream = dp.Stream(dp.sample_path(), batch_size=2048, features="Chess768", holdout=0.05)
    with tempfile.TemporaryDirectory() as folder:
        train(stream, folder, model=Network(hidden=64), plan=Plan(steps=300, report_every=300))
        return load_weights(folder)


def our_rate(weights: SearchWeights, nodes: int, games: int) -> float:
    openings = random_openings(games, 0)
    start = time.perf_counter()
    visited = sum(play_game(weights, weights, opening, nodes).nodes for opening in openings)
    return visited / (time.perf_counter() - start)


def stockfish_rate(program: str) -> float:
    """As it reports itself, with 16 MB of hash, one thread and depth 12."""
    report = subprocess.run([program, "bench", "16", "1", "12"], capture_output=True, text=True, check=True).stderr
    return float(re.findall(r"Nodes/second *: (\d+)", report)[0])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("network", nargs="?", help="an exported network")
    parser.add_argument("--nodes", type=int, default=2000, help="for each move")
    parser.add_argument("--games", type=int, default=30, help="in each round")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--stockfish", default=shutil.which("stockfish") or "/usr/games/stockfish")
    arguments = parser.parse_args()
    if not shutil.which(arguments.stockfish):
        sys.exit("Stockfish was not found: install it, or give --stockfish PATH.")
    weights = load_weights(arguments.network) if arguments.network else small_network()
    compile_game()
    for _ in range(arguments.rounds):
        ours, theirs = our_rate(weights, arguments.nodes, arguments.games), stockfish_rate(arguments.stockfish)
        print(f"million nodes a second: ours {ours / 1e6:.2f}, Stockfish {theirs / 1e6:.2f}; ratio {ours / theirs:.2f}")


if __name__ == "__main__":
    main()
