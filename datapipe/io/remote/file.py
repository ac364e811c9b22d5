"""A file on a server, read by ranges of whole blocks."""

import functools
import io
import threading
import weakref
from collections import deque
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import BinaryIO

from xxhash import xxh3_128_hexdigest

from datapipe.errors import DataError, RunError
from datapipe.io.background import in_background, result_of
from datapipe.io.readers import SizedReader, SteppedFile, copy_start, sampled_ranges
from datapipe.io.remote import cache
from datapipe.io.remote.requests import Refused, Requests, Unavailable
from datapipe.io.seal import Seal
from datapipe.io.seal_names import seal_path
from datapipe.io.stored import StoredFile
from datapipe.io.urls import shown
from datapipe.runtime.arena import Arena

_BLOCK_BYTES = 1 << 16  # Without a disk cache. Fewer bytes would come no sooner.
_STEP, _STEPS_AHEAD = 1 << 20, 8  # For a file that is read in order.
_KEPT_RANGES = 16  # By one reader.


def requests_for(url: str) -> Requests:
    try:
        if url.lower().startswith(("http://", "https://")):
            from datapipe.io.remote.http import HttpRequests

            return HttpRequests(url)
        from datapipe.io.remote.services import ServiceRequests
    except ImportError as error:
        raise RunError(f'{shown(url)}: a URL needs {error.name}: from a clone, run pip install ".[remote]"') from None
    return ServiceRequests(url)


@dataclass(eq=False)
class _Range:
    """Whole blocks that one thread fetches. Other threads that need them meanwhile wait for it."""

    start: int
    end: int
    data: Future[bytes] = field(default_factory=Future)


class RemoteFile(StoredFile):
    is_remote = True

    def __init__(self, url: str) -> None:
        self._requests = requests = requests_for(url)
        self._description = requests.retried(requests.describe)
        self.size, self.is_pipe = self._description.size or 0, self._description.size is None
        sampled = [(offset, offset + size) for offset, size in sampled_ranges(self.size)]
        samples = [in_background(functools.partial(self._download, *span)) for span in sampled]
        self._sample = b"".join(map(result_of, samples))
        # The key leaves out the query, since a token in it may differ from run to run.
        self._key = xxh3_128_hexdigest(ascii((requests.name, *self._description)).encode() + self._sample)
        self._cache = cache.disk_cache()
        self._block_bytes = cache.BLOCK_BYTES if self._cache else _BLOCK_BYTES
        self._lock = threading.Lock()
        self._in_use: weakref.WeakValueDictionary[int, _Range] = weakref.WeakValueDictionary()  # By block's offset.
        self._ahead: dict[int, Future[list[_Range]]] = {}  # By step.

    def sample(self) -> bytes:
        return self._sample

    def seal(self) -> Seal | None:
        requests = requests_for(seal_path(self._requests.url))

        def load() -> Seal:
            with requests.open() as file:
                return Seal.load(file, requests.name)

        try:
            return requests.retried(load)
        except Refused:  # Many servers do not tell a file that is missing from one that is forbidden.
            return None

    def reader(self, arena: Arena) -> SizedReader:
        return _RemoteReader(self, arena)

    def open_pipe(self) -> BinaryIO:
        name, file = self._requests.name, self._requests.retried(self._requests.open)

        def step(offset: int) -> bytes:
            try:
                return file.read(_STEP)
            except Unavailable as failure:
                cause = f"the transfer broke off, and the server cannot resume it, as it has no ranges: {failure}"
            raise DataError(f"{name}: offset {offset}: {cause}")

        return io.BufferedReader(SteppedFile(step, close=file.close))

    def read_ahead(self, offset: int) -> None:
        steps = range(offset - offset % _STEP, self.size, _STEP)[:_STEPS_AHEAD] if offset < self.size else ()
        self._ahead = {
            start: self._ahead.get(start) or in_background(functools.partial(self.ranges, start, start + _STEP))
            for start in steps
        }

    def ranges(self, start: int, end: int) -> list[_Range]:
        """Fetched ranges that lie in order and cover these bytes. They are shared for as long as anybody keeps them."""
        found, end = [], min(end, self.size)
        while start < end:
            found.append(self._range_at(start - start % self._block_bytes, end))
            start = found[-1].end
        return found

    def _range_at(self, start: int, end: int) -> _Range:
        with self._lock:
            shared = self._in_use.get(start)
            if not shared:
                blocks = range(start, end, self._block_bytes)
                count = next((count for count, block in enumerate(blocks) if block in self._in_use), len(blocks))
                own = _Range(start, min(start + count * self._block_bytes, self.size))
                self._in_use.update(dict.fromkeys(blocks[:count], own))
        if shared:
            result_of(shared.data)
            return shared
        try:
            own.data.set_result(self._cached(own.start, own.end) if self._cache else self._download(own.start, own.end))
        except BaseException as error:
            with self._lock:
                for block in blocks[:count]:
                    del self._in_use[block]
            own.data.set_exception(error)
            raise
        return own

    def _cached(self, start: int, end: int) -> bytes:
        """The blocks that the disk cache has, and the others from the server in one request."""
        assert self._cache
        step = self._block_bytes
        blocks = {at: self._cache.get(f"{self._key}-{at // step}") or b"" for at in range(start, end, step)}
        if missing := [at for at, block in blocks.items() if not block]:
            data = self._download(missing[0], min(missing[-1] + step, end))
            for at in missing:
                blocks[at] = data[at - missing[0] : at - missing[0] + step]
                self._cache.put(f"{self._key}-{at // step}", blocks[at])
        return b"".join(blocks.values())

    def _download(self, start: int, end: int) -> bytes:
        parts = []
        while start < end:
            parts.append(self._requests.retried(functools.partial(self._requests.fetch, start, end, self._description)))
            start += len(parts[-1])
        return b"".join(parts)


class _RemoteReader(SizedReader):
    def __init__(self, file: RemoteFile, arena: Arena) -> None:
        super().__init__(file.size, arena)
        self._file = file
        self._kept: deque[_Range] = deque(maxlen=_KEPT_RANGES)  # Cutting out a segment reads some bytes twice.

    def __exit__(self, *_: object) -> None:
        self._kept.clear()

    def _ranges(self, start: int, end: int) -> list[_Range]:
        found = self._file.ranges(start, end)
        self._kept += [one for one in found if one not in self._kept]
        return found

    def prepare(self, start: int, end: int) -> None:
        self._ranges(start, end)

    def fill(self, view: memoryview, offset: int) -> None:
        for one in self._ranges(offset, offset + len(view)):
            count = copy_start(view, one.data.result(), offset - one.start)
            view, offset = view[count:], offset + count
