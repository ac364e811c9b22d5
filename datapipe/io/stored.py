"""What readers need of the place where a file is stored, be it a disk, a pipe or a server."""

from typing import BinaryIO

from datapipe.io.readers import SizedReader
from datapipe.io.seal import Seal
from datapipe.runtime.arena import Arena


class StoredFile:
    """A file's own bytes, as they were when it was opened. Any thread may read it."""

    size = 0
    is_pipe = False  # It can be read only once, from its start, and has no size.
    is_remote = False

    def sample(self) -> bytes:
        """The bytes of `sampled_ranges`. A pipe has none."""
        raise NotImplementedError

    def seal(self) -> Seal | None:
        raise NotImplementedError

    def reader(self, arena: Arena) -> SizedReader:
        """Not for a pipe. If the file has changed, the reader raises before its `with` block is over."""
        raise NotImplementedError

    def open_pipe(self) -> BinaryIO:
        raise NotImplementedError

    def expect_whole(self) -> None:
        """A hint that this process will read all of the file."""

    def read_ahead(self, start: int, end: int) -> None:
        """The same hint, and that this range is next."""

    def release(self, start: int, end: int) -> None:
        """A hint that this pass through the file is done with a range."""
