"""Do `compare` and `tune` find a difference where there is none?

    python tools/check_compare.py DATA JUDGE [--only compare|tune] [--threads N]

compare  A recipe under another seed should be within its error of itself in about 19 of 20 runs.
tune     With only the seed varied, it should claim a gain in at most one run of ten.

The networks are small and the games short, so that each run takes seconds. No two runs share a network or an opening.
"""

import argparse
import tempfile
from pathlib import Path
from typing import Any

import datapipe as dp

COMPARISONS, TUNINGS = 20, 10
SMALL = {"steps": 200, "hidden": 32, "nodes": 150}


def check_compare(data: Path, **options: Any) -> None:
    within = 0
    for seed in range(COMPARISONS):
        with tempfile.TemporaryDirectory() as folder:
            recipes = dp.Stream(data), dp.Stream(data, seed=1)
            same = dp.compare(recipes, out=folder, seed=seed, games=300, **SMALL, **options)["recipes"][1]
        within += abs(same["elo"]) <= same["elo_error"]
        print(f"{same['elo']:+.0f} +/- {same['elo_error']:.0f} Elo", flush=True)
    print(f"{within} of {COMPARISONS} comparisons are within their error")


def check_tune(data: Path, **options: Any) -> None:
    claims = 0
    for seed in range(TUNINGS):
        with tempfile.TemporaryDirectory() as folder:
            report = dp.tune(dp.Stream(data), vary="seed=1,2,3", out=folder, seed=seed, minutes=0.4, **SMALL, **options)
        claims += report["improved"]
        print(f"{report['elo']:+.0f} +/- {report['elo_error']:.0f} Elo", flush=True)
    print(f"{claims} of {TUNINGS} tunings claim a gain")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for name in ("data", "judge"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--only", choices=["compare", "tune"])
    parser.add_argument("--threads", type=int)
    arguments = parser.parse_args()
    for name, check in {"compare": check_compare, "tune": check_tune}.items():
        if arguments.only in (None, name):
            check(arguments.data.resolve(), judge=arguments.judge, threads=arguments.threads)


if __name__ == "__main__":
    main()
