"""The rate of `relabel --syzygy`, beside that of copying the file and that of python-chess asked about every ending.

python tools/bench_syzygy.py [FILE] --syzygy FOLDER [--rounds N]
"""

import tempfile
from pathlib import Path

import chess.syzygy
from timing import best_seconds, binpack_parser

import datapipe as dp


def probe_every_ending(file: Path, folder: Path) -> None:
    """The plain way: the outcome of each position, and its distance unless that is a draw."""
    most_men = max(len(table.stem) - 1 for table in folder.glob("*.rtbw"))
    with chess.syzygy.open_tablebase(folder) as tables:
        for block in dp.read(file, threads=1):
            for board in block[block.piece_count <= most_men].boards():
                if tables.get_wdl(board):
                    tables.get_dtz(board)


def main() -> None:
    parser = binpack_parser(__doc__)
    parser.add_argument("--syzygy", type=Path, required=True, metavar="FOLDER")
    arguments = parser.parse_args()
    file, folder, report = arguments.file, arguments.syzygy, {}
    with tempfile.TemporaryDirectory() as scratch:
        out = Path(scratch, "out.binpack")
        jobs = {
            "relabel": lambda: report.update(dp.relabel(file, out, syzygy=folder, threads=1, force=True)),
            "copy": lambda: dp.write(out, dp.read(file, threads=1), threads=1),
            "every ending": lambda: probe_every_ending(file, folder),
        }
        seconds = best_seconds(jobs, arguments.rounds)
    ours = seconds["relabel"]
    print(f"{report['read']:,} positions took {report['probes']:,} probes")
    print(f"{report['read'] / ours:,.0f} positions and {report['probes'] / ours:,.0f} probes a second")
    print(f"that is {seconds['copy'] / ours:.3f} times the rate of copying the file", end=", ")
    print(f"and {seconds['every ending'] / ours:.2f} times that of probing every ending")


if __name__ == "__main__":
    main()
