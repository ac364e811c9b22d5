"""Do the drop-in and nnue-pytorch's loader deliver the same rows? Compares ply, score and result given piece count.

    python tools/compare_nnue_pytorch.py LIBRARY PEER_PY FILE.binpack [--copies N]

LIBRARY is that project's built libtraining_data_loader.so. PEER_PY is a module that drives it: it has `PRESETS`, the
options by name, and `one_pass(library, files, preset=, features=, threads=)`, which yields the library's batches.

A figure is the total variation between two histograms within a piece count, averaged over the rows. Beside it stands
the same figure for two random samples, of the same sizes, from one distribution: what chance alone gives.
"""

import argparse
import runpy
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

import datapipe as dp
from datapipe.cli.output import print_table
from datapipe.nnue_pytorch import DataloaderSkipConfig, SparseBatchProvider
from datapipe.sampling.targets import distance, shares

FEATURES = "HalfKAv2_hm"
PLY_EDGES = [*range(4, 40, 4), *range(40, 201, 20)]
SCORE_EDGES = [-1600, -800, -400, -200, -100, -50, 0, 1, 50, 100, 200, 400, 800, 1600]
BINS = 1 + max(len(PLY_EDGES), len(SCORE_EDGES))
SALTS = np.random.default_rng(0).integers(1 << 56, size=(2, 24_577))

Rows = tuple[np.ndarray, ...]  # us, white, black, outcome, score


def row_hashes(rows: Rows) -> np.ndarray:
    """The order of a row's indices does not count."""
    us, white, black, outcome, score = rows
    labels = (8 * score + 4 * outcome + us).astype(np.int64)
    return SALTS[0, white].sum(axis=1) + SALTS[1, black].sum(axis=1) + labels


class Plies:
    """Batches hold no ply, so both loaders' rows are looked up in the file. Equal rows get the first one's ply."""

    def __init__(self, path: Path) -> None:
        found = dp.Positions.concatenate(dp.read(path))
        labels = (found.result + 1) / 2, np.nan_to_num(found.score, nan=32002)
        hashes = row_hashes((found.white_to_move, *dp.encode(found, FEATURES), *labels))
        self._hashes, firsts = np.unique(hashes, return_index=True)
        self._plies = found.ply[firsts]

    def of(self, rows: Rows) -> np.ndarray:
        hashes = row_hashes(rows)
        places = np.searchsorted(self._hashes, hashes) % len(self._hashes)
        if (self._hashes[places] != hashes).any():
            raise SystemExit("a loader gave a row that datapipe does not find in the file")
        return self._plies[places]


def peer_rows(batches: Iterable[Any]) -> Iterator[Rows]:
    for batch in batches:
        us, outcome, score = (
            np.ctypeslib.as_array(values, (batch.size,)) for values in (batch.is_white, batch.outcome, batch.score)
        )
        white, black = (np.ctypeslib.as_array(side, (batch.size, batch.width)) for side in (batch.white, batch.black))
        yield us, white, black, outcome, score


def our_rows(path: str, options: dict[str, Any]) -> Iterator[Rows]:
    provider = SparseBatchProvider(FEATURES, [path], 16384, cyclic=False, config=DataloaderSkipConfig(**options))
    for us, _, white, black, outcome, score, _ in provider:
        yield tuple(tensor.numpy() for tensor in (us[:, 0], white, black, outcome[:, 0], score[:, 0]))


def histograms(batches: Iterable[Rows], plies: Plies) -> np.ndarray:
    """For ply, score and result: counts by piece count and bin."""
    counts = np.zeros((3, 33, BINS), np.int64)
    for rows in batches:
        _, white, _, outcome, score = rows
        pieces = (white >= 0).sum(axis=1)
        binned = np.digitize(plies.of(rows), PLY_EDGES), np.digitize(score, SCORE_EDGES), (2 * outcome).astype(int)
        for table, bins in zip(counts, binned, strict=True):
            table += np.bincount(pieces * BINS + bins, minlength=33 * BINS).reshape(33, BINS)
    return counts


def gap(one: np.ndarray, other: np.ndarray) -> float:
    return float(np.average([distance(*pair) for pair in zip(one, other, strict=True)], weights=one.sum(axis=1)))


def gap_by_chance(one: np.ndarray, other: np.ndarray) -> float:
    random, chances = np.random.default_rng(0), [shares(counts) for counts in one + other]
    return gap(*(random.multinomial(counts.sum(axis=1), chances) for counts in (one, other)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for name in ("library", "peer_py", "file"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--copies", type=int, default=64, help="of the file, laid end to end; 1 without rules (64)")
    arguments = parser.parse_args()
    peer, plies = runpy.run_path(str(arguments.peer_py)), Plies(arguments.file)
    table = [["options", "their rows", "our rows", "ply", "chance", "score", "chance", "result", "chance"]]
    for preset, options in peer["PRESETS"].items():
        with tempfile.NamedTemporaryFile(suffix=".binpack") as file:
            file.write(arguments.file.read_bytes() * (1 if preset == "none" else arguments.copies))
            file.flush()
            run = peer["one_pass"](
                arguments.library.resolve(), [file.name], preset=preset, features=FEATURES, threads=1
            )
            theirs = histograms(peer_rows(run), plies)
            ours = histograms(our_rows(file.name, options), plies)
        pairs = zip(theirs, ours, strict=True)
        gaps = [f"{measure(*pair):.4f}" for pair in pairs for measure in (gap, gap_by_chance)]
        table.append([preset, f"{theirs[0].sum():,}", f"{ours[0].sum():,}", *gaps])
    print_table(table)


if __name__ == "__main__":
    main()
