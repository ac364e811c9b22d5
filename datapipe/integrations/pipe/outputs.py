"""What the pipe can write to standard output: frames, bulletformat, or the records of any other format."""

import contextlib
import functools
import sys
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from datapipe.features.sets import Features, feature_encoder
from datapipe.files.write import write
from datapipe.formats.table import identify
from datapipe.integrations.pipe.bullet import BulletFiller
from datapipe.integrations.pipe.frames import check_features, frames
from datapipe.integrations.pipe.packing import Packer
from datapipe.io.sink import Sink
from datapipe.stream.batching.filling import Filler

# The most that Linux usually allows. With its 64 KiB, writer and reader mostly wait for each other.
_PIPE_BYTES = 1 << 20


class Output(NamedTuple):
    filler: Filler | None  # What the stream makes its batches with, if they are not its usual ones.
    write: Callable[[Iterable[Any]], None]  # Takes those batches.


def widen_pipe() -> None:
    with contextlib.suppress(ImportError, AttributeError, OSError):  # Only a pipe on Linux has a size to set.
        import fcntl

        fcntl.fcntl(sys.stdout.fileno(), fcntl.F_SETPIPE_SZ, _PIPE_BYTES)


def _write_bytes(parts: Iterable[Any]) -> None:
    sink = Sink(sys.stdout.buffer, "standard output", "", 1)
    for part in parts:
        sink.write(part)


def frame_output(features: Features, batch_size: int) -> Output:
    check_features(encoder := feature_encoder(features))
    packer = Packer(encoder)
    return Output(packer, lambda batches: _write_bytes(frames(batches, packer, batch_size)))


def _write_records(batches: Iterable[Any], *, lossy: bool, drop_unfit: bool, **options: Any) -> None:
    written = write("-", (batch.positions for batch in batches), lossy=lossy, drop_unfit=drop_unfit, **options)
    if lossy or drop_unfit:
        for change, count in written["changes"].items():
            print(f"datapipe: {change}: {count:,}", file=sys.stderr)


def record_output(format: str, *, lossy: bool, drop_unfit: bool, threads: int | None) -> Output:
    if identify("-", format) == ("bullet", "") and not (lossy or drop_unfit):
        return Output(BulletFiller(), lambda batches: _write_bytes(records.ravel() for records in batches))
    options: dict[str, Any] = {"format": format, "lossy": lossy, "drop_unfit": drop_unfit, "threads": threads}
    return Output(None, functools.partial(_write_records, **options))
