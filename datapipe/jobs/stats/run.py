"""A description of each file of a dataset, and of them all."""

import functools
import itertools
from collections.abc import Callable, Iterator
from typing import Any

from datapipe.files.file import DataFile, SegmentLoader, compile_decoders
from datapipe.files.read import Block, load_block
from datapipe.files.selection import selected_rows, where_filters
from datapipe.io.damage import Damage, warn
from datapipe.jit.compile import Int64Array, compile_kernels
from datapipe.jobs.stats import counting
from datapipe.jobs.stats.distinct import HashSample
from datapipe.jobs.stats.flags import flags
from datapipe.runtime.pool import ThreadPool, thread_count
from datapipe.where.filter import Where

_Counted = tuple[Int64Array, int, Int64Array]


class _Sums:
    def __init__(self) -> None:
        self.counts, self.longest_chain, self.sample = counting.no_counts(), 0, HashSample()

    def add(self, counts: Int64Array, longest_chain: int, hashes: Int64Array) -> None:
        self.counts += counts
        self.longest_chain = max(self.longest_chain, longest_chain)
        self.sample.add(hashes)

    def summary(self) -> dict[str, Any]:
        counts, sums = self.counts.tolist(), self.counts.sum(axis=1).tolist()
        positions, chains, totals = sums[counting.PIECES], sums[counting.CHAIN_LENGTH], counts[counting.TOTALS]
        distinct, estimated = self.sample.count()
        return {
            "positions": positions,
            "games": totals[counting.GAMES],
            "chains": chains,
            "mean_chain": positions / chains if chains else None,
            "longest_chain": self.longest_chain,
            "with_score": sums[counting.SCORE],
            "with_result": sums[counting.RESULT],
            "with_ply": sums[counting.PLY],
            "with_move": totals[counting.MOVES],
            "white_results": dict(zip(("lost", "drawn", "won"), counts[counting.WHITE_RESULT], strict=False)),
            "placeholder_zeros": totals[counting.FALSE_ZEROS],
            "clear_scores": {
                "games": totals[counting.CLEAR_GAMES],
                **{
                    mover: {"positions": counts[counting.CLEAR][turn], "contrary": counts[counting.CONTRARY][turn]}
                    for turn, mover in enumerate(("white", "black"))
                },
            },
            "duplicates": max(positions - distinct, 0),
            "duplicates_estimated": estimated,
            "histograms": {
                name: dict(zip(labels, row, strict=False))
                for (name, labels), row in zip(counting.LABELS.items(), counts, strict=False)
            },
        }


def _count_segment(
    sums: _Sums, file: DataFile, where: Where | None, load: SegmentLoader
) -> tuple[_Sums, Block, _Counted]:
    block = load_block(file, load)
    return sums, block, counting.count(selected_rows(block.decoded.rows, where), sums.sample.ceiling)


def _tasks(files: list[DataFile]) -> Iterator[Callable[[], tuple[_Sums, Block, _Counted]]]:
    for file, where in where_filters(files).items():
        sums = _Sums()
        yield from (functools.partial(_count_segment, sums, file, where, load) for load in file.loaders())


def stats(
    files: list[DataFile], *, on_error: str, threads: int | None, on_block: Callable[[Block], None]
) -> dict[str, Any]:
    """JSON data: the summary of all the files, with each one's own under `files`."""
    compile_decoders(files)
    compile_kernels(counting.count_rows)
    whole, summaries, damage = _Sums(), [], Damage(on_error)
    with ThreadPool(thread_count(threads)) as workers:
        for sums, segments in itertools.groupby(workers.in_order(_tasks(files)), lambda segment: segment[0]):
            for _, block, counted in segments:
                warn(damage.meet(block.file, block.segment, block.decoded.faults))
                sums.add(*counted)
                on_block(block)
            summaries.append({"path": block.file.name, "format": block.file.format_name, **sums.summary()})
            whole.add(sums.counts, sums.longest_chain, sums.sample.lowest())
    total = whole.summary()
    lost = {"ranges": damage.ranges, "bytes": damage.bytes}
    return {**total, "lost": lost, "flags": flags(total, summaries), "files": summaries}
