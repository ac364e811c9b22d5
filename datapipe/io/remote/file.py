"""A file on a server, read by ranges.

A process that reads all of it fetches whole blocks, which its threads share. One that reads a part, as a rank among
several does, fetches little more than the bytes that it needs.
"""

import functools
import io
from typing import BinaryIO

from xxhash import xxh3_128_hexdigest

from datapipe.errors import DataError, RunError
from datapipe.io.readers import SizedReader, SteppedFile
from datapipe.io.remote.blocks import Blocks, block_numbers
from datapipe.io.remote.cache import BLOCK_BYTES, DiskCache, disk_cache
from datapipe.io.remote.readers import BlockReader, Download, RangeReader
from datapipe.io.remote.requests import Refused, Requests, Unavailable
from datapipe.io.seal import Seal
from datapipe.io.stored import StoredFile
from datapipe.io.urls import shown
from datapipe.runtime.arena import Arena


def _kind_of(url: str) -> type[Requests]:
    """Each kind is imported when it is first needed, since each needs other packages."""
    from datapipe.io.remote.credentials import is_hub

    scheme = url.partition("://")[0].lower()
    is_web = scheme in ("http", "https")
    if (scheme == "hf" and not url.startswith("hf://buckets/")) or (is_web and "/resolve/" in url and is_hub(url)):
        from datapipe.io.remote.hub import HubRequests

        return HubRequests
    if is_web:
        from datapipe.io.remote.http import HttpRequests

        return HttpRequests
    if scheme in ("s3", "s3a"):
        from datapipe.io.remote.s3 import S3Requests

        return S3Requests
    from datapipe.io.remote.services import ServiceRequests

    return ServiceRequests


def requests_for(url: str) -> Requests:
    try:
        kind = _kind_of(url)
    except ImportError as error:
        if error.name == "botocore":
            raise RunError(f"{shown(url)}: a URL on S3 needs s3fs: run pip install s3fs") from None
        raise RunError(f'{shown(url)}: a URL needs {error.name}: from a clone, run pip install ".[remote]"') from None
    except ValueError:
        raise DataError(f"{shown(url)}: the request failed: this is not a valid URL") from None
    return kind(url)


def _load_block(download: Download, size: int, cache: DiskCache | None, key: str, number: int) -> bytes:
    if cache and (block := cache.get(f"{key}-{number}")):
        return block
    block = download(number * BLOCK_BYTES, min((number + 1) * BLOCK_BYTES, size))
    if cache:
        cache.put(f"{key}-{number}", block)
    return block


class RemoteFile(StoredFile):
    is_remote = True

    def __init__(self, url: str) -> None:
        self._requests = requests = requests_for(url)
        description = requests.retried(requests.describe)
        self.size, self.is_pipe = description.size or 0, description.size is None
        requests.load_samples(description)
        self._download = functools.partial(requests.download, expected=description)
        # The key leaves out the query, since a token in it may differ from run to run.
        key = xxh3_128_hexdigest(ascii((requests.name, *description)).encode() + self.sample())
        self._cache = disk_cache()
        self._blocks = Blocks(self.size, functools.partial(_load_block, self._download, self.size, self._cache, key))
        self._is_read_whole = self._is_sealed = False

    def sample(self) -> bytes:
        return b"".join(self._requests.samples.values())

    def seal(self) -> Seal | None:
        requests = self._requests.for_seal()

        def load() -> Seal:
            with requests.open(is_checked=True) as file:  # A seal ends with its own checksum.
                return Seal.load(file, requests.name)

        try:
            seal = requests.retried(load)
        except Refused:  # Many servers do not tell a file that is missing from one that is forbidden.
            return None
        self._is_sealed = True
        return seal

    def reader(self, arena: Arena) -> SizedReader:
        if self._is_read_whole or self._cache:
            return BlockReader(self.size, arena, self._blocks, leaves_blocks=self._is_read_whole)
        return RangeReader(self.size, arena, self._download)

    def open_pipe(self) -> BinaryIO:
        requests = self._requests
        file = requests.retried(functools.partial(requests.open, is_checked=self._is_sealed))

        def step(offset: int) -> bytes:
            try:
                return file.read(BLOCK_BYTES)
            except Unavailable as failure:
                cause = f"the transfer broke off, and the server cannot resume it, as it has no ranges: {failure}"
            raise DataError(f"{requests.name}: offset {offset}: {cause}")

        return io.BufferedReader(SteppedFile(step, close=file.close))

    def expect_whole(self) -> None:
        self._is_read_whole = True

    def read_ahead(self, start: int, end: int) -> None:
        self.expect_whole()
        for number in block_numbers(start, min(end, self.size)):
            self._blocks.start(number)

    def release(self, start: int, end: int) -> None:
        if self._is_read_whole:
            self._blocks.release(start, end)
