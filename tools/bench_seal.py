"""What a seal costs: the time to verify a segment of binpack, beside the time that reading it takes anyway.

    python tools/bench_seal.py [FILE]

Whole runs vary by far more than the seal's cost, so the two are timed apart, in turns, on one thread.
"""

import contextlib
import io

from timing import best_seconds, binpack_parser, repeated

import datapipe as dp
from datapipe.cli.main import main as command
from datapipe.files.file import open_files
from datapipe.runtime.arena import Arena


def main() -> None:
    arguments = binpack_parser(__doc__).parse_args()
    with repeated(arguments.file, 3) as path:
        with contextlib.redirect_stdout(io.StringIO()):
            command(["check", "--seal", str(path)])
        (sealed,), (bare,) = (open_files([dp.Source(path)], Arena(), use_seals=use) for use in (True, False))
        jobs = {  # Each load follows a decoding, as in a real run, so that neither finds the caches warmer.
            "sealed": lambda: sealed.load(1),
            "dp.read": lambda: bare.decode(bare.load(1)),
            "bare": lambda: bare.load(1),
            "dp.read again": lambda: bare.decode(bare.load(1)),
        }
        seconds = best_seconds(jobs, 20 * arguments.rounds)
    print(f"a seal adds {(seconds['sealed'] - seconds['bare']) / seconds['dp.read']:.1%} to dp.read")


if __name__ == "__main__":
    main()
