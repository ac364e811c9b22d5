"""Do the drop-in and nnue-pytorch's loader deliver the same rows, as well mixed? It counts, and times nothing.

    python tools/compare_nnue_pytorch.py LIBRARY FILE.binpack [--only distributions|shares|games]

LIBRARY is that project's built libtraining_data_loader.so. FILE should be about one chunk, a mebibyte. The data is
made from copies of it.

distributions  The total variation between the loaders' plies, scores and results within a piece count, averaged over
               the rows. Beside it stands what chance alone gives two samples of those sizes from one distribution.
shares         Each file's share of the rows with a score other than 0, in a pass over unlike files.
games          How many other rows of its own game a row has in a batch of 16,384, with `wld_filtered` off, and the
               peak resident memory of a process that has imported PyTorch and takes such batches.
"""

import argparse
import itertools
import multiprocessing
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from peer_loader import SETTINGS, peer_batches

import datapipe as dp
from datapipe.cli.output import print_table
from datapipe.nnue_pytorch import SparseBatchProvider
from datapipe.sampling.targets import distance, shares

FEATURES, BATCH_SIZE = "HalfKAv2_hm", 16384
PRESETS = "default", "production"  # For the shares and the games.
PLY_EDGES = [*range(4, 40, 4), *range(40, 201, 20)]
SCORE_EDGES = [-1600, -800, -400, -200, -100, -50, 0, 1, 50, 100, 200, 400, 800, 1600]
BINS = 1 + max(len(PLY_EDGES), len(SCORE_EDGES))
SALTS = np.random.default_rng(0).integers(1 << 56, size=(2, 24_577))
GAME_MARKS = 64  # A game's score is its copy's number times this, plus its own number modulo this.
GAME_COPIES = 448  # Enough for either loader to fill its shuffle on production settings. The scores fit 16 bits.
COUNTED_BATCHES, TAKEN_BATCHES = 48, 800  # The rows of one game are counted in the first, and the rest fill the memory.

Rows = tuple[np.ndarray, ...]  # us, white, black, outcome, score


@dataclass
class Loaders:
    """One pass of either loader, with the options of a preset and any changes to them."""

    library: Path
    threads: int

    def theirs(self, files: Sequence[Path], preset: str, **changes: Any) -> Iterator[Rows]:
        config = replace(SETTINGS[preset], **changes)
        for batch in peer_batches(self.library, files, config, FEATURES, threads=self.threads, batch_size=BATCH_SIZE):
            yield batch.white_to_move, batch.white, batch.black, batch.outcome, batch.score

    def ours(self, files: Sequence[Path], preset: str, **changes: Any) -> Iterator[Rows]:
        config = replace(SETTINGS[preset], **changes)
        provider = SparseBatchProvider(FEATURES, files, BATCH_SIZE, False, self.threads, config, seed=0)
        for us, _, white, black, outcome, score, _ in provider:
            yield tuple(tensor.numpy() for tensor in (us[:, 0], white, black, outcome[:, 0], score[:, 0]))


def all_of(path: Path | str) -> dp.Positions:
    return dp.Positions.concatenate(dp.read(path))


def row_hashes(rows: Rows) -> np.ndarray:
    """The order of a row's indices does not count."""
    us, white, black, outcome, score = rows
    labels = (8 * score + 4 * outcome + us).astype(np.int64)
    return SALTS[0, white].sum(axis=1) + SALTS[1, black].sum(axis=1) + labels


class Lookup:
    """Batches hold no ply and no game, so rows are looked up among the positions. Equal rows get the first's value."""

    def __init__(self, positions: dp.Positions, values: np.ndarray) -> None:
        labels = (positions.result + 1) / 2, np.nan_to_num(positions.score, nan=32002)
        hashes = row_hashes((positions.white_to_move, *dp.encode(positions, FEATURES), *labels))
        self._hashes, firsts = np.unique(hashes, return_index=True)
        self._values = values[firsts]

    def of(self, hashes: np.ndarray) -> np.ndarray:
        places = np.searchsorted(self._hashes, hashes) % len(self._hashes)
        if (self._hashes[places] != hashes).any():
            raise SystemExit("a loader gave a row that datapipe does not find in the file")
        return self._values[places]


def histograms(batches: Iterable[Rows], plies: Lookup) -> np.ndarray:
    """For ply, score and result: counts by piece count and bin."""
    counts = np.zeros((3, 33, BINS), np.int64)
    for rows in batches:
        _, white, _, outcome, score = rows
        pieces = (white >= 0).sum(axis=1)
        ply = plies.of(row_hashes(rows))
        binned = np.digitize(ply, PLY_EDGES), np.digitize(score, SCORE_EDGES), (2 * outcome).astype(int)
        for table, bins in zip(counts, binned, strict=True):
            table += np.bincount(pieces * BINS + bins, minlength=33 * BINS).reshape(33, BINS)
    return counts


def gap(one: np.ndarray, other: np.ndarray) -> float:
    return float(np.average([distance(*pair) for pair in zip(one, other, strict=True)], weights=one.sum(axis=1)))


def gap_by_chance(one: np.ndarray, other: np.ndarray) -> float:
    random, chances = np.random.default_rng(0), [shares(counts) for counts in one + other]
    return gap(*(random.multinomial(counts.sum(axis=1), chances) for counts in (one, other)))


def compare_distributions(loaders: Loaders, file: Path, folder: Path, copies: int) -> None:
    positions, path = all_of(file), folder / "copies.binpack"
    plies = Lookup(positions, positions.ply)
    table = [["options", "their rows", "our rows", "ply", "chance", "score", "chance", "result", "chance"]]
    for preset in SETTINGS:
        path.write_bytes(file.read_bytes() * (1 if preset == "none" else copies))
        theirs, ours = (histograms(loader([path], preset), plies) for loader in (loaders.theirs, loaders.ours))
        pairs = zip(theirs, ours, strict=True)
        gaps = [f"{measure(*pair):.4f}" for pair in pairs for measure in (gap, gap_by_chance)]
        table.append([preset, f"{theirs[0].sum():,}", f"{ours[0].sum():,}", *gaps])
    print_table(table)


def unlike_files(file: Path, folder: Path, count: int, mebibytes: int) -> list[Path]:
    """Files of four kinds in turn: the file, the bundled sample, the file's endings and the sample's full boards.

    The n-th file of a kind is 1/n as large as the first. A score's remainder by `count + 1` is its file's number.
    """
    given, sample = all_of(file), all_of(dp.sample_path())
    kinds = [given, sample, given[given.piece_count <= 12], sample[sample.piece_count >= 20]]
    sizes = mebibytes * (1 << 20) * shares(1 / (np.arange(count) // len(kinds) + 1))
    paths = [folder / f"{number}.binpack" for number in range(1, count + 1)]
    for number, (path, size, positions) in enumerate(zip(paths, sizes, itertools.cycle(kinds)), 1):
        score = positions.score.clip(-30_000, 30_000)
        marked = np.sign(score) * (abs(score) // (count + 1) * (count + 1) + number)
        copies = -(-450_000 // len(positions))  # So that chunks have their usual size.
        dp.write(path, [positions.replace(score=marked)] * copies)
        path.write_bytes(path.read_bytes() * max(round(size / path.stat().st_size), 1))
    return paths


def file_shares(batches: Iterable[Rows], count: int) -> np.ndarray:
    numbers = (abs(score).astype(int) % (count + 1) for *_, score in batches)
    return shares(np.sum([np.bincount(one, minlength=count + 1)[1:] for one in numbers], axis=0))


def compare_shares(loaders: Loaders, file: Path, folder: Path, counts: Sequence[int], mebibytes: int) -> None:
    table = [["options", "files", "farthest file", "their share", "our share", "total variation"]]
    for count in counts:
        paths = unlike_files(file, folder, count, mebibytes)
        for preset in PRESETS:
            theirs, ours = (file_shares(loader(paths, preset), count) for loader in (loaders.theirs, loaders.ours))
            farthest = int(np.argmax(abs(theirs - ours)))
            figures = theirs[farthest], ours[farthest], distance(theirs, ours)
            table.append([preset, str(count), str(farthest + 1), *(f"{figure:.3f}" for figure in figures)])
    print_table(table)


def marked_batches(loader: Any, path: Path, preset: str) -> tuple[list[tuple[np.ndarray, np.ndarray]], int]:
    """For a process of its own. Each counted batch's copies and hashes, and the peak resident megabytes."""
    batches, counted = loader([path], preset, wld_filtered=False), []
    for *others, score in itertools.islice(batches, COUNTED_BATCHES):
        copy, mark = np.divmod(score.astype(int), GAME_MARKS)
        counted.append((copy, row_hashes((*others, mark))))
    for _ in itertools.islice(batches, TAKEN_BATCHES - COUNTED_BATCHES):
        pass
    kibibytes = Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]
    return counted, int(kibibytes) * 1024 // 10**6


def others_of_the_game(games: np.ndarray) -> float:
    counts = np.unique(games, return_counts=True)[1]
    return float((counts * (counts - 1)).sum() / len(games))


def compare_games(loaders: Loaders, file: Path, folder: Path) -> None:
    positions, path = all_of(file), folder / "games.binpack"
    game = np.cumsum(np.diff(positions.ply, prepend=0) != 1)
    marks = game % GAME_MARKS
    dp.write(path, (positions.replace(score=copy * GAME_MARKS + marks) for copy in range(1, GAME_COPIES + 1)))
    games = Lookup(positions.replace(score=marks), game)
    table = [["options", "theirs", "ours", "ratio", "their MB", "our MB"]]
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as processes:
        for preset in PRESETS:
            figures, megabytes = [], []
            for loader in (loaders.theirs, loaders.ours):
                batches, peak = processes.submit(marked_batches, loader, path, preset).result()
                figures.append(np.mean([others_of_the_game(copy << 32 | games.of(row)) for copy, row in batches]))
                megabytes.append(str(peak))
            table.append([preset, *(f"{one:.4f}" for one in figures), f"{figures[1] / figures[0]:.2f}", *megabytes])
    print_table(table)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for name in ("library", "file"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--only", choices=["distributions", "shares", "games"])
    parser.add_argument("--threads", type=int, default=1, help="of each loader (1)")
    parser.add_argument("--copies", type=int, default=64, help="of the file, for distributions; 1 without rules (64)")
    parser.add_argument("--files", type=int, nargs="+", default=[2, 4, 100], help="counts, for shares (2 4 100)")
    parser.add_argument("--mebibytes", type=int, default=200, help="of all files together, for shares (200)")
    arguments = parser.parse_args()
    loaders = Loaders(arguments.library, arguments.threads)
    for name, compare, options in (
        ("distributions", compare_distributions, [arguments.copies]),
        ("shares", compare_shares, [arguments.files, arguments.mebibytes]),
        ("games", compare_games, []),
    ):
        if arguments.only in (None, name):
            print(f"\n{name}", flush=True)
            with tempfile.TemporaryDirectory() as folder:
                compare(loaders, arguments.file, Path(folder), *options)


if __name__ == "__main__":
    main()
