"""One input file, of any format: its segments, their rows, and where in it a fault lies."""

import functools
import itertools
import os
from collections.abc import Callable, Iterable, Iterator

import numpy as np
from xxhash import xxh3_64_hexdigest

from datapipe.board.order import first_clean_cut, mark_order
from datapipe.board.record import Rows
from datapipe.files.source import Source
from datapipe.formats.base import Cutter, Decoded, Format
from datapipe.formats.cutting import GameCutter
from datapipe.formats.options import ReadOptions
from datapipe.formats.recognise import HEAD_BYTES, advised, format_advice
from datapipe.formats.scale import scale_scores
from datapipe.formats.sequential import cut_through, line_ends
from datapipe.formats.table import has_known_suffix, identify, load_format
from datapipe.io.content import Content
from datapipe.io.damage import warn
from datapipe.io.local import open_local
from datapipe.io.lookahead import Lookahead
from datapipe.io.readers import SAMPLED_BYTES, ForwardReader, SizedReader
from datapipe.io.remote.file import RemoteFile
from datapipe.io.seal_names import seal_path
from datapipe.io.segment import Fault, Segment
from datapipe.io.urls import is_url, shown
from datapipe.jit.compile import compile_kernels
from datapipe.options import declared
from datapipe.runtime.arena import Arena
from datapipe.runtime.pool import ThreadPool

SegmentLoader = Callable[[], Segment]

_STEP = 1 << 20
_MOST_FETCHED_FOR_A_LINE = 16 << 20  # Farther into a remote file, a fault is placed by its offset.
_OPENED_AT_ONCE = 16
_ALWAYS_IN_FINGERPRINT = ("lossy", "score_scale", "book_score", "columns", "view")


class DataFile:
    """It is read as it was when it was opened. If it changes in any way but by growing, reading it is an error."""

    def __init__(self, path: str, source: Source, arena: Arena, *, use_seal: bool = True) -> None:
        self.name = "standard input" if path == "-" else shown(path)
        # The caller may change folder meanwhile. Unlike the name, the path may hold a token, so it is never shown.
        self.path = path if path == "-" or is_url(path) else os.path.abspath(path)
        self.source, self._arena = source, arena
        self._stored = RemoteFile(path) if is_url(path) else open_local(path)
        self._lookahead = Lookahead()
        self.size, self.is_pipe = self._stored.size, self._stored.is_pipe  # The size is that of the stored bytes.
        self.seal = self._stored.seal() if use_seal else None
        self.format_name, self.compression = self._identify(shown(path))
        self.format = load_format(self.format_name)
        self.fingerprint = self._fingerprint()
        self._content = Content(self._stored, self.name, self.compression, self.seal, arena)
        if not self.sequential:
            self.format = self.format.for_file(self._content.read_sound, self.content_size)
        self._head = b""  # The first bytes of a sequential file's content, kept as they pass.
        self._doubts = itertools.count()  # Workers may count at the same time.
        self._measured: int | None = None
        self._known_line = 0, 1  # An offset and its line, from which to count on.

    def reopened(self) -> "DataFile":
        """The same file, to be read apart from this one. The two together warn of doubtful text only once."""
        again = DataFile(self.path, self.source, Arena(), use_seal=self.seal is not None)
        again.name, again._doubts = self.name, self._doubts
        return again

    def _identify(self, name: str) -> tuple[str, str]:
        """The format and the compression. The format of `games.zip` is that of the file in it."""
        if name.lower().endswith(".zip") and not (self.source.format or has_known_suffix(name) or self.is_pipe):
            member = Content(self._stored, self.name, ".zip", self.seal, self._arena).name_in_zip()
            if has_known_suffix(member):
                return identify(member)[0], ".zip"
        return identify(name, self.source.format)

    def _fingerprint(self) -> str:
        """A hash of the start, the middle and the end, and of how the file is read. Saved states hold it."""
        source = self.source
        options = f"{self.format_name} {source.lossy} {source.score_scale} {source.book_score}"
        if source.columns or source.view:
            options += f" {source.columns} {source.view}"
        for one in declared(ReadOptions):  # Any other counts only where it is set, so that stored states still fit.
            if one.name not in _ALWAYS_IN_FINGERPRINT and getattr(source, one.name) != one.default:
                options += f" {one.name}={getattr(source, one.name)}"
        return xxh3_64_hexdigest(options.encode() + self._stored.sample())

    def identity(self) -> str:
        """A hash of all its bytes and of how they are read. It reads the file through, unless a seal spares that."""
        return f"{self.fingerprint}-{self._content.stored_hash()}"

    @property
    def sequential(self) -> bool:
        """Whether its segments can only be had in order."""
        return self._content.size is None

    @property
    def content_size(self) -> int:
        """The size after decompression. For a sequential file, a guess."""
        size = self._content.size
        return int(self.size * self.format.packing) if size is None else size

    @property
    def bytes_read(self) -> int:
        """How far the stored bytes of a compressed file have been read."""
        return self._content.bytes_read

    @property
    def segment_count(self) -> int:
        """For a sequential file, a guess."""
        return max(-(-self.content_size // self.format.segment_bytes), 1)

    @functools.cached_property
    def _cutter(self) -> Cutter:
        return self._new_cutter(self.format)

    def _new_cutter(self, format: Format) -> Cutter:
        return format.cutter(self.source, self._arena) or GameCutter(format, self.source, self._arena)

    def on_disk(self) -> SizedReader:
        """The file's own bytes, not decompressed."""
        return self._stored.reader(self._arena)

    def announce(self, index: int, *, reads_whole: bool = False) -> None:
        """A hint that `load(index)` will be called soon. It returns at once, and does nothing for a local file.

        `reads_whole` says that all the other segments will be loaded too. The decoders must have been compiled.
        """
        if self._stored.is_remote and not self.sequential:
            if reads_whole:
                self._stored.expect_whole()
            self._lookahead.start(self._load, index)

    def load(self, index: int) -> Segment:
        """One segment of a file that is not sequential."""
        return self._lookahead.take(self._load, index)

    def _load(self, index: int) -> Segment:
        step = self.format.segment_bytes
        return self._content.segment(lambda reader: self._cutter(reader, index), index * step, (index + 1) * step)

    def _load_in_order(self, index: int) -> Segment:
        step = self.format.segment_bytes
        self._content.read_ahead(index * step, (index + 1) * step)
        return self._load(index)

    def loaders(self) -> Iterator[SegmentLoader]:
        """A way to get each segment, in file order. Sequential files are read as this is iterated."""
        return self.spaced_loaders(0, 1)

    def spaced_loaders(self, first: int, step: int) -> Iterator[SegmentLoader]:
        """The same for every `step`-th segment from the `first` on."""
        if self.sequential:
            segments = itertools.islice(self._read_through(), first, None, step)
            return (functools.partial(lambda segment: segment, segment) for segment in segments)
        indices = range(first, self.segment_count, step)
        if self._stored.is_remote:
            load = self._load_in_order if step == 1 else self._load
            started = self._lookahead.in_order(load, indices, self.format.segment_bytes)
            return (functools.partial(self.load, index) for index in started)
        return (functools.partial(self.load, index) for index in indices)

    def survey(self) -> int:
        """The size of the content, which for a sequential file takes a pass through it. Not for pipes.

        After this, `loaders` gives nothing of a frame whose checksum fails, however long it is.
        """
        if self._measured is None:
            self._measured = self._content.survey() if self.sequential else self.content_size
        return self._measured

    def _read_through(self) -> Iterator[Segment]:
        reader = ForwardReader(self._noting_head(), self._arena)
        format = self.format.for_sequential_file(reader)
        yield from cut_through(reader, format, self._new_cutter(format))

    def _noting_head(self) -> Iterator[bytes]:
        head = b""
        for data in self._content.in_order():
            if len(self._head) < HEAD_BYTES:
                self._head = head = head + data[: HEAD_BYTES - len(head)]
            yield data

    def first_rows(self) -> Rows:
        """What can be decoded of the few bytes that were sampled when it was opened. That may be nothing."""
        start = b"" if self.compression else self.format.whole_start(self._stored.sample()[:SAMPLED_BYTES])
        segment = self._new_cutter(self.format)(ForwardReader([start], self._arena), 0)
        return self.format.decode(segment, self.source, self._arena).rows

    def decode(self, segment: Segment, *, warns: bool = True) -> Decoded:
        """The segment's sound rows, with their chains and false zeros marked, and all its faults in file order."""
        decoded = self.format.decode(segment, self.source, self._arena)
        if not self.format.has_chunks and (self.format.has_order or not self.format.has_chains):
            mark_order(decoded.rows, not self.format.has_chains)
        if self.source.score_scale != 1:
            scale_scores(decoded, segment, self.source, self.format.places_a_byte)
        decoded.faults = sorted(segment.faults + decoded.faults)
        if warns:
            self.warn_of_doubt(segment, decoded)
        damaged = sum(fault.end - fault.start for fault in decoded.faults)
        if len(decoded.rows) and 2 * damaged > segment.size and self._format_advice:
            # The few records of another format that pass for this one are no positions.
            whole = Fault(segment.offset, segment.offset + segment.size, decoded.faults[0].cause)
            return Decoded(decoded.rows[:0], [whole])
        return decoded

    def warn_of_doubt(self, segment: Segment, decoded: Decoded) -> None:
        """Quote text that was not understood, once for the file."""
        if decoded.doubt and next(self._doubts) == 0:
            warn([self.describe(segment, decoded.doubt)])

    @functools.cached_property
    def _format_advice(self) -> str:
        """Ask for it only after a fault."""
        if self.sequential:
            return format_advice(self._head, self.format_name)
        with self._content.reader() as reader:
            return format_advice(reader.read_bytes(0, HEAD_BYTES), self.format_name)

    def with_advice(self, cause: str) -> str:
        """A fault's cause, and the right `--from` if the file has another format than it is read as."""
        return advised(cause, self._format_advice)

    def describe(self, segment: Segment, fault: Fault) -> str:
        """The file, the place and the cause."""
        (line,) = self.lines(segment, [fault])
        return f"{self.name}: {f'line {line}' if line else f'offset {fault.start}'}: {self.with_advice(fault.cause)}"

    def lines(self, segment: Segment, faults: list[Fault]) -> list[int | None]:
        """The line of each fault that lies in a segment's text. Finding it can mean reading the file up to there."""
        too_far = self._stored.is_remote and not segment.line and segment.offset > _MOST_FETCHED_FOR_A_LINE
        if too_far or not (self.format.text and segment.size and faults):
            return [None] * len(faults)
        first, newlines = segment.line or self._line_at(segment.offset), np.flatnonzero(line_ends(segment.data))
        starts = [fault.start - segment.offset for fault in faults]
        return [first + int(newlines.searchsorted(at)) if 0 <= at <= segment.size else None for at in starts]

    def _line_at(self, offset: int) -> int:
        known = self._known_line
        start, line = known if known[0] <= offset else (0, 1)
        with self._content.reader() as reader:
            for at in range(start, offset, _STEP):
                line += int(np.count_nonzero(line_ends(reader.read(at, _STEP + 1))[: min(_STEP, offset - at)]))
        self._known_line = offset, line
        return line


def open_files(sources: Iterable[Source], arena: Arena, *, use_seals: bool = True) -> list[DataFile]:
    """A seal that is named along with its file, as by a shell's `data/*`, is not taken for data."""
    named = [(path, source) for source in sources for path in source.paths()]
    seals = {seal_path(path) for path, _ in named}
    openers = [functools.partial(DataFile, *one, arena, use_seal=use_seals) for one in named if one[0] not in seals]
    if sum(is_url(path) for path, _ in named) < 2:
        return [open_one() for open_one in openers]
    with ThreadPool(_OPENED_AT_ONCE) as pool:  # Each takes a few round trips.
        return list(pool.in_order(openers))


def compile_decoders(files: Iterable[DataFile]) -> None:
    for format in {file.format_name: file.format for file in files}.values():
        compile_kernels(*format.decoding_kernels, *([] if format.has_chunks else [mark_order, first_clean_cut]))
