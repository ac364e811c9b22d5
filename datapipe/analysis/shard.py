"""A role that reads its own share of the files and keeps a bounded sample of it.

Each row has a key, a hash of what it holds. The sample is the rows with the lowest keys, so it is the same however
the segments were dealt. Rows compete within pools: one for all files, or one for each, which then get equal room.
"""

import dataclasses
import itertools
from collections import Counter, defaultdict
from collections.abc import Generator, Iterator
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from datapipe.analysis.tiles import Threaded
from datapipe.board.order import game_hashes, starts_game
from datapipe.board.positions import Positions
from datapipe.board.record import Rows, empty_rows
from datapipe.files.file import DataFile, SegmentLoader
from datapipe.files.scan import scan
from datapipe.files.source import Source
from datapipe.jit.bits import mix, shr
from datapipe.jit.compile import BoolArray, Int64Array, inline, kernel
from datapipe.runtime.arena import Arena

Columns: TypeAlias = dict[str, np.ndarray]

PLACE_BITS = 20
"""A key's low bits come from the row's place. They only part equal rows, of which a file may hold any number."""
_NO_LIMIT = np.iinfo(np.int64).max
_SEGMENTS_AT_A_TIME = 64


@inline
def _key(content: int, place: int) -> int:
    return shr(mix(content), PLACE_BITS + 1) << PLACE_BITS | shr(mix(place), 64 - PLACE_BITS)


@kernel
def _draw_keys(rows: Rows, seed: int, segment: int, whole_games: bool, keys: Int64Array, starts: Int64Array) -> None:
    """Turn the games' hashes in `keys` into keys, and note the row at which each row's game starts."""
    start = 0
    for row in range(len(rows)):
        if starts_game(rows, row):
            start = row
        starts[row] = start
        unit = start if whole_games else row
        keys[row] = _key(keys[row] + mix(mix(seed) + unit - start), mix(segment) + unit)


def highest_keys(pools: dict[int, Int64Array], limit: int) -> dict[int, int]:
    """The highest key that each pool keeps so that all keep about `limit` rows. A game is never cut."""
    room, sizes = limit, sorted(map(len, pools.values()), reverse=True)
    while sizes and sizes[-1] * len(sizes) < room:  # A small pool is kept whole, and leaves room for the others.
        room -= sizes.pop()
    if not sizes:
        return {}
    most = -(-room // len(sizes))
    return {pool: int(np.partition(keys, most - 1)[most - 1]) for pool, keys in pools.items() if len(keys) >= most}


class FileShare(NamedTuple):
    """Every `step`-th segment of a file, from `first` on."""

    number: int
    name: str
    path: str
    source: Source
    first: int
    step: int


class _SharedFile(DataFile):
    def __init__(self, share: FileShare, arena: Arena) -> None:
        super().__init__(share.path, share.source, arena)
        self.share, self.name = share, share.name

    def loaders(self) -> Iterator[SegmentLoader]:
        return self.spaced_loaders(self.share.first, self.share.step)


@dataclasses.dataclass
class ShardCounts:
    """What a shard has read."""

    segments: list[tuple[int, int, int, int]] = dataclasses.field(default_factory=list)
    """For each: the file, the segment, its rows, and its usable rows."""
    warnings: list[tuple[int, int, str]] = dataclasses.field(default_factory=list)  # File, segment, message.
    changes: Counter[str] = dataclasses.field(default_factory=Counter)
    damaged_bytes: int = 0


class Shard(Threaded):
    """After `settle`, `sample` has the columns `rows`, `key`, `file`, `position` and those that `_usable` adds."""

    whole_games = False
    """Whether games are sampled, and each file for itself. Otherwise positions are, from all files together."""

    def __init__(self, shares: list[FileShare], limit: int, seed: int, on_error: str, threads: int | None) -> None:
        super().__init__(threads)
        self._limit, self._seed = limit, seed
        self._counts = ShardCounts()
        self._held: dict[int, list[Columns]] = defaultdict(list)
        self._highest: dict[int, int] = {}
        self._reading = self._read(shares, on_error)

    def _usable(self, file: int, rows: Rows, keys: Int64Array, starts: Int64Array) -> Columns:
        """The rows of a segment that the analysis can use, as the column `position`, with any columns of its own."""
        return {"position": np.arange(len(rows))}

    def _candidates(self, file: int, segment: int, rows: Rows, wanted: BoolArray, highest: int) -> tuple[int, Columns]:
        keys, starts = game_hashes(rows), np.empty(len(rows), np.int64)
        _draw_keys(rows, self._seed, file << 32 | segment, self.whole_games, keys, starts)
        usable = self._usable(file, rows, keys, starts)
        if not wanted.all():  # The filters count only now, since the analyses need to see whole games.
            passes = wanted[usable["position"]]
            usable = {name: column[passes] for name, column in usable.items()}
        low = np.flatnonzero(keys[usable["position"]] <= highest)
        kept = {name: column[low] for name, column in usable.items()}
        kept |= {"rows": rows.take(kept["position"], axis=0), "key": keys[kept["position"]]}
        return len(usable["position"]), kept | {"file": np.full(len(low), file), "segment": np.full(len(low), segment)}

    def _read(self, shares: list[FileShare], on_error: str) -> Generator[int, None, None]:
        arena, held, room = Arena(), 0, 2 * self._limit
        numbers = {share.number: itertools.count(share.first, share.step) for share in shares}
        files = [_SharedFile(share, arena) for share in shares]
        for block in (found := scan(files, on_error=on_error, threads=self._workers.threads, warns=False)):
            assert isinstance(block.file, _SharedFile)
            file, rows = block.file.share.number, block.decoded.rows
            segment, pool = next(numbers[file]), file if self.whole_games else 0
            usable, kept = self._candidates(file, segment, rows, block.kept, self._highest.get(pool, _NO_LIMIT))
            self._held[pool].append(kept)
            self._counts.segments.append((file, segment, len(rows), usable))
            self._counts.warnings += [(file, segment, message) for message in block.warnings]
            self._counts.changes, self._counts.damaged_bytes = found.changes, found.lost["bytes"]
            held += len(kept["key"])
            if held > room:
                held = self._prune(highest_keys(self.keys(), self._limit))
                room = 2 * max(held, self._limit)
            yield len(rows)
        self._prune(highest_keys(self.keys(), self._limit))

    def _prune(self, highest: dict[int, int]) -> int:
        self._highest |= highest
        for pool, parts in self._held.items():
            whole = _joined(parts)
            low = np.flatnonzero(whole["key"] <= self._highest.get(pool, _NO_LIMIT))
            parts[:] = [{name: column.take(low, axis=0) for name, column in whole.items()}]
        return sum(len(parts[0]["key"]) for parts in self._held.values())

    def read_on(self) -> list[int]:
        """Read some more segments, and give their numbers of rows. None are left when the list is empty."""
        return list(itertools.islice(self._reading, _SEGMENTS_AT_A_TIME))

    def counts(self) -> ShardCounts:
        return self._counts

    def keys(self) -> dict[int, Int64Array]:
        return {pool: np.concatenate([part["key"] for part in parts]) for pool, parts in self._held.items()}

    def settle(self, highest: dict[int, int], first_rows: dict[tuple[int, int], int]) -> int:
        """Keep the final sample, and count each `position` from the start of its file. Give the sample's size."""
        self._prune(highest)
        nothing = self._candidates(0, 0, empty_rows(0), np.ones(0, np.bool_), 0)[1]
        self.sample = _joined([nothing, *(parts[0] for parts in self._held.values())])
        self._held.clear()
        segments, which = np.unique(self.sample["file"] << 32 | self.sample.pop("segment"), return_inverse=True)
        self.sample["position"] += np.array([first_rows[divmod(int(p), 1 << 32)] for p in segments], np.int64)[which]
        return len(which)

    def _cite(self, row: int) -> dict[str, Any]:
        """Where a row of the sample is, and its board."""
        fen = Positions(self.sample["rows"][row : row + 1]).fens()[0]
        return {"file": int(self.sample["file"][row]), "position": int(self.sample["position"][row]), "fen": fen}

    def close(self) -> None:
        self._reading.close()
        super().close()


def _joined(parts: list[Columns]) -> Columns:
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def sum_by(groups: Int64Array, count: int, *columns: np.ndarray) -> np.ndarray:
    """Each group's sum of each column, as an array (count, columns).

    Terms are rounded to multiples of 2 ** -20, so that sums below 2 ** 33 are exact in any order.
    """
    sums = [np.bincount(groups, np.rint(column * 2.0**20), count) for column in columns]
    return np.stack(sums, axis=1) / 2.0**20
