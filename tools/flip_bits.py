"""The share of single flipped bits that are caught without a seal, by a reader and by `datapipe check`."""

import argparse
import random
import tempfile
from pathlib import Path

import datapipe as dp
from datapipe.files.file import open_files
from datapipe.formats.legal import drop_illegal
from datapipe.runtime.arena import Arena
from datapipe.sample import sample_path

FORMATS = ("binpack", "bin", "bullet", "marlin", "viri", "plain", "fen", "epd")


def caught(path: Path) -> tuple[bool, bool]:
    (file,) = open_files([dp.Source(path)], Arena())
    by_reader = by_check = False
    for load in file.loaders():
        decoded = file.decode(segment := load())
        by_reader |= bool(decoded.faults)
        drop_illegal(decoded, segment, file.format)
        by_check |= bool(decoded.faults)
    return by_reader, by_check


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", nargs="?", help="where to take positions from (the bundled sample)")
    parser.add_argument("--positions", type=int, default=2000, help="how many of its first positions (2000)")
    parser.add_argument("--flips", type=int, default=4000, help="for each format (4000)")
    arguments = parser.parse_args()
    positions, chance = next(dp.read(arguments.file or sample_path()))[: arguments.positions], random.Random(0)
    print("format   reader  check")
    with tempfile.TemporaryDirectory() as folder:
        for format in FORMATS:
            dp.write(path := Path(folder, f"flipped.{format}"), positions, lossy=True)
            content, outcomes = path.read_bytes(), []
            for _ in range(arguments.flips):
                changed = bytearray(content)
                changed[chance.randrange(len(content))] ^= 1 << chance.randrange(8)
                path.write_bytes(changed)
                outcomes.append(caught(path))
            by_reader, by_check = (sum(column) / len(column) for column in zip(*outcomes, strict=True))
            print(f"{format:8} {by_reader:6.0%} {by_check:6.0%}", flush=True)


if __name__ == "__main__":
    main()
