"""The rates of a stream and of dp.read from a server on loopback that delays each reply by 50 ms, over those from disk.

    python tools/bench_remote.py [FILE]

Each job opens 1 GiB of copies of the file and goes through it once. The server is another process on the same cores, so
its work counts against the remote rate.
"""

import contextlib
import functools
import multiprocessing
from collections.abc import Iterator
from pathlib import Path

from range_server import RangeServer
from timing import best_seconds, binpack_parser, repeated

import datapipe as dp

_DELAY = 0.05
_FILE_BYTES = 1 << 30


def serve(folder: Path, urls: "multiprocessing.Queue[str]") -> None:
    server = RangeServer(folder, _DELAY)
    urls.put(server.url)
    server.serve_forever()


@contextlib.contextmanager
def served(path: Path) -> Iterator[str]:
    context = multiprocessing.get_context("spawn")
    urls = context.Queue()
    process = context.Process(target=serve, args=(path.parent, urls), daemon=True)
    process.start()
    try:
        yield f"{urls.get(timeout=60)}/{path.name}"
    finally:
        process.terminate()


def stream_through(place: str) -> None:
    with dp.Stream(place).open(epochs=1) as batches:
        for _ in batches:
            pass


def read_through(place: str) -> None:
    for _ in dp.read(place):
        pass


def main() -> None:
    parser = binpack_parser(__doc__)
    parser.set_defaults(rounds=1)
    arguments = parser.parse_args()
    copies = -(-_FILE_BYTES // arguments.file.stat().st_size)
    with repeated(arguments.file, copies) as path, served(path) as url:
        for name, job in {"the default stream": stream_through, "dp.read": read_through}.items():
            seconds = best_seconds(
                {place: functools.partial(job, place) for place in (str(path), url)}, arguments.rounds
            )
            local, remote = seconds.values()
            print(f"{name}: {local / remote:.2f} of the local rate ({remote:.1f} s against {local:.1f} s)", flush=True)


if __name__ == "__main__":
    main()
