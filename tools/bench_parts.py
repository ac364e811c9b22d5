"""Time each part of the stream alone, on one thread, beside the machine's speed of copying.

python tools/bench_parts.py [FILE]
"""

import dataclasses
import functools

import numpy as np
from timing import best_seconds, binpack_parser

import datapipe as dp
from datapipe.features.sets import feature_encoder
from datapipe.files.file import open_files
from datapipe.formats.base import take_rows
from datapipe.formats.binpack.plies import READER
from datapipe.formats.spans import START, STOP
from datapipe.runtime.arena import Arena
from datapipe.runtime.pool import ThreadPool
from datapipe.stream.batching.filling import Filler
from datapipe.stream.batching.window import Window, WindowBlock
from datapipe.stream.matching.candidates import Thinner
from datapipe.stream.matching.matcher import Matcher
from datapipe.stream.matching.sampler import BufferSampler, compile_matching
from datapipe.stream.progress import Progress
from datapipe.stream.reading.feed import TaskResult
from datapipe.stream.reading.plan import WHOLE, FeedPlan, Input
from datapipe.stream.reading.rule_filter import PIECE_COUNT, RuleFilter, rule_names
from datapipe.stream.reading.survivors import Survivors

BATCH = 16384
SPANS = 128
FEATURES = {"": 48, "Chess768": 48, "HalfKAv2_hm": 48, "Full_Threats+HalfKAv2_hm": 12}  # And the batches of each.


def main() -> None:
    arguments = binpack_parser(__doc__).parse_args()
    arena, stream = Arena(), dp.Stream(arguments.file)
    (file,) = open_files([dp.Source(arguments.file)], arena)
    segment = file.load(0)
    spans = segment.guess_spans(SPANS)
    by_address = {READER: spans.copy()}
    by_address[READER][:, [START, STOP]] += segment.data.ctypes.data
    plans = [FeedPlan([Input(file, 0, 0)], 0, 0, 1, tracks=1, task_work=WHOLE)]
    rules, with_holdout = (
        RuleFilter(one, {}, 1, rule_names([one]), arena, plans=plans)
        for one in (stream, dataclasses.replace(stream, holdout=0.02))
    )
    compile_matching()
    pool, progress = ThreadPool(1), Progress.start(feeds=1, sources=1, rules=0, bins=PIECE_COUNT.size)
    matcher = Matcher(dp.Match(), dp.Skip(), progress)
    sampler = BufferSampler(matcher, Thinner(rules, pool), pool, arena, progress)

    def match(survivors: Survivors) -> list[WindowBlock]:
        matcher.serve(survivors.have)
        task = TaskResult(survivors._replace(bins=survivors.bins.copy()), 0, 0, 0, [], [], lambda: whole)
        blocks = sampler.sample([task], survivors.counts, 0, is_last=True)
        sampler.end_window()
        return blocks

    whole = rules.filter_spans(by_address)
    (block,) = match(whole)
    with_holdout.cutoffs, survivors, picked = rules.cutoffs, rules.filter_spans(by_address), len(block.rows)
    rows = take_rows(arena, (stream.shuffle_rows // picked + 1) * picked).reshape(-1, *block.rows.shape)
    rows[:] = block.rows
    window = Window([block._replace(rows=rows_of_block) for rows_of_block in rows], 0, progress, progress, None, [])

    def fill(filler: Filler, batches: int) -> None:
        arrays = [filler.new_arrays(BATCH, arena) for _ in range(6)]
        for number in range(batches):
            arrays[number % len(arrays)].fill(window.shuffle, number * BATCH, 0, BATCH)

    large, read = np.ones((2, 1 << 28), np.uint8), survivors.read_count
    parts = {  # The job, the rows that it takes, and what share of the positions read get so far.
        "reading, with the guesses at cuts": (lambda: file.load(0).guess_spans(SPANS), read, 1.0),
        "decode": (lambda: segment.prove(spans), read, 1.0),
        "decode + rules": (lambda: rules.filter_spans(by_address), read, 1.0),
        "decode + rules + holdout": (lambda: with_holdout.filter_spans(by_address), read, 1.0),
        "match": (functools.partial(match, survivors), len(survivors.rows), len(survivors.rows) / read),
    }
    for name, batches in FEATURES.items():
        job = functools.partial(fill, Filler(feature_encoder(name) if name else None), batches)
        parts[f"shuffle + encode {name}" if name else "shuffle"] = job, batches * BATCH, picked / read
    jobs = {name: job for name, (job, _, _) in parts.items()} | {"copy": lambda: np.copyto(large[0], large[1])}
    seconds = best_seconds(jobs, 4 * arguments.rounds)

    costs = {name: seconds[name] / rows * 1e9 for name, (_, rows, _) in parts.items()}
    print(f"{'part':42}{'ns a row':>10}{'ns a position read':>20}")
    for name, (_, _, reach) in parts.items():
        before, _, last = name.rpartition(" + ")  # Such parts run as one loop.
        each = costs[name] - costs.get(before, 0)
        print(f"{last:42}{each:10.1f}{each * reach:20.1f}")
    print(f"copying: {large[0].nbytes / seconds['copy'] / 1e9:.1f} GB/s on one thread")


if __name__ == "__main__":
    main()
