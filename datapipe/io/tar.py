"""A .tar of PGN files, each compressed or not, as OpenBench keeps the games of a test."""

import posixpath
import tarfile
from collections.abc import Iterator
from typing import IO, Any, BinaryIO


def _is_clutter(member: tarfile.TarInfo) -> bool:
    """Whether it is a folder, or one of the files that macOS adds."""
    return member.isdir() or posixpath.basename(member.name).startswith(("._", ".DS_Store"))


def tar_members(file: BinaryIO) -> Iterator[tuple[str, IO[bytes] | None]]:
    """The name and the content of each file, or None for a link or the like. Raises EOFError for damage."""
    is_at_end_mark = False

    class Header(tarfile.TarInfo):
        """By itself, tarfile takes a damaged header or a cut between files for the archive's end."""

        @classmethod
        def fromtarfile(cls, archive: tarfile.TarFile) -> Any:
            nonlocal is_at_end_mark
            try:
                member = super().fromtarfile(archive)
            except tarfile.HeaderError as error:
                is_zeros = isinstance(error, tarfile.EOFHeaderError)  # type: ignore[attr-defined]
                is_nothing = isinstance(error, tarfile.EmptyHeaderError)  # type: ignore[attr-defined]
                is_at_end_mark = is_zeros or (is_at_end_mark and is_nothing)
                if is_at_end_mark:
                    raise
                raise EOFError(f"truncated or damaged, or not a .tar: {error}") from None
            is_at_end_mark = False
            return member

    # Zeros mark the end, but archives that were joined have them in the middle too.
    with tarfile.open(fileobj=file, mode="r|", tarinfo=Header, ignore_zeros=True) as archive:
        for member in archive:
            if not _is_clutter(member):
                yield member.name, archive.extractfile(member) if member.isreg() and not member.issparse() else None
