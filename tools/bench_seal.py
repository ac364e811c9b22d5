"""What a seal costs: the time to read a binpack with one, over the time without, on one thread."""

import argparse
import contextlib
import io
import os
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import datapipe as dp
from datapipe.cli.main import main as datapipe
from datapipe.sample import sample_path


def read(path: Path) -> None:
    for _ in dp.read(path, threads=1):
        pass


def stream(path: Path) -> None:
    with dp.Stream(path, features=None).open(threads=1, epochs=1) as batches:
        for _ in batches:
            pass


def seconds(work: Callable[[Path], None], path: Path) -> float:
    start = time.perf_counter()
    work(path)
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", nargs="?", help="a binpack, which is repeated to 32 MiB (the bundled sample)")
    parser.add_argument("--rounds", type=int, default=31)
    arguments = parser.parse_args()
    content = Path(arguments.file or sample_path()).read_bytes()
    with tempfile.TemporaryDirectory() as folder:
        bare, sealed = Path(folder, "bare.binpack"), Path(folder, "sealed.binpack")
        bare.write_bytes(content * -(-(32 << 20) // len(content)))
        os.link(bare, sealed)  # The same pages in memory.
        with contextlib.redirect_stdout(io.StringIO()):
            if datapipe(["check", "--seal", str(sealed)]):
                raise SystemExit("the file is damaged")
        for work in (read, stream):
            work(sealed)
            ratios = []
            for turn in range(arguments.rounds):
                times = {path: seconds(work, path) for path in ((bare, sealed) if turn % 2 else (sealed, bare))}
                ratios.append(times[sealed] / times[bare])
            low, middle, high = statistics.quantiles(ratios)
            print(f"{work.__name__}: sealed / unsealed = {middle:.3f} (quartiles {low:.3f} and {high:.3f})")


if __name__ == "__main__":
    main()
