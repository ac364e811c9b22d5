"""The two ways in which one thread reads a remote file: by the ranges that it needs, or by shared blocks."""

from collections import deque
from collections.abc import Callable

from datapipe.io.readers import SizedReader, copy_start
from datapipe.io.remote.blocks import Blocks, block_numbers
from datapipe.io.remote.cache import BLOCK_BYTES
from datapipe.runtime.arena import Arena

_LEAST_FETCHED = 1 << 14  # Fewer bytes would come no sooner.
_KEPT_PIECES = 16  # Cutting out a segment reads some bytes twice.

Download = Callable[[int, int], bytes]
"""The bytes from one offset up to another."""


class _PieceReader(SizedReader):
    """Copies from the last few pieces of the file that it has fetched."""

    def __init__(self, size: int, arena: Arena) -> None:
        super().__init__(size, arena)
        self._pieces: deque[tuple[int, bytes]] = deque(maxlen=_KEPT_PIECES)  # Each with its offset.

    def __exit__(self, *_: object) -> None:
        self._pieces.clear()

    def _fetch(self, start: int, end: int) -> tuple[int, bytes]:
        """A piece that holds the first byte of this range, and best all of it."""
        raise NotImplementedError

    def _piece_at(self, start: int, end: int) -> tuple[int, bytes]:
        for offset, data in self._pieces:
            if offset <= start < offset + len(data):
                return offset, data
        self._pieces.append(self._fetch(start, end))
        return self._pieces[-1]

    def fill(self, view: memoryview, offset: int) -> None:
        while view:
            start, data = self._piece_at(offset, offset + len(view))
            count = copy_start(view, data, offset - start)
            view, offset = view[count:], offset + count


class RangeReader(_PieceReader):
    def __init__(self, size: int, arena: Arena, download: Download) -> None:
        super().__init__(size, arena)
        self._download = download

    def _fetch(self, start: int, end: int) -> tuple[int, bytes]:
        later = [offset for offset, _ in self._pieces if offset > start]
        start, end = start - start % _LEAST_FETCHED, min(end + -end % _LEAST_FETCHED, self.size, *later)
        return start, self._download(start, end)

    def prepare(self, start: int, end: int) -> None:
        while start < min(end, self.size):
            offset, data = self._piece_at(start, end)
            start = offset + len(data)


class BlockReader(_PieceReader):
    def __init__(self, size: int, arena: Arena, blocks: Blocks, *, leaves_blocks: bool) -> None:
        """Unless it leaves the blocks in memory for other readers, those find them in the cache on disk."""
        super().__init__(size, arena)
        self._blocks, self._leaves_blocks = blocks, leaves_blocks

    def _fetch(self, start: int, end: int) -> tuple[int, bytes]:
        number, *later = block_numbers(start, end)[:_KEPT_PIECES]
        held = {offset // BLOCK_BYTES for offset, _ in self._pieces}
        for coming in {*later} - held:
            self._blocks.start(coming)
        block = self._blocks.get(number)
        if not self._leaves_blocks:
            self._blocks.drop(number)
        return number * BLOCK_BYTES, block
