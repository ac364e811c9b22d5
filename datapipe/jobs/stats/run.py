"""A description of each file of a dataset, and of them all."""

import itertools
from typing import Any

from datapipe.files.file import DataFile
from datapipe.files.guard import check_outputs
from datapipe.files.pawn import fit_pawn
from datapipe.files.scan import Block, reading_meter, scan
from datapipe.jit.compile import Int64Array, compile_kernels
from datapipe.jobs.inputs import Inputs, files_read, filtered_sources, one_stage_of, open_inputs
from datapipe.jobs.pictures import plot_stats
from datapipe.jobs.stats import counting
from datapipe.jobs.stats.distinct import HashSample
from datapipe.jobs.stats.flags import flags
from datapipe.jobs.stats.options import StatsOptions
from datapipe.progress import ShowProgress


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


def stats(inputs: Inputs = None, *, progress: ShowProgress = None, **keywords: Any) -> dict[str, Any]:
    """Describe a dataset and flag what looks wrong, as `datapipe stats` does. The keywords are its flags.

    The report is the summary of all the files, with each one's own under `files`, and each source's fitted pawn under
    `sources`.
    """
    options = StatsOptions.from_keywords(keywords)
    stream = one_stage_of(inputs, options)
    check_outputs([options.plot], files_read(stream, options), force=options.force)
    files = open_inputs(filtered_sources(stream))
    compile_kernels(counting.count_rows)
    whole, summaries, nothing_yet = _Sums(), [], _Sums()
    begun: dict[DataFile, _Sums] = {}

    def count(block: Block) -> tuple[Int64Array, int, Int64Array]:
        return counting.count(block.rows, begun.get(block.file, nothing_yet).sample.ceiling)

    with (
        reading_meter(progress, files) as meter,
        scan(files, on_error=stream.on_error, threads=options.threads, meter=meter, work=count) as found,
    ):
        for file, blocks in itertools.groupby(found, lambda block: block.file):
            sums = begun[file] = _Sums()
            for block in blocks:
                sums.add(*block.result)
            del begun[file]
            summaries.append({"path": file.name, "format": file.format_name, **sums.summary()})
            whole.add(sums.counts, sums.longest_chain, sums.sample.lowest())
    total = whole.summary()
    by_source = itertools.groupby(files, lambda file: file.source)
    fits = [(source, fit_pawn(list(its_files))) for source, its_files in by_source]
    sources = [{"path": source.name, "pawn": fit.pawn if fit else None} for source, fit in fits]
    report = {**total, "lost": found.lost, "flags": flags(total, summaries), "files": summaries, "sources": sources}
    if options.plot:
        plot_stats(options.plot, report)
    return report
