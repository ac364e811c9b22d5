"""The coordinator's side of every analysis: deal the files to shards, agree on a sample, and map calls over it."""

import contextlib
from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np

from datapipe.analysis.options import SurveyOptions
from datapipe.analysis.shard import FileShare, Shard, ShardCounts, highest_keys
from datapipe.cluster.engine import open_engine
from datapipe.cluster.interface import Engine, results
from datapipe.cluster.local import LocalEngine
from datapipe.cluster.roles import Role
from datapipe.errors import DataError, RunError
from datapipe.files.file import DataFile, open_files
from datapipe.files.source import Sources, as_sources
from datapipe.io.damage import check_on_error, warn
from datapipe.progress import Meter
from datapipe.runtime.arena import Arena
from datapipe.runtime.pool import thread_count


def _deal(files: list[DataFile], shards: int) -> list[list[FileShare]]:
    """Segments go to the shards in turn. A file that can only be read through goes whole."""
    hands: list[list[FileShare]] = [[] for _ in range(shards)]
    turn = 0
    for number, file in enumerate(files):
        segments, step = (1, 1) if file.sequential else (file.segment_count, shards)
        for first in range(min(segments, shards)):
            hands[(turn + first) % shards].append(FileShare(number, file.name, file.path, file.source, first, step))
        turn += segments
    return hands


class Survey:
    """Shards that have read the files and hold the sample."""

    def __init__(self, engine: Engine, shards: list[Role], files: list[DataFile], options: SurveyOptions) -> None:
        self.engine, self.shards, self.files = engine, shards, files
        with Meter(options.progress) as meter:
            while counts := [count for some in self.map("read_on") for count in some]:
                meter.advance(sum(counts))
        by_shard: list[ShardCounts] = self.map("counts")
        latest_first = sorted((warning for shard in by_shard for warning in shard.warnings), reverse=True)
        warn(list({file: message for file, _, message in latest_first}.values())[::-1])

        self.positions, first_rows, usable = [0] * len(files), {}, 0
        for file, segment, rows, usable_rows in sorted(segment for shard in by_shard for segment in shard.segments):
            first_rows[file, segment] = self.positions[file]
            self.positions[file] += rows
            usable += usable_rows
        highest = highest_keys(self._keys(), options.sample) if usable > options.sample else {}
        self.size: int = sum(self.map("settle", highest, first_rows))
        self.report = {
            "read": sum(self.positions),
            "usable": usable,
            "used": self.size,
            "sampled": self.size < usable,
            "damaged_bytes": sum(shard.damaged_bytes for shard in by_shard),
            "changes": dict(sorted(sum((shard.changes for shard in by_shard), Counter[str]()).items())),
        }

    def _keys(self) -> dict[int, np.ndarray]:
        held = self.map("keys")
        pools = {pool for keys in held for pool in keys}
        return {pool: np.concatenate([keys[pool] for keys in held if pool in keys]) for pool in pools}

    def map(self, method: str, *arguments: Any) -> list[Any]:
        return results(self.engine.call(shard, method, *arguments) for shard in self.shards)

    def total(self, method: str, *arguments: Any) -> np.ndarray:
        """The sum of the shards' arrays, which hold whole numbers or fixed point so that order cannot matter."""
        first, *others = self.map(method, *arguments)
        return sum(others, first)

    def located(self, entry: dict[str, Any]) -> dict[str, Any]:
        """A shard's entry for a report, with the file's name in place of its number."""
        return {"path": self.files[entry["file"]].name} | {key: entry[key] for key in entry if key != "file"}

    def refuse(self, cause: str) -> DataError:
        others = len(self.files) - 1
        return DataError(f"{self.files[0].name}{f' and {others} more' if others else ''}: {cause}")


@contextlib.contextmanager
def survey(paths: Sources, kind: type[Shard], options: SurveyOptions) -> Iterator[Survey]:
    on_error, threads = (
        check_on_error(options.on_error),
        None if options.threads is None else thread_count(options.threads),
    )
    files = open_files(as_sources(paths), Arena())
    with contextlib.ExitStack() as cleanup:
        engine = options.engine
        if not isinstance(engine, Engine):
            engine = cleanup.enter_context(open_engine(engine, options.address))
        for file in files:
            if file.is_pipe and not isinstance(engine, LocalEngine):
                raise RunError(f"{file.name}: a pipe cannot reach Ray's workers; save it to a file first")
        shards = [Role("shard", 0, number) for number in range(options.shards)]
        for shard, hand in zip(shards, _deal(files, options.shards), strict=True):
            engine.start(shard, kind, hand, options.sample, options.seed, on_error, threads)
            cleanup.callback(engine.kill, shard)
        yield Survey(engine, shards, files, options)
