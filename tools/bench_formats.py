"""How fast each binary format is read and written, beside binpack, and how writing binpack gains from a second thread.

    python tools/bench_formats.py [FILE] [--positions N] [--rounds N]

Reading is `dp.read` from the page cache, with all its checks. Writing goes to the null device, so no disk is timed.
"""

import argparse
import functools
import math
import os
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import datapipe as dp

FORMATS = ("binpack", "bin", "bullet", "marlin", "viri")


def read_all(path: Path) -> int:
    return sum(map(len, dp.read(path, threads=1)))


def best_seconds(jobs: dict[tuple[str, str], Callable[[], object]], rounds: int) -> dict[tuple[str, str], float]:
    """The jobs take turns, so that a busy moment cannot favour one. The first round compiles."""
    best = dict.fromkeys(jobs, math.inf)
    for _ in range(rounds + 1):
        for name, job in jobs.items():
            start = time.perf_counter()
            job()
            best[name] = min(best[name], time.perf_counter() - start)
    return best


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("file", nargs="?", help="games in any format (default: the bundled sample)")
    parser.add_argument("--positions", type=int, default=8_000_000, help="repeat the file up to about so many")
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    if arguments.file is None:
        from datapipe.sample import sample_path

        arguments.file = sample_path()
    once = dp.Positions.concatenate(dp.read(arguments.file))[: arguments.positions]
    blocks = [once] * round(arguments.positions / len(once))
    count = len(once) * len(blocks)
    write = functools.partial(dp.write, os.devnull, blocks, lossy=True)

    with tempfile.TemporaryDirectory() as folder:
        jobs: dict[tuple[str, str], Callable[[], object]] = {}
        sizes = {}
        for name in FORMATS:
            path = Path(folder, f"positions.{name}")
            sizes[name] = dp.write(path, blocks, lossy=True)["bytes"]
            jobs["read", name] = functools.partial(read_all, path)
            jobs["write", name] = functools.partial(write, format=name, threads=1)
        jobs["two threads", "binpack"] = functools.partial(write, format="binpack", threads=2)
        seconds = best_seconds(jobs, arguments.rounds)

    print(f"{count:,} positions on one thread: millions a second, and that rate over binpack's")
    print(f"{'format':8}{'bytes each':>12}{'read':>10}{'ratio':>7}{'write':>10}{'ratio':>7}")
    for name in FORMATS:
        rates = (
            f"{count / seconds[job, name] / 1e6:10.1f}{seconds[job, 'binpack'] / seconds[job, name]:7.2f}"
            for job in ("read", "write")
        )
        print(f"{name:8}{sizes[name] / count:12.1f}{''.join(rates)}")
    gain = seconds["write", "binpack"] / seconds["two threads", "binpack"]
    print(f"Writing binpack, two threads over one: {gain:.2f}")


if __name__ == "__main__":
    main()
