"""Formats in which a file's first bytes say how the rest is read, as a table's header does."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Self

from datapipe.formats.base import Cutter, Format
from datapipe.formats.cutting import GameCutter
from datapipe.formats.options import ReadOptions
from datapipe.io.segment import Fault, Reader, Segment
from datapipe.runtime.arena import Arena


@dataclass(kw_only=True)
class HeadedSegment(Segment):
    format: Format  # That of its own file.

    def keeping(self, kept: Sequence[bool], faults: list[Fault]) -> Self:
        return replace(self, data=self.data if all(kept) else self.data[self.size :], faults=faults)


class HeadCutter:
    """Reads a file's head for the first segment that is asked for. Threads that do so at once get the same answer."""

    def __init__(
        self, format_of_head: Callable[[bytes], Format], head_bytes: int, options: ReadOptions, arena: Arena
    ) -> None:
        self._format_of_head, self._head_bytes = format_of_head, head_bytes
        self._options, self._arena = options, arena
        self._found: tuple[Format, Cutter] | None = None

    def __call__(self, reader: Reader, index: int) -> Segment:
        if self._found is None:
            format = self._format_of_head(self._whole_lines(reader.read_bytes(0, self._head_bytes)))
            self._found = format, GameCutter(format, self._options, self._arena)
        format, cut = self._found
        segment = cut(reader, index)
        return HeadedSegment(segment.data, segment.offset, format=format)

    def _whole_lines(self, head: bytes) -> bytes:
        if len(head) < self._head_bytes:
            return head
        return head[: max(head.rfind(b"\n"), head.rfind(b"\r")) + 1] or head
