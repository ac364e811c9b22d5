"""Progress through the inputs' bytes."""

from typing import TYPE_CHECKING, Any

from datapipe.files.file import DataFile
from datapipe.files.read import Block

if TYPE_CHECKING:
    from tqdm import tqdm


class Meter:
    def __init__(self, bar: "tqdm[Any]") -> None:
        self._bar, self._written = bar, 0
        self._reached: dict[DataFile, int] = {}
        bar.miniters = 0  # A shuffle writes long after the last byte is read.

    def read(self, block: Block) -> None:
        file, segment = block.file, block.segment
        now = file.bytes_read if file.compression and not file.is_pipe else segment.offset + segment.size
        self._bar.update(now - self._reached.get(file, 0))
        self._reached[file] = now

    def wrote(self, count: int) -> None:
        self._written += count
        self._bar.set_postfix_str(f"{self._written:,} positions written", refresh=False)
        self._bar.update(0)

    def restart(self) -> None:
        self._reached.clear()
        self._bar.reset()
