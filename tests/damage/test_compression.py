import bz2
import contextlib
import gzip
import io
import itertools
import lzma
import os
import random
import struct
import subprocess
import sys
import threading
import tracemalloc
import zipfile

import pytest
import zstandard

import datapipe as dp
from datapipe.io import compression as unpack
from tests.games import entries_of, plain_text

MIB = 1 << 20
PACKERS = {
    "gz": lambda data: gzip.compress(data, 1, mtime=0),
    "zst": zstandard.ZstdCompressor(write_checksum=True).compress,
    "bz2": lambda data: bz2.compress(data, 1),
    "xz": lambda data: lzma.compress(data, preset=0),
}
each_compression = pytest.mark.parametrize("kind", PACKERS)
quick_compressions = pytest.mark.parametrize("kind", ["gz", "zst"])


def written(folder, name, content):
    (folder / name).write_bytes(content)
    return folder / name


def with_bad_checksum(packed):
    return packed[:-1] + bytes([packed[-1] ^ 0x80])


@pytest.mark.parametrize(("kind", "suffix"), [*zip(PACKERS, ["plain", "binpack", "bin", "bin"], strict=True)])
def test_frames_may_end_anywhere(kind, suffix, encoded, tmp_path):
    content = encoded(suffix, 2 * MIB + 5)
    cuts = [0, 0, 1, 1000, MIB, MIB + 7, len(content)]
    packed = b"".join(PACKERS[kind](content[start:end]) for start, end in itertools.pairwise(cuts))
    found, wanted = (
        dp.Positions.concatenate(dp.read(written(tmp_path, name, data)))
        for name, data in ((f"a.{suffix}.{kind}", packed), (f"a.{suffix}", content))
    )
    assert found.score.tolist() == wanted.score.tolist()


def test_long_windows_and_skippable_frames_are_accepted(games, tmp_path):
    parameters = zstandard.ZstdCompressionParameters(window_log=31, enable_ldm=True)
    packer = zstandard.ZstdCompressor(compression_params=parameters).compressobj()
    frame = packer.compress(plain_text(games).encode()) + packer.flush()
    assert zstandard.get_frame_parameters(frame).window_size == 1 << 31
    skippable = struct.pack("<II", 0x184D2A5E, 3) + b"abc"
    assert entries_of(dp.read(written(tmp_path, "a.plain.zst", skippable + frame + skippable))) == games


def test_a_window_past_the_limit_is_refused(tmp_path):
    frame = zstandard.FRAME_HEADER + bytes([0, (32 - 10) << 3, 1, 0, 0])
    with pytest.raises(dp.DataError, match=r"a\.plain\.zst: offset 0: cannot decompress: .*(limit|memory)"):
        list(dp.read(written(tmp_path, "a.plain.zst", frame)))


@quick_compressions
def test_every_cut_is_an_error(kind, games, tmp_path, survivors):
    packed = PACKERS[kind](plain_text(games[:5]).encode())
    for size in range(len(packed)):
        path = written(tmp_path, f"a.plain.{kind}", packed[:size])
        with pytest.raises(dp.DataError, match=rf"a\.plain\.{kind}: offset 0: truncated"):
            next(dp.read(path, threads=1))
        assert survivors(path) == []


@each_compression
def test_no_flipped_bit_delivers_a_wrong_position(kind, games, tmp_path, survivors):
    packed = PACKERS[kind](plain_text(games[:20]).encode())
    for bit in random.Random(3).sample(range(8 * len(packed)), 100):
        changed = bytearray(packed)
        changed[bit // 8] ^= 1 << bit % 8
        path = written(tmp_path, f"a.plain.{kind}", changed)
        try:
            assert entries_of([next(dp.read(path, threads=1))]) == games[:20]  # Headers have bits that mean nothing.
        except dp.DataError:
            assert survivors(path) in ([], games[:20][: len(survivors(path))])


@quick_compressions
def test_nothing_of_a_frame_is_delivered_before_its_checksum_passes(kind, encoded, tmp_path):
    path = written(tmp_path, f"a.plain.{kind}", with_bad_checksum(PACKERS[kind](encoded("plain", 5 * MIB))))
    with pytest.raises(dp.DataError, match="offset 0: cannot decompress"):
        next(dp.read(path))


@quick_compressions
@pytest.mark.parametrize("arguments", [("check", "--salvage"), ("convert", "--on-error=skip")])
def test_a_long_bad_frame_is_not_salvaged(kind, arguments, games, encoded, tmp_path, command, monkeypatch, recwarn):
    monkeypatch.setattr(unpack, "HELD_BACK", 1000)
    packed = PACKERS[kind](encoded("plain")) + with_bad_checksum(PACKERS[kind](encoded("plain", 4 * MIB)))
    command(arguments[0], written(tmp_path, f"a.plain.{kind}", packed), arguments[1], tmp_path / "out.plain")
    saved = entries_of(dp.read(tmp_path / "out.plain"))
    assert len(games) - 5 <= len(saved) <= len(games)
    assert saved == games[: len(saved)]


@quick_compressions
@pytest.mark.parametrize("suffix", ["fen", "bin", "viri", "binpack"])
def test_what_precedes_a_cut_is_kept_in_whole_records(kind, suffix, encoded, tmp_path, survivors):
    once, part = encoded(suffix), encoded(suffix, 300_000)
    entries = survivors(written(tmp_path, f"a.{suffix}", once))
    packed = PACKERS[kind](part[:-3]) + PACKERS[kind](part[-3:] + once)[:-9]
    saved = survivors(written(tmp_path, f"a.{suffix}.{kind}", packed))
    copies = len(part) // len(once)
    assert (copies - 1) * len(entries) <= len(saved) < (copies + 1) * len(entries)
    assert saved == (entries * (copies + 1))[: len(saved)]


@each_compression
def test_bytes_after_the_last_frame_are_an_error(kind, encoded, tmp_path):
    packed = PACKERS[kind](encoded("plain"))
    with pytest.raises(dp.DataError, match="cannot decompress"):
        list(dp.read(written(tmp_path, f"a.plain.{kind}", packed + bytes(512) + b"x" * 99)))


def test_the_padding_that_xz_allows_is_accepted(games, encoded, tmp_path):
    packed = PACKERS["xz"](encoded("plain")) + bytes(1 << 17)
    assert entries_of(dp.read(written(tmp_path, "a.plain.xz", packed * 2))) == games * 2


@each_compression
def test_a_bomb_is_refused_in_bounded_memory(kind, encoded, tmp_path):
    list(dp.read(written(tmp_path, "warm.plain", encoded("plain"))))
    path = written(
        tmp_path, f"a.plain.{kind}", PACKERS[kind](b"x" * (MIB * (128 if kind in ("gz", "zst") else 24))) * 64
    )
    tracemalloc.start()
    try:
        with pytest.raises(dp.DataError, match="line 1: "):
            list(dp.read(path, threads=1))
        assert tracemalloc.get_traced_memory()[1] < 48 * MIB
    finally:
        tracemalloc.stop()


def zipped(files, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(packed := io.BytesIO(), "w", method) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return packed.getvalue()


UNPACKERS = {
    "bz2": bz2.decompress,
    "xz": lzma.decompress,
    "zip": lambda packed: zipfile.ZipFile(io.BytesIO(packed)).read("a.plain"),
}


@pytest.mark.parametrize("kind", UNPACKERS)
def test_the_standard_library_reads_what_we_write_and_cuts_are_errors(kind, games, encoded, tmp_path, command):
    source, path = written(tmp_path, "in.plain", encoded("plain")), tmp_path / f"a.plain.{kind}"
    assert command("convert", source, path)[0] == 0
    packed = path.read_bytes()
    assert UNPACKERS[kind](packed) == encoded("plain")
    assert "seal written" in command("check", "--seal", path)[1]
    assert entries_of(dp.read(path)) == games
    for size in (0, 1, 9, len(packed) // 2, len(packed) - 5, len(packed) - 1):
        with pytest.raises(dp.DataError, match=rf"cut\.plain\.{kind}: offset \d+: truncated"):
            list(dp.read(written(tmp_path, f"cut.plain.{kind}", packed[:size]), threads=1))


ZIP_METHODS = ["ZIP_STORED", "ZIP_DEFLATED", "ZIP_BZIP2", "ZIP_LZMA", "ZIP_ZSTANDARD"]  # Python 3.14 adds the last.


@pytest.mark.parametrize("method", [getattr(zipfile, name) for name in ZIP_METHODS if hasattr(zipfile, name)])
def test_no_flipped_bit_in_a_zip_delivers_a_wrong_position(method, games, tmp_path):
    packed = zipped({"a.plain": plain_text(games[:2])}, method)
    assert entries_of(dp.read(written(tmp_path, "a.zip", packed))) == games[:2]
    for bit in random.Random(method).sample(range(8 * len(packed)), 150):
        changed = bytearray(packed)
        changed[bit // 8] ^= 1 << bit % 8
        with contextlib.suppress(dp.DataError):
            assert entries_of(dp.read(written(tmp_path, "a.zip", changed), threads=1)) == games[:2]


def test_a_zip_holds_one_file_besides_folders_and_what_macos_adds(games, encoded, tmp_path):
    files = {"in/": "", "in/x.plain": encoded("plain"), "__MACOSX/in/._x.plain": "?", "in/.DS_Store": "?"}
    assert entries_of(dp.read(written(tmp_path, "a.zip", zipped(files)))) == games
    for count, others in ((2, files | {"y.plain": ""}), (0, {})):
        with pytest.raises(dp.DataError, match=rf"a\.plain\.zip: a .zip must hold one file, and this holds {count}"):
            list(dp.read(written(tmp_path, "a.plain.zip", zipped(others)), on_error="skip"))


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_zip_comes_through_a_pipe(games, encoded, tmp_path):
    os.mkfifo(path := tmp_path / "a.plain.zip")
    threading.Thread(target=path.write_bytes, args=[zipped({"a": encoded("plain")})], daemon=True).start()
    assert entries_of(dp.read(path)) == games


def test_standard_input_is_checked_like_a_file(encoded):
    def check(content):
        arguments = [sys.executable, "-m", "datapipe", "check", "-", "--from", "binpack.zst"]
        return subprocess.run(arguments, input=content, capture_output=True, timeout=120)

    packed = PACKERS["zst"](encoded("binpack"))
    assert check(packed).stdout.startswith(b"standard input: sound")
    cut = check(packed[:-1])
    assert cut.returncode == 1
    assert b"truncated" in cut.stdout
