"""What a stored file holds: its bytes after they have passed any seal and have been decompressed."""

import contextlib
import io
from collections.abc import Callable, Iterator
from typing import BinaryIO

from xxhash import xxh3_128

from datapipe.errors import DataError
from datapipe.io.compression import Broken, unpack
from datapipe.io.readers import SizedReader, SteppedFile, unreadable
from datapipe.io.seal import Seal, SealedReader
from datapipe.io.seekable import FrameReader, SeekTable
from datapipe.io.segment import Reader, Segment
from datapipe.io.stored import StoredFile
from datapipe.io.zip import UnusableZip, member_name
from datapipe.runtime.arena import Arena

_STEP, _STEPS_AHEAD = 1 << 20, 8
_MOST_HASHED = 1 << 30  # Of a sealed file's bytes. Reading so many takes about a second.


class Content:
    def __init__(self, stored: StoredFile, name: str, compression: str, seal: Seal | None, arena: Arena) -> None:
        self._stored, self._name, self._compression, self._seal, self._arena = stored, name, compression, seal, arena
        self._table = self._read_seek_table()
        self._broken: Broken | None = None
        self.bytes_read = 0  # How far the stored bytes of a compressed file have been read.

    def _verifying(self, reader: SizedReader) -> SizedReader:
        return SealedReader(reader, self._seal) if self._seal else reader

    def _read_seek_table(self) -> SeekTable | None:
        if self._compression != ".zst" or self._stored.is_pipe or (self._seal and self._seal.size != self._stored.size):
            return None
        with self._stored.reader(self._arena) as reader:
            try:
                return SeekTable.read(self._verifying(reader))
            except EOFError:  # The file's end fails its seal. Reading it in order delivers what comes before that.
                return None

    @property
    def size(self) -> int | None:
        """None if it can only be read in order."""
        if self._table:
            return self._table.content_size
        return None if self._stored.is_pipe or self._compression else self._stored.size

    @contextlib.contextmanager
    def reader(self) -> Iterator[SizedReader]:
        """For content that has a size. Only `segment` takes damage out of what is read."""
        with self._stored.reader(self._arena) as reader:
            yield FrameReader(self._verifying(reader), self._table) if self._table else reader

    def read_sound(self, offset: int, size: int) -> bytes:
        """For content that has a size. Raises EOFError if the bytes fail a seal or a frame's checksum."""
        with self.reader() as reader:
            if not isinstance(reader, FrameReader):
                return self._verifying(reader).read_bytes(offset, size)
            data = reader.read_bytes(offset, size)
            if reader.damage:
                raise EOFError(reader.damage)
            return data

    def segment(self, cut: Callable[[Reader], Segment], low: int, high: int) -> Segment:
        """The segment that stands for the bytes from `low` up to `high`, without what fails a checksum."""
        with self.reader() as reader:
            segment = cut(reader)
            if isinstance(reader, FrameReader):
                self.bytes_read = min(high, reader.size) * self._stored.size // reader.size
                segment = reader.without_damage(segment)
            elif self._seal:
                segment = self._seal.verify(reader, reader.size, segment, low, high)
        self._stored.release(self._stored_offset(low), self._stored_offset(high))
        return segment

    def read_ahead(self, low: int, high: int) -> None:
        """A hint that all the segments are being read, and that the one for these bytes is next."""
        self._stored.read_ahead(self._stored_offset(low), self._stored_offset(high))

    def _stored_offset(self, offset: int) -> int:
        """In a compressed file, that of the first frame that begins at or after an offset in the content."""
        if not self._table:
            return offset
        frame = self._table.in_content.searchsorted(offset)
        return int(self._table.in_file[frame]) if offset < self._table.content_size else self._stored.size

    def in_order(self) -> Iterator[bytes]:
        """All of it. Raises Broken for damage that ends it."""
        try:
            with self._open() as file:
                yield from unpack(file, self._compression, self._broken)
        except OSError as error:
            raise unreadable(self._name, error) from None
        except UnusableZip as error:
            raise DataError(f"{self._name}: {error}") from None

    def survey(self) -> int:
        """Read it through for its size. After this, `in_order` gives nothing of a frame whose checksum fails."""
        size = 0
        try:
            for data in self.in_order():
                size += len(data)
        except Broken as broken:
            self._broken = Broken(broken.start, broken.cause)  # Without the traceback and the data in it.
        return size

    def stored_hash(self) -> str:
        """A hash of all the stored bytes. A seal stands for those of a large file, and of one on a server."""
        if self._seal and (self._stored.is_remote or self._stored.size > _MOST_HASHED):
            return self._seal.digest
        if self._stored.is_pipe and not self._stored.is_remote:
            raise DataError(f"{self._name}: can be read only once, so saved work cannot be checked against it")
        total = xxh3_128()
        try:
            with self._open() as file:
                while data := file.read(_STEP):
                    total.update(data)
        except EOFError as error:  # It fails its seal.
            raise DataError(f"{self._name}: {error}") from None
        return total.hexdigest()

    def name_in_zip(self) -> str:
        with self._open() as file:
            return member_name(file)

    def _open(self) -> BinaryIO:
        """The stored bytes. A seal tests them before a decompressor sees them."""
        if not self._stored.is_pipe:
            return io.BufferedReader(SteppedFile(self._step, self._stored.size))
        pipe = self._stored.open_pipe()
        if not self._seal:
            return pipe
        ranges = self._seal.verified(pipe)
        return io.BufferedReader(SteppedFile(lambda _: next(ranges, b""), close=pipe.close))

    def _step(self, offset: int) -> bytes:
        self._stored.read_ahead(offset, offset + _STEPS_AHEAD * _STEP)
        with self._stored.reader(self._arena) as reader:
            data = self._seal.read(reader, reader.size, offset) if self._seal else reader.read_bytes(offset, _STEP)
        self.bytes_read = offset + len(data)
        self._stored.release(offset, self.bytes_read)
        return data
