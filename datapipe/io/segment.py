"""A segment: bytes of a file that can be decoded alone. It is the unit of reading, of sealing and of work."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol, Self

import numpy as np

from datapipe.jit.compile import ByteArray

PADDING = 64
"""Zero bytes after the end of any data that is read, so that kernels may load whole words."""


class Reader(Protocol):
    def read(self, offset: int, size: int) -> ByteArray:
        """So many bytes, or those up to the end of the file, and then PADDING. The array is the caller's."""

    def read_bytes(self, offset: int, size: int) -> bytes:
        """The same without the padding."""


class Fault(NamedTuple):
    """A damaged range of a file's bytes, after decompression."""

    start: int
    end: int
    cause: str
    can_be_skipped: bool = True  # Not if it shows that the rest of the file is being misread.


def merged(faults: Iterable[Fault]) -> list[Fault]:
    """In file order, with those that touch made one. That has the cause of the first."""
    joined: list[Fault] = []
    for fault in sorted(faults):
        if joined and fault.start <= joined[-1].end:
            joined[-1] = joined[-1]._replace(end=max(joined[-1].end, fault.end))
        else:
            joined.append(fault)
    return joined


@dataclass
class Segment:
    data: ByteArray  # With PADDING.
    offset: int  # Of the first byte, in the file.
    faults: list[Fault] = field(default_factory=list)  # Those that cutting it out has shown.
    line: int | None = None  # Of the first byte, in text that cannot be read again to count.

    @property
    def size(self) -> int:
        return len(self.data) - PADDING

    def parts(self) -> list[tuple[int, int]]:
        """Where in the file each part begins and ends that can be decoded without the others."""
        return [(self.offset, self.offset + self.size)]

    def keeping(self, kept: Sequence[bool], faults: list[Fault]) -> Self:
        """The segment with only some of its parts, and with other faults."""
        return type(self)(self.data if all(kept) else self.data[self.size :], self.offset, faults)

    def without(self, damaged: Sequence[Fault], reported: Sequence[Fault] = ()) -> Self:
        """The segment without its parts that touch a damaged range. Those become faults, beside the `reported` ones."""
        if not damaged:
            return self

        def cause(start: int, stop: int) -> str:
            return next((fault.cause for fault in damaged if start < fault.end and fault.start < stop), "")

        others = [fault._replace(cause=cause(fault.start, fault.end) or fault.cause) for fault in self.faults]
        parts = [Fault(*part, cause(*part)) for part in self.parts()]
        lost = [part for part in parts if part.cause and part.start < part.end]
        return self.keeping([not part.cause for part in parts], merged([*others, *reported, *lost]))


def empty_segment(offset: int = 0, faults: Iterable[Fault] = ()) -> Segment:
    return Segment(np.zeros(PADDING, np.uint8), offset, list(faults))
