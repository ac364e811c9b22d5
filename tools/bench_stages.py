"""Time each stage of the stream alone, on one thread, beside the machine's speed of copying.

python tools/bench_stages.py [FILE]
"""

import functools

import numpy as np
from timing import best_seconds, binpack_parser

import datapipe as dp
from datapipe.board.positions import rows_of
from datapipe.features.encode import encode_into
from datapipe.features.sets import feature_set
from datapipe.formats.base import take_rows
from datapipe.formats.binpack.decode import check_runs
from datapipe.formats.file import open_files
from datapipe.jit.arena import Arena
from datapipe.stream.batch import Bundle
from datapipe.stream.buffers import WINDOW_ROWS
from datapipe.stream.matcher import Matcher
from datapipe.stream.picking import Member, fill_share
from datapipe.stream.progress import Progress
from datapipe.stream.sift import PIECE_COUNT, Sifter
from datapipe.stream.window import Share, Window

BATCH = 16384
FEATURES = ("Chess768", "HalfKAv2_hm", "Full_Threats+PP_3Wide+HalfKAv2_hm")


def main() -> None:
    arguments = binpack_parser(__doc__).parse_args()
    arena = Arena()
    (file,) = open_files([dp.Source(arguments.file)], arena)
    piece, sifter = file.load(0), Sifter(dp.Skip(), PIECE_COUNT, arena)
    survivors = sifter.sift_binpack(piece, 0)[0]
    progress = Progress.start(feeds=1, sources=1, rules=0, bins=PIECE_COUNT.size)
    matcher = Matcher(dp.Match(), progress)
    picked = int(matcher.split(survivors.have[None], 0).sum())
    share = Share(survivors.rows[:picked].copy(), survivors.bins[:picked].copy(), 0)

    def match() -> None:
        fill_share(share, Member(survivors, 0, 0, 0), matcher.split(survivors.have[None], 0)[0], arena)

    match()
    rows = take_rows(arena, (WINDOW_ROWS // picked + 1) * picked).reshape(-1, *share.rows.shape)
    rows[:] = share.rows
    shares = [Share(part, share.bins, 0) for part in rows]
    window, bundle = Window(shares, 0, progress, progress, None, []), Bundle(BATCH, None, arena)

    def shuffle() -> None:
        for start in range(0, WINDOW_ROWS - BATCH, BATCH):
            bundle.fill(0, window, start, BATCH)

    shuffle()
    shuffled = rows_of(bundle.batch(0, BATCH).positions).copy()
    large = np.ones((2, 1 << 28), np.uint8)
    stages = {  # The job, the rows that it takes, and what share of the positions read get so far.
        "decode": (lambda: check_runs(piece.data, piece.runs.copy()), survivors.read, 1.0),
        "decode and rules": (lambda: sifter.sift_binpack(piece, 0), survivors.read, 1.0),
        "match": (match, len(survivors.rows), len(survivors.rows) / survivors.read),
        "shuffle": (shuffle, (WINDOW_ROWS - 1) // BATCH * BATCH, picked / survivors.read),
    }
    for features in map(feature_set, FEATURES):
        job = functools.partial(encode_into, shuffled, features, *np.empty((2, BATCH, features.width), np.int32))
        stages[f"encode {features.name}"] = job, BATCH, picked / survivors.read
    jobs = {name: job for name, (job, _, _) in stages.items()} | {"copy": lambda: np.copyto(large[0], large[1])}
    seconds = best_seconds(jobs, 4 * arguments.rounds)
    seconds["decode and rules"] -= seconds["decode"]  # They run as one loop.

    print(f"{'stage':42}{'ns a row':>10}{'ns a position read':>20}")
    for name, (_, rows, reach) in stages.items():
        each = seconds[name] / rows * 1e9
        print(f"{name.removeprefix('decode and '):42}{each:10.1f}{each * reach:20.1f}")
    print(f"copying: {large[0].nbytes / seconds['copy'] / 1e9:.1f} GB/s on one thread")


if __name__ == "__main__":
    main()
