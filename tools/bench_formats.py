"""How fast each binary format is read and written, beside binpack, and how writing binpack gains from a second thread.

    python tools/bench_formats.py [FILE] [--positions N] [--rounds N] [--tables]

Reading is `dp.read` from the page cache, with all its checks. Writing goes to the null device, so no disk is timed.
A stream has no rules or match, and runs on all cores.
"""

import functools
import os
import tempfile
from collections.abc import Callable
from pathlib import Path

from timing import best_seconds, binpack_parser

import datapipe as dp

FORMATS = ("binpack", "bin", "bullet", "marlin", "viri")


def read_all(path: Path) -> int:
    return sum(map(len, dp.read(path, threads=1)))


def stream_all(path: Path) -> None:
    with dp.Stream(path, skip=None, match=None).open(epochs=5) as batches:
        for _ in batches:
            pass


def main() -> None:
    parser = binpack_parser(__doc__)
    parser.add_argument("--positions", type=int, default=4_000_000, help="repeat the file up to about so many")
    parser.add_argument("--tables", action="store_true", help="compare CSV and Parquet with binpack instead")
    arguments = parser.parse_args()
    formats = ("binpack", "csv", "parquet") if arguments.tables else FORMATS
    once = dp.Positions.concatenate(dp.read(arguments.file))[: arguments.positions]
    blocks = [once] * round(arguments.positions / len(once))
    count = len(once) * len(blocks)
    write = functools.partial(dp.write, os.devnull, blocks, lossy=True)

    with tempfile.TemporaryDirectory() as folder:
        jobs: dict[tuple[str, str], Callable[[], object]] = {}
        sizes = {}
        for name in formats:
            path = Path(folder, f"positions.{name}")
            sizes[name] = dp.write(path, blocks, lossy=True)["bytes"]
            jobs["read", name] = functools.partial(read_all, path)
            jobs["stream", name] = functools.partial(stream_all, path)
            jobs["write", name] = functools.partial(write, format=name, threads=1)
        jobs["two threads", "binpack"] = functools.partial(write, format="binpack", threads=2)
        seconds = best_seconds(jobs, arguments.rounds)

    print(f"{count:,} positions on one thread: millions a second, and that rate over binpack's")
    print(f"{'format':8}{'bytes each':>12}{'read':>10}{'ratio':>7}{'write':>10}{'ratio':>7}{'stream, ratio':>15}")
    for name in formats:
        rates = (
            f"{count / seconds[job, name] / 1e6:10.1f}{seconds[job, 'binpack'] / seconds[job, name]:7.2f}"
            for job in ("read", "write")
        )
        streaming = seconds["stream", "binpack"] / seconds["stream", name]
        print(f"{name:8}{sizes[name] / count:12.1f}{''.join(rates)}{streaming:15.2f}")
    gain = seconds["write", "binpack"] / seconds["two threads", "binpack"]
    print(f"Writing binpack, two threads over one: {gain:.2f}")


if __name__ == "__main__":
    main()
