"""Time datapipe beside nnue-pytorch's loader, in rows delivered a second.

    python tools/race.py LIBRARY FILE.binpack [--workloads NAME ...] [--threads N ...]

LIBRARY is that project's built libtraining_data_loader.so. The two take turns at one pass over copies of FILE, and the
median pass counts. The peer has the better of N and N + 1 threads. Where the system allows, both are held to N cores.
Opening the stream and getting fresh memory are timed, and compiling is not.
"""

import argparse
import functools
import os
import statistics
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from peer_loader import SETTINGS, peer_batches
from timing import repeated

import datapipe as dp
from datapipe.nnue_pytorch import SparseBatchProvider
from datapipe.runtime.cores import core_count
from datapipe.sampling.targets import distance


class Workload(NamedTuple):
    settings: str
    features: str
    batch_size: int
    mebibytes: int  # Of data for each thread.


WORKLOADS = {
    "production": Workload("production", "Full_Threats+HalfKAv2_hm", 65536, 192),
    "default": Workload("default", "HalfKAv2_hm", 16384, 144),
    "heavy": Workload("heavy", "HalfKAv2_hm", 16384, 192),
    "unfiltered": Workload("none", "HalfKAv2_hm", 16384, 48),
    "threats": Workload("none", "Full_Threats+PP_3Wide+HalfKAv2_hm", 16384, 2),
}


def our_pass(path: Path, workload: Workload, threads: int) -> Iterator[np.ndarray]:
    """Each batch's piece counts. The production settings go through the drop-in, as they would in training."""
    name, features, batch_size, _ = workload
    if name == "production":
        provider = SparseBatchProvider(features, [path], batch_size, False, threads, SETTINGS[name], seed=0)
        yield from (tensors[-1].numpy() for tensors in provider)
    else:
        with dp.Stream(path, batch_size=batch_size, features=features, skip=name, match=name).open(
            threads=threads, epochs=1
        ) as batches:
            yield from (batch.piece_count for batch in batches)


def peer_pass(library: Path, path: Path, workload: Workload, threads: int) -> Iterator[np.ndarray]:
    name, features, batch_size, _ = workload
    batches = peer_batches(library, [path], SETTINGS[name], features, threads=threads, batch_size=batch_size)
    return (batch.piece_count for batch in batches)


class Side:
    """The passes of one loader."""

    def __init__(self, one_pass: Callable[[], Iterable[np.ndarray]]) -> None:
        self._one_pass, self._rates, self.piece_counts = one_pass, list[float](), np.zeros(33, np.int64)

    def run(self) -> None:
        start = time.perf_counter()
        counts = sum(np.bincount(batch, minlength=33) for batch in self._one_pass())
        self._rates.append(counts.sum() / (time.perf_counter() - start))
        self.piece_counts += counts

    @property
    def rate(self) -> float:
        return statistics.median(self._rates)


def race(library: Path, binpack: Path, workload: Workload, threads: int, rounds: int) -> str:
    copies = max(round((workload.mebibytes * threads << 20) / binpack.stat().st_size), 1)
    with repeated(binpack, copies) as path:
        ours = Side(functools.partial(our_pass, path, workload, threads))
        peers = [Side(functools.partial(peer_pass, library, path, workload, count)) for count in (threads, threads + 1)]
        for side in [*peers, ours] * rounds:
            side.run()
    peer = max(peers, key=lambda side: side.rate)
    apart = distance(ours.piece_counts, peer.piece_counts)
    return f"{ours.rate / 1e6:10.2f}{peer.rate / 1e6:8.3f}{ours.rate / peer.rate:8.1f}{apart:14.4f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("library", type=Path)
    parser.add_argument("binpack", type=Path)
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    parser.add_argument("--threads", nargs="+", type=int, default=[core_count()])
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    cores = sorted(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else []
    print(f"{'million rows a second':24}{'threads':>8}{'datapipe':>10}{'peer':>8}{'ratio':>8}{'mix distance':>14}")
    for name in arguments.workloads:
        Side(functools.partial(our_pass, arguments.binpack, WORKLOADS[name], 2)).run()  # This compiles.
        for threads in arguments.threads:
            if cores:
                os.sched_setaffinity(0, cores[:threads])
            figures = race(arguments.library, arguments.binpack, WORKLOADS[name], threads, arguments.rounds)
            print(f"{name:24}{threads:8}{figures}", flush=True)


if __name__ == "__main__":
    main()
