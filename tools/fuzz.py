"""Damage small files of every format at random, and read them with bounds checks on.

A case fails on any error but DataError, on a sealed file whose change goes unreported, or on a fault that lies outside
its file. It is then kept in --keep. A crash or hang ends the run, and leaves its case in the folder printed first.
"""

import os

os.environ["NUMBA_BOUNDSCHECK"] = "1"  # Numba reads this when it is imported.

import argparse
import bz2
import contextlib
import faulthandler
import gzip
import io
import lzma
import random
import shutil
import signal
import sys
import tempfile
import traceback
import warnings
import zipfile
from collections import Counter
from collections.abc import Callable
from pathlib import Path

import zstandard
from fuzz_seeds import seed_files

from datapipe import DataError, DataWarning, Source
from datapipe.files.file import DataFile
from datapipe.formats.capacity import Misfit
from datapipe.formats.legal import drop_illegal
from datapipe.formats.table import SUFFIXES, load_format
from datapipe.io.seal import Sealer
from datapipe.io.seekable import SeekableCompressor
from datapipe.runtime.arena import Arena

HANG_SECONDS = 900  # For one case, which may have to compile, and on an emulated processor.
_LARGE_SHARE = 0.0005  # Of cases that span several segments.
_PACKED_SHARE = 0.3
_TOKENS = [
    *b'BINP e 0000 - / | [ ] { } ( ) ; " # * 1-0 -32768 32002 65536 99999999999999999999 1e999 nan K 8 O-O --'.split(),
    *b'[%eval [% wv= M . , cp $ e.p. 1/2-1/2 0-0 0-1 =Q [FEN [Variant [Event" "] //'.split(),
    *(b"\n", b"\r", b" ", b"\0\0\0\0", b"\xff\xff\xff\xff", b"\xff\x7f", b"\0\x80", b"\xef\xbb\xbf", b"null", b"\\"),
]
_ZSTD = zstandard.ZstdCompressor(write_checksum=True)


def _zipped(data: bytes) -> bytes:
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo("case"), data, zipfile.ZIP_DEFLATED, 1)
    return file.getvalue()


def _seekable(data: bytes) -> bytes:
    compressor = SeekableCompressor(1)
    return compressor.compress(data) + compressor.flush()


_PACKERS: list[tuple[str, Callable[[bytes], bytes]]] = [
    (".gz", lambda data: gzip.compress(data, 1, mtime=0)),
    (".zst", _ZSTD.compress),
    (".zst", _seekable),
    (".bz2", lambda data: bz2.compress(data, 1)),
    (".xz", lambda data: lzma.compress(data, preset=0)),
    (".zip", _zipped),
]
_WRITABLE = ("binpack", "bin", "plain", "fen", "epd", "bullet", "marlin", "viri", "csv")


def mutated(content: bytes, others: list[bytes], chance: random.Random, near: int | None) -> bytes:
    data = bytearray(content)
    for _ in range(chance.choice((1, 1, 1, 2, 3, 8))):
        at = chance.randrange(len(data) + 1) if near is None else max(near + chance.randint(-300, 300), 0)
        size, token, other = 1 << chance.randrange(10), chance.choice(_TOKENS), chance.choice(others)
        match chance.randrange(12):
            case 0:
                del data[at:]
            case 1:
                del data[at : at + size]
            case 2:
                data[at : at + size] = chance.choice((b"\0", b"\xff")) * size
            case 3:
                data[at : at + size] = chance.randbytes(size)
            case 4:
                data[at:at] = token * chance.choice((1, 1, 1, size, 8 * size))
            case 5:
                data[at : at + len(token)] = token
            case 6:
                data[at:at] = other[chance.randrange(len(other)) :][:size]
            case 7:
                data[at : at + 1] = bytes([chance.choice(other)])
            case _ if at < len(data):
                data[at] ^= 1 << chance.randrange(8)
    return bytes(data)


def make_case(format: str, seeds: list[bytes], chance: random.Random, folder: Path) -> tuple[Path, bool]:
    """Write a damaged file. Also say whether it differs from a seal."""
    content, near = chance.choice(seeds), None
    if chance.random() < _LARGE_SHARE:
        near = load_format(format).segment_bytes
        content *= (near + 10_000) // len(content) + 1
    compression, pack = chance.choice(_PACKERS) if chance.random() < _PACKED_SHARE else ("", bytes)
    path = folder / f"case.{format}{compression}"
    Path(f"{path}.seal").unlink(missing_ok=True)
    if sealed := chance.random() < 0.05:
        path.write_bytes(pack(content))
        file = DataFile(str(path), Source(path), Arena())
        with file.on_disk() as reader:
            Sealer().finish(reader, file.size).save(str(path))
    if compression and chance.random() < 0.5:
        damaged = mutated(pack(content), seeds, chance, None)
    else:
        damaged = pack(mutated(content, seeds, chance, near))
    path.write_bytes(damaged)
    return path, sealed and damaged != pack(content)


def read_case(path: Path, chance: random.Random, arena: Arena) -> bool:
    """Do what `check --salvage` does, on this thread. Return whether it finds damage."""
    file = DataFile(str(path), Source(path, lossy=chance.random() < 0.2), arena)
    damaged = False
    for load in file.loaders():
        decoded = file.decode(segment := load())
        drop_illegal(decoded, segment, file.format)
        for fault in decoded.faults:
            assert 0 <= fault.start <= fault.end, fault
            assert file.compression or file.seal or fault.end <= file.size, fault
        if decoded.faults:
            damaged = True
            assert file.describe(segment, decoded.faults[0]).startswith(str(path))
        with contextlib.suppress(Misfit):
            load_format(chance.choice(_WRITABLE)).encode(decoded.rows, True, Counter())
    return damaged


def fuzz(format: str, cases: range, seed: int, folder: Path, keep: Path, outcomes: Counter[str]) -> None:
    seeds, arena = seed_files(format, seed, folder), Arena()
    for case in cases:
        faulthandler.dump_traceback_later(HANG_SECONDS, exit=True)  # Shows where it hangs, and ends the process.
        chance = random.Random(f"{seed} {format} {case}")
        path, must_report = make_case(format, seeds, chance, folder)
        try:
            reported = read_case(path, chance, arena)
            assert reported or not must_report, "the seal missed a change"
            outcomes["reported" if reported else "still valid"] += 1
        except DataError:
            outcomes["reported"] += 1
        except Exception:
            outcomes["failed"] += 1
            keep.mkdir(parents=True, exist_ok=True)
            print(f"{format} case {case}: {shutil.copy(path, keep / f'{case}.{path.name}')}", file=sys.stderr)
            traceback.print_exc()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("formats", nargs="*", default=list(SUFFIXES), help="all by default")
    parser.add_argument("--cases", type=int, default=1000, help="for each format (1000)")
    parser.add_argument("--first", type=int, default=0, help="the first case's number, to run one again")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--keep", type=Path, default=Path("fuzz-failures"), help="a folder for failed cases")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", DataWarning)
    faulthandler.enable()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    cases, failed = range(arguments.first, arguments.first + arguments.cases), 0
    with tempfile.TemporaryDirectory(prefix="datapipe-fuzz-") as folder:
        print(f"working in {folder}", flush=True)
        for format in arguments.formats:
            outcomes = Counter[str]()
            try:
                fuzz(format, cases, arguments.seed, Path(folder), arguments.keep, outcomes)
            finally:  # A run that is stopped says how far it came.
                counts = ", ".join(f"{outcomes[name]} {name}" for name in ("reported", "still valid", "failed"))
                print(f"{format}: {outcomes.total()} cases: {counts}", flush=True)
            failed += outcomes["failed"]
    return int(failed > 0)


if __name__ == "__main__":
    sys.exit(main())
