"""One input file, of any format: its pieces, their rows, and where in it a fault lies."""

import contextlib
import functools
import io
import itertools
import os
import stat
from collections.abc import Callable, Iterable, Iterator

import numpy as np

from datapipe.board.order import first_clean_cut, mark_order
from datapipe.errors import DataError
from datapipe.formats.base import PADDING, Cutter, Decoded, Fault, Piece, empty_piece
from datapipe.formats.readers import DiskReader, ForwardReader, open_bytes
from datapipe.formats.scale import scale_scores
from datapipe.formats.source import Source
from datapipe.formats.table import identify, load_format
from datapipe.jit.arena import Arena
from datapipe.jit.compile import ByteArray

PieceLoader = Callable[[], Piece]


def _newlines(data: ByteArray) -> int:
    return int(np.count_nonzero(data == ord("\n")))


class DataFile:
    """Holds no descriptor between reads."""

    def __init__(self, path: str, source: Source, arena: Arena) -> None:
        self.name = "standard input" if path == "-" else path
        self.path = path if path == "-" else os.path.abspath(path)  # The caller may change folder meanwhile.
        self.source, self._arena = source, arena
        self.size, self.is_pipe = 0, True
        if path != "-":
            with self._named_errors():
                status = os.stat(path)
            if stat.S_ISDIR(status.st_mode):
                raise DataError(f"{path}: is a folder; name its files, as in {os.path.join(path, '*.binpack')}")
            self.size, self.is_pipe = status.st_size, not stat.S_ISREG(status.st_mode)
        self.format_name, self.compression = identify(path, source.format)
        self.format = load_format(self.format_name)

    @property
    def sequential(self) -> bool:
        """Whether its pieces can only be had in order."""
        return self.is_pipe or bool(self.compression)

    @property
    def piece_count(self) -> int:
        """For a sequential file, a guess."""
        size = int(self.size * self.format.packing) if self.compression else self.size
        return max(-(-size // self.format.piece_bytes), 1)

    @functools.cached_property
    def _cutter(self) -> Cutter:
        return self.format.cutter(self.source, self._arena)

    @contextlib.contextmanager
    def _named_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise DataError(f"{self.name}: {error.strerror or error}") from None

    @contextlib.contextmanager
    def on_disk(self) -> Iterator[DiskReader]:
        """The file's own bytes, not decompressed."""
        with self._named_errors(), open(self.path, "rb", buffering=0) as file:
            size = os.fstat(file.fileno()).st_size
            if size < self.size:
                raise DataError(f"{self.name}: the file shrank from {self.size} to {size} bytes during the run")
            yield DiskReader(file, self.name, self.size, self._arena)

    def load(self, index: int) -> Piece:
        """One piece of a file that is not sequential."""
        with self.on_disk() as reader:
            return self._cutter(reader, index)

    def loaders(self) -> Iterator[PieceLoader]:
        """A way to get each piece, in file order. Sequential files are read as this is iterated."""
        if not self.sequential:
            return (functools.partial(self.load, index) for index in range(self.piece_count))
        return (functools.partial(lambda piece: piece, piece) for piece in self._read_through())

    def _read_through(self) -> Iterator[Piece]:
        with self._named_errors(), open_bytes(self.path, self.compression) as file:
            reader, cutter = ForwardReader(file, self._arena), self.format.cutter(self.source, self._arena)
            step, line = self.format.piece_bytes, 1
            for index in itertools.count():
                reader.forget(index * step)
                piece = cutter(reader, index)
                last = len(reader.read((index + 1) * step, 1)) == PADDING
                if self.format.text:
                    piece.line, line = line, line + _newlines(piece.data)
                if reader.damage and piece.offset + piece.size >= reader.end:
                    # A checksum fails only after the data that it covers, so the last of that is not trusted.
                    faults = [Fault(min(piece.offset, reader.end), reader.end, reader.damage)]
                    yield Piece(empty_piece().data, piece.offset, faults, line=piece.line)
                    return
                yield piece
                if last:
                    if reader.damage:
                        yield Piece(empty_piece().data, reader.end, [Fault(reader.end, reader.end, reader.damage)])
                    return

    def decode(self, piece: Piece) -> Decoded:
        """The piece's sound rows, with their chains and false zeros marked, and all its faults in file order."""
        decoded = self.format.decode(piece, self.source, self._arena)
        if piece.runs is None and (self.format.has_order or not self.format.has_chains):
            mark_order(decoded.rows, not self.format.has_chains)
        if self.source.score_scale != 1:
            scale_scores(decoded, piece, self.source)
        decoded.faults = sorted(piece.faults + decoded.faults)
        return decoded

    def describe(self, piece: Piece, fault: Fault) -> str:
        """The file, the place and the cause. Finding a line can mean reading the file up to it."""
        if not self.format.text or (self.sequential and piece.line is None):
            return f"{self.name}: offset {fault.start}: {fault.cause}"
        line = piece.line
        if line is None:
            with self.on_disk() as reader:
                steps = range(0, piece.offset, self.format.piece_bytes)
                line = 1 + sum(_newlines(reader.read(at, min(steps.step, piece.offset - at))) for at in steps)
        line += _newlines(piece.data[: max(fault.start - piece.offset, 0)])
        return f"{self.name}: line {line}: {fault.cause}"


def open_files(sources: Iterable[Source], arena: Arena) -> list[DataFile]:
    return [DataFile(path, source, arena) for source in sources for path in source.paths()]


def compile_for(files: Iterable[DataFile]) -> None:
    """Have the kernels ready before threads start: a process that forks during a compilation hangs."""
    for file in {file.format_name: file for file in files}.values():
        piece = file.format.cutter(file.source, Arena())(ForwardReader(io.BytesIO(), Arena()), 0)
        rows = file.decode(piece).rows
        if piece.runs is None and file.format.has_order:
            first_clean_cut(rows)
