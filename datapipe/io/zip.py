"""A .zip that holds one file."""

import contextlib
import io
import posixpath
import shutil
import tempfile
import weakref
import zipfile
from collections.abc import Iterator
from typing import Any, BinaryIO

_STEP = 1 << 16
_ENCRYPTED = 1
_UNIX = 3
_MAX_RATIO = 1000  # For bzip2, LZMA and zstd, where zipfile decompresses all that it has read at once.

try:
    from compression.zstd import ZstdError
except ImportError:  # Then zipfile reads no zstd either, as before Python 3.14.
    ZstdError = zipfile.BadZipFile


class UnusableZip(Exception):
    """An archive that is sound, but that we do not read. It is not damage, so it is never passed over."""


def _is_clutter(member: zipfile.ZipInfo) -> bool:
    """Whether it is a folder, or one of the files that macOS adds."""
    name = member.filename
    return name.endswith("/") or name.startswith("__MACOSX/") or posixpath.basename(name) == ".DS_Store"


def _only_member(archive: zipfile.ZipFile) -> zipfile.ZipInfo:
    members = [member for member in archive.infolist() if not _is_clutter(member)]
    if len(members) != 1:
        raise UnusableZip(f"a .zip must hold one file, and this holds {len(members)}; unpack it")
    (member,) = members
    if member.flag_bits & _ENCRYPTED:
        raise UnusableZip("the .zip is encrypted; unpack it")
    if member.compress_type != zipfile.ZIP_DEFLATED and member.file_size > _MAX_RATIO * member.compress_size:
        raise UnusableZip(f"the .zip expands more than {_MAX_RATIO} times, which is past the limit; unpack it")
    return member


def _archive(file: BinaryIO) -> zipfile.ZipFile:
    try:
        return zipfile.ZipFile(file)
    except zipfile.BadZipFile:
        raise EOFError("truncated, or not a .zip: no list of files is at its end") from None


def member_name(file: BinaryIO) -> str:
    """The name of the one file, or nothing if there is not just one. Reading the archive then says why."""
    try:
        return _only_member(_archive(file)).filename
    except (EOFError, UnusableZip, NotImplementedError, UnicodeDecodeError):
        return ""


def zip_member(file: BinaryIO) -> Iterator[bytes | None]:
    """The content, and then None once it has passed its checksum. Raises EOFError or BadZipFile for damage."""
    with contextlib.ExitStack() as stack:
        if not file.seekable():  # The list of files is at the end.
            copy = stack.enter_context(tempfile.TemporaryFile())
            shutil.copyfileobj(file, copy)
            file = copy
        try:
            archive = stack.enter_context(_archive(file))
            member = _only_member(archive)
            if member.header_offset < 0:
                raise zipfile.BadZipFile("the list of files points outside the archive")
            content = stack.enter_context(archive.open(member))
        except NotImplementedError as error:
            raise UnusableZip(f"Python cannot read this kind of .zip ({error}); unpack it") from None
        except UnicodeDecodeError:
            raise zipfile.BadZipFile("the name of its file is garbled") from None
        try:
            while data := content.read(_STEP):
                yield data
        except ZstdError as error:
            raise zipfile.BadZipFile(error) from None
        except OSError as error:
            if error.errno:
                raise
            raise zipfile.BadZipFile(error) from None  # The bz2 module has no exception of its own.
        yield None


class _Gathered(io.RawIOBase):
    """Keeps what is written to it. It cannot seek, so zipfile never goes back to what has been handed on."""

    def __init__(self) -> None:
        self.parts: list[bytes] = []

    def write(self, data: Any) -> int:
        self.parts.append(bytes(data))
        return len(self.parts[-1])

    def take(self) -> bytes:
        parts, self.parts = self.parts, []
        return b"".join(parts)


class ZipCompressor:
    """The archive records no time and nothing of the platform, so the same content gives the same bytes."""

    def __init__(self, name: str) -> None:
        member = zipfile.ZipInfo(name)
        member.compress_type, member.create_system, member.external_attr = zipfile.ZIP_DEFLATED, _UNIX, 0o100644 << 16
        self._output, stack = _Gathered(), contextlib.ExitStack()
        archive = stack.enter_context(zipfile.ZipFile(self._output, "w"))
        self._member = stack.enter_context(archive.open(member, "w", force_zip64=True))
        self._close = weakref.finalize(self, stack.close)  # zipfile complains if it is dropped in the middle of a file.

    def compress(self, data: Any) -> bytes:
        self._member.write(data)
        return self._output.take()

    def flush(self) -> bytes:
        self._close()
        return self._output.take()
