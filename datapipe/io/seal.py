"""A checksum file beside a data file. It names its own ranges, so it does not depend on how segments are cut."""

import contextlib
import os
import struct
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import BinaryIO, Self

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64, xxh3_64_intdigest

from datapipe.atomic import whole_file
from datapipe.errors import DataError
from datapipe.io.readers import SizedReader, copy_start
from datapipe.io.seal_names import seal_path
from datapipe.io.segment import PADDING, Fault, Reader, Segment, empty_segment

VERSION = 1
_MAGIC = b"DATASEAL"
_HEADER = struct.Struct("<8sQQQ")  # The magic, the version, the file's size, and the count of ranges.
_SUM_BYTES = 8
_STEP = 1 << 20
_SHORTEST_RANGE = 1 << 16  # Smaller chunks share a sum, which keeps the seal small.


def _places(path: str) -> list[str]:
    """Where a file's seal may be. A link without its own has that of its target."""
    return [seal_path(name) for name in ((path, os.path.realpath(path)) if os.path.islink(path) else (path,))]


def remove_seal(path: str) -> None:
    """For a file that has been replaced, which its old seal would make look damaged."""
    for place in _places(path):
        with contextlib.suppress(OSError):
            os.unlink(place)


def _sum(reader: Reader, segment: Segment, start: int, end: int) -> int:
    """The sum of a range. What the segment holds of it is taken from there, so the very bytes decoded are tested."""
    total = xxh3_64()
    first, last = (min(max(at, start), end) for at in (segment.offset, segment.offset + segment.size))
    for at in range(start, first, _STEP):
        total.update(reader.read(at, min(_STEP, first - at))[:-PADDING].data)
    total.update(segment.data[first - segment.offset : last - segment.offset].data)
    for at in range(last, end, _STEP):
        total.update(reader.read(at, min(_STEP, end - at))[:-PADDING].data)
    return total.intdigest()


@dataclass(frozen=True, eq=False)
class Seal:
    """The sums of ranges that lie end to end from a file's start."""

    ends: NDArray[np.int64]
    sums: NDArray[np.uint64]

    @property
    def size(self) -> int:
        return int(self.ends[-1]) if len(self.ends) else 0

    @property
    def digest(self) -> str:
        """A hash of the seal, which stands for all of the file's bytes."""
        return xxh3_64(self.ends.astype("<i8").tobytes() + self.sums.astype("<u8").tobytes()).hexdigest()

    @classmethod
    def beside(cls, path: str) -> Self | None:
        """A file's seal, if it has one."""
        for place in _places(path):
            if os.path.isfile(place):
                try:
                    with open(place, "rb") as file:
                        return cls.load(file, place)
                except OSError as error:
                    raise DataError(f"{place}: {error.strerror}") from None
        return None

    @classmethod
    def load(cls, file: BinaryIO, name: str) -> Self:
        advice = "delete it, or check the data and seal it anew with `datapipe check --seal --force`"
        header = file.read(_HEADER.size)
        magic, version, size, count = _HEADER.unpack(header.ljust(_HEADER.size, b"\0"))
        if magic == _MAGIC and version > VERSION:
            raise DataError(f"{name}: a seal of version {version} needs a later datapipe; upgrade, or {advice}")
        body = file.read() if (magic, version) == (_MAGIC, VERSION) else b""
        fits = len(body) == 16 * count + _SUM_BYTES
        if fits and xxh3_64_intdigest(header + body[:-_SUM_BYTES]) == int.from_bytes(body[-_SUM_BYTES:], "little"):
            seal = cls(np.frombuffer(body, "<i8", count), np.frombuffer(body, "<u8", count, 8 * count))
            if seal.size == size and (np.diff(seal.ends, prepend=0) > 0).all():
                return seal
        raise DataError(f"{name}: the seal itself is damaged; {advice}")

    def save(self, path: str) -> None:
        """Write it beside the file."""
        content = _HEADER.pack(_MAGIC, VERSION, self.size, len(self.ends))
        content += self.ends.astype("<i8").tobytes() + self.sums.astype("<u8").tobytes()
        with whole_file(seal_path(path)) as file:
            file.write(content + xxh3_64_intdigest(content).to_bytes(_SUM_BYTES, "little"))

    def verify(self, reader: Reader, size: int, segment: Segment, low: int, high: int) -> Segment:
        """The segment without what fails its sum, for a file that now has `size` bytes.

        The ranges that begin from `low` up to `high` are this segment's to report, whether or not it holds any of them.
        So none goes untested, whatever damage has done to the cuts.
        """
        end = segment.offset + segment.size
        if high >= size:  # The last segment also reports the ranges that have been cut off.
            high = max(size, self.size) + 1
        own = [found for found in self._within(low, high) if found[0] >= low]
        ranges = {*own, *self._within(segment.offset, end)}
        failed = {(start, stop) for start, stop, wanted in ranges if _sum(reader, segment, start, stop) != wanted}
        lost = [(start, stop) for start, stop in failed if low <= start < high]
        if size > self.size:
            failed.add((self.size, size))
            if high > self.size:
                lost.append((max(low, self.size), min(high, size)))
        cause = self._cause(size)
        return segment.without([Fault(*span, cause) for span in failed], [Fault(*span, cause) for span in lost])

    def read(self, reader: Reader, size: int, offset: int) -> bytes:
        """From an offset to the end of its range, or nothing at the file's end. Raises EOFError if the sum fails."""
        for start, end, wanted in self._within(offset, offset + 1):
            data = reader.read_bytes(start, end - start)
            if xxh3_64_intdigest(data) == wanted:
                return data[offset - start :]
        if offset >= size == self.size:
            return b""
        raise EOFError(self._cause(size))

    def verified(self, pipe: BinaryIO) -> Iterator[bytes]:
        """The ranges of a file that can only be read through. Raises EOFError at the first that fails its sum."""
        for start, end, wanted in self._within(0, self.size):
            data = pipe.read(end - start)
            if xxh3_64_intdigest(data) != wanted:
                raise EOFError(self._cause(self.size))
            yield data
        if pipe.read(1):
            raise EOFError(self._cause(self.size))

    def _within(self, start: int, stop: int) -> list[tuple[int, int, int]]:
        """The start, end and sum of each range that has a byte from `start` up to `stop`."""
        if start >= stop:
            return []
        first, last = self.ends.searchsorted((start, stop - 1), "right").tolist()
        ends = self.ends[first : last + 1].tolist()
        starts = [int(self.ends[first - 1]) if first else 0, *ends]
        return list(zip(starts, ends, self.sums[first : last + 1].tolist(), strict=False))

    def _cause(self, size: int) -> str:
        cause = "the data does not match its seal"
        if size != self.size:
            cause += f" (the file has {size} bytes, and had {self.size} when sealed)"
        return f"{cause}; if you changed the file on purpose, seal it anew with `datapipe check --seal --force`"


class SealedReader(SizedReader):
    """Gives only bytes that match the seal, and raises EOFError for any others."""

    def __init__(self, stored: SizedReader, seal: Seal) -> None:
        super().__init__(stored.size, stored.arena)
        self._stored, self._seal = stored, seal
        self._start, self._data = 0, b""  # What was verified last.

    def prepare(self, start: int, end: int) -> None:
        self._stored.prepare(start, end)

    def fill(self, view: memoryview, offset: int) -> None:
        while view:
            if not 0 <= offset - self._start < len(self._data):
                self._start, self._data = offset, self._seal.read(self._stored, self.size, offset)
            count = copy_start(view, self._data, offset - self._start)
            view, offset = view[count:], offset + count


class Sealer:
    """Sums a sound file from its start."""

    def __init__(self) -> None:
        self._ends, self._sums = [0], list[int]()

    def add(self, reader: Reader, segment: Segment) -> None:
        """End a range where the segment ends, and where each of its parts does."""
        self._extend(reader, segment, (end for _, end in segment.parts() if segment.size), _SHORTEST_RANGE)
        if segment.size:
            self._extend(reader, segment, [segment.offset + segment.size])

    def finish(self, reader: Reader, size: int) -> Seal:
        """Sum what no segment has held, which is all of a compressed file."""
        self._extend(reader, empty_segment(), [*range(self._ends[-1], size, _STEP), size])
        return Seal(np.array(self._ends[1:], np.int64), np.array(self._sums, np.uint64))

    def _extend(self, reader: Reader, segment: Segment, ends: Iterable[int], shortest: int = 1) -> None:
        for end in ends:
            if end - self._ends[-1] >= shortest:
                self._sums.append(_sum(reader, segment, self._ends[-1], end))
                self._ends.append(end)
