"""What `dp.write` promises of every output."""

import errno
import gzip
import itertools
import os
import stat
import sys
import threading
import tracemalloc

import numpy as np
import pytest
import zstandard

import datapipe as dp
from datapipe.board.positions import rows_of
from datapipe.board.record import STARTS_CHAIN, fields
from datapipe.files.write import Writer
from datapipe.runtime.pool import ThreadPool
from tests.binary.models import POSITION_B, START, flagged, payloads, same, whole
from tests.games import Entry, entries_of, random_games
from tests.platforms import needs_modes, needs_named_pipes


def test_bytes_do_not_depend_on_blocks_or_threads(tmp_path, sample):
    positions = sample[:150_000]
    cuts = [0, 0, 1, *sorted(np.random.default_rng(0).integers(1, len(positions), 200)), len(positions)]
    for suffix in ("binpack", "viri", "bin.zst", "binpack.gz"):
        one, other = tmp_path / f"one.{suffix}", tmp_path / f"other.{suffix}"
        dp.write(one, positions, threads=1)
        report = dp.write(other, (positions[a:b] for a, b in itertools.pairwise(cuts)), threads=5)
        assert one.read_bytes() == other.read_bytes()
        assert (report["positions"], report["bytes"]) == (len(positions), one.stat().st_size)
        assert same(whole(other), positions)


def test_a_chunk_ends_with_the_chain_that_brings_it_to_a_mebibyte(files):
    stems = files.positions([POSITION_B])[np.zeros(70_000, int)]
    full = -(-(1 << 20) // 34)
    assert [len(payload) // 34 for payload in payloads(files.encode("binpack", stems))] == [
        full,
        full,
        70_000 - 2 * full,
    ]


@pytest.mark.parametrize("suffix", ["binpack", "viri"])
def test_filtered_rows_are_chained_afresh(files, suffix):
    entries = random_games(10, seed=2)
    keep = np.random.default_rng(1).random(len(entries)) < 0.8
    data = files.encode(suffix, files.positions(entries)[keep])
    left = [entry for entry, kept in zip(entries, keep, strict=True) if kept]
    assert files.decode(suffix, data) == left
    starts = [n == 0 or entry.ply != left[n - 1].ply + 1 for n, entry in enumerate(left)]
    assert flagged(whole(files.save(suffix, data)), STARTS_CHAIN) == starts


def test_rows_that_were_split_into_chains_join_again(files):
    entries = random_games(1, seed=3)
    apart = dp.Positions.concatenate(files.positions([entry]) for entry in entries[:20])
    assert files.encode("binpack", apart) == files.encode("binpack", entries[:20])


@pytest.mark.parametrize("suffix", ["binpack", "viri"])
def test_a_break_in_the_clock_starts_a_chain(files, suffix):
    entries = [POSITION_B, Entry("8/4k3/8/8/8/8/4P3/6K1 w - - 3 41", "g1g2", 140, 80, 1)]
    assert files.decode(suffix, files.encode(suffix, entries)) == entries


def test_a_position_without_a_move_is_a_chain_of_its_own(files):
    entries = [POSITION_B, Entry("8/4k3/8/8/8/8/4P3/6K1 w - - 8 41", "0000", 140, 80, 1)]
    data = files.encode("binpack", entries)
    assert (len(data), files.decode("binpack", data)) == (8 + 2 * 34, entries)


def test_the_longest_chain_is_written_whole(files):
    boards = ["4k3/8/8/8/8/8/8/4K3 w", "4k3/8/8/8/8/8/8/3K4 b", "3k4/8/8/8/8/8/8/3K4 w", "3k4/8/8/8/8/8/8/4K3 b"]
    moves = ["e1d1", "e8d8", "d1e1", "d8e8"]
    shuffle = [Entry(f"{boards[n % 4]} - - {n} {n // 2 + 1}", moves[n % 4], 5, n, 0) for n in range(65536)]
    positions = files.positions([START, *shuffle, START])
    data = files.encode("binpack", positions)
    assert data[8 + 34 + 32 : 8 + 34 + 34] == b"\xff\xff"
    assert files.decode("binpack", data) == [START, *shuffle, START]


def test_compressed_outputs_are_standard_and_reproducible(files):
    plain, packed, zipped = (files.encode(f"marlin{end}", [START] * 100) for end in ("", ".zst", ".GZ"))
    assert zstandard.ZstdDecompressor().decompressobj().decompress(packed) == plain == gzip.decompress(zipped)
    assert zstandard.get_frame_parameters(packed).has_checksum
    assert zipped[3:8] == bytes(5)  # No name and no time.


@pytest.mark.parametrize("suffix", ["binpack", "bin", "bullet", "marlin", "viri", "bin.zst", "viri.gz"])
def test_no_positions_make_a_valid_file(tmp_path, suffix):
    assert dp.write(tmp_path / f"none.{suffix}", [])["positions"] == 0
    assert list(dp.read(tmp_path / f"none.{suffix}")) == []


@pytest.mark.parametrize("error", [RuntimeError, KeyboardInterrupt])
def test_a_failed_run_leaves_the_old_file_and_no_thread(tmp_path, sample, error):
    def failing():
        yield sample
        raise error

    path, threads = tmp_path / "out.binpack", set(threading.enumerate())
    path.write_bytes(b"old")
    with pytest.raises(error):
        dp.write(path, failing())
    assert (os.listdir(tmp_path), path.read_bytes()) == (["out.binpack"], b"old")
    assert set(threading.enumerate()) <= threads


@needs_modes
def test_a_file_can_be_filtered_in_place_and_keeps_its_mode(files, command):
    path = files.save("bin", files.encode("bin", [START, POSITION_B]))
    path.chmod(0o600)
    assert command("check", "--seal", path)[0] == 0
    dp.write(path, (block[block.white_to_move] for block in dp.read(path)))
    assert (entries_of(dp.read(path)), stat.S_IMODE(path.stat().st_mode)) == ([START], 0o600)


def test_a_dash_is_standard_output(files, capsysbinary):
    positions = files.positions([START])
    dp.write("-", positions, format="bin")
    assert capsysbinary.readouterr().out == files.encode("bin", positions)
    with pytest.raises(dp.DataError, match="--to"):
        dp.write("-", positions)


@needs_named_pipes
def test_a_named_pipe_is_written_and_not_replaced(files, tmp_path, sample):
    path, received = tmp_path / "pipe.bullet", []
    os.mkfifo(path)
    reader = threading.Thread(target=lambda: received.append(path.read_bytes()), daemon=True)
    reader.start()
    dp.write(path, sample[:20_000])
    reader.join()
    assert path.is_fifo() and received == [files.encode("bullet", sample[:20_000])]


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")
@pytest.mark.parametrize("format", ["binpack", "bin.zst"])
def test_a_full_disk_is_an_error_that_names_the_file(files, format):
    with pytest.raises(OSError) as caught:
        dp.write("/dev/full", files.positions([START]), format=format)
    assert (caught.value.errno, caught.value.filename) == (errno.ENOSPC, "/dev/full")


def test_wrong_outputs_are_refused_by_name(tmp_path):
    (tmp_path / "folder.bin").mkdir()
    for name, error, words in [
        ("out.pgn", dp.DataError, "read but not written"),
        ("out.dat", dp.DataError, "unknown suffix"),
        ("folder.bin", PermissionError if os.name == "nt" else IsADirectoryError, "folder.bin"),
        ("missing/out.bin", FileNotFoundError, r"missing[/\\]+out.bin"),
    ]:
        with pytest.raises(error, match=words):
            dp.write(tmp_path / name, [])
    with pytest.raises(TypeError, match="expected Positions"):
        dp.write(tmp_path / "out.bin", [START.fen])
    assert os.listdir(tmp_path) == ["folder.bin"]


def test_writers_share_threads_and_copy_what_they_are_given(tmp_path, sample):
    rows = rows_of(sample[:1000]).copy()
    with (
        ThreadPool(2) as workers,
        Writer(tmp_path / "a.bin", workers=workers) as one,
        Writer(tmp_path / "b.viri", workers=workers) as other,
    ):
        one.add(rows)
        other.add(rows)
        fields(rows)["score"] = 0
    assert same(whole(tmp_path / "a.bin"), sample[:1000]) and same(whole(tmp_path / "b.viri"), sample[:1000])


def test_memory_does_not_grow_with_the_output(sample):
    dp.write(os.devnull, sample[:1], format="bullet")
    tracemalloc.start()
    report = dp.write(os.devnull, [sample] * 10, format="bullet", threads=2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20 << 20 < report["bytes"] / 5
