"""What the benchmarks share."""

import argparse
import contextlib
import math
import tempfile
import time
from collections.abc import Callable, Hashable, Iterator, Mapping
from pathlib import Path
from typing import TypeVar

import datapipe as dp

_Name = TypeVar("_Name", bound=Hashable)


def best_seconds(jobs: Mapping[_Name, Callable[[], object]], rounds: int) -> dict[_Name, float]:
    """The jobs take turns, so that a busy moment cannot favour one. An extra first round compiles."""
    best = dict.fromkeys(jobs, math.inf)
    for _ in range(rounds + 1):
        for name, job in jobs.items():
            start = time.perf_counter()
            job()
            best[name] = min(best[name], time.perf_counter() - start)
    return best


def binpack_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("file", nargs="?", type=Path, default=dp.sample_path(), help="a binpack (the bundled sample)")
    parser.add_argument("--rounds", type=int, default=5)
    return parser


@contextlib.contextmanager
def repeated(binpack: Path, copies: int) -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as folder:
        path, content = Path(folder, "repeated.binpack"), binpack.read_bytes()
        with path.open("wb") as file:
            for _ in range(copies):
                file.write(content)
        yield path
