import contextlib
import io
import itertools
import json
import random
import struct
from pathlib import Path

import pytest
import xxhash
import zstandard

import datapipe as dp
from datapipe.files.file import open_files
from datapipe.io.sink import Sink
from datapipe.runtime.arena import Arena
from tests.damage.test_seals import seal_bytes

MIB = 1 << 20
FIXTURES = Path(__file__).parents[1] / "fixtures"


def ours(content, threads=1, step=100_001, finish=True):
    sink = Sink(file := io.BytesIO(), "a", ".zst", threads)
    for at in range(0, len(content), step):
        sink.write(content[at : at + step])
    if finish:
        sink.finish()
    return file.getvalue()


def theirs(content, step):
    """From the format's description alone, with the checksums in the table and no sizes in the frames."""
    parts = [content[at : at + step] for at in range(0, len(content), step)]
    frames = [zstandard.ZstdCompressor(write_content_size=False).compress(part) for part in parts]
    table = b"".join(
        struct.pack("<III", len(frame), len(part), xxhash.xxh64_intdigest(part) % 2**32)
        for frame, part in zip(frames, parts, strict=True)
    )
    table += struct.pack("<IBI", len(frames), 0x80, 0x8F92EAB1)
    return b"".join(frames) + struct.pack("<II", 0x184D2A5E, len(table)) + table


def opened(path, content):
    path.write_bytes(content)
    return open_files([dp.Source(path)], Arena())[0]


def scores(path, **options):
    return b"".join(block.score.tobytes() for block in dp.read(path, threads=1, **options))


@pytest.mark.parametrize("size", [0, 1, MIB, 5 * MIB + 3])
def test_the_table_is_as_the_format_describes_and_threads_do_not_show(size):
    content = (random.Random(1).randbytes(999) * (size // 999 + 1))[:size]
    packed = ours(content)
    assert packed == ours(content, threads=3, step=MIB)
    count, flags, magic = struct.unpack("<IBI", packed[-9:])
    table, at, parts = packed[-17 - 8 * count :], 0, []
    assert (flags, magic, *struct.unpack_from("<II", table)) == (0, 0x8F92EAB1, 0x184D2A5E, len(table) - 8)
    for stored, unpacked in struct.iter_unpack("<II", table[8:-9]):
        parts.append(zstandard.decompress(packed[at : at + stored]))
        assert len(parts[-1]) == unpacked
        at += stored
    assert b"".join(parts) == content and at + len(table) == len(packed)


def test_an_unfinished_output_is_seen_to_be_cut(encoded, tmp_path):
    (tmp_path / "a.bullet.zst").write_bytes(ours(encoded("bullet", 3 * MIB), finish=False))
    with pytest.raises(dp.DataError, match="truncated: the file ends inside a zstd frame"):
        scores(tmp_path / "a.bullet.zst")


@pytest.mark.parametrize("pack", [ours, lambda content: theirs(content, 777_777)], ids=["ours", "theirs"])
@pytest.mark.parametrize("suffix", ["binpack", "plain", "bin"])
def test_any_segment_is_that_of_the_uncompressed_file(suffix, pack, encoded, tmp_path):
    content = encoded(suffix, 5 * MIB)
    bare, packed = opened(tmp_path / f"a.{suffix}", content), opened(tmp_path / f"a.{suffix}.zst", pack(content))
    assert not packed.sequential and packed.segment_count == bare.segment_count
    for index in reversed(range(bare.segment_count)):
        wanted, found = bare.load(index), packed.load(index)
        assert (found.parts(), found.faults) == (wanted.parts(), [])
        assert found.data.tobytes() == wanted.data.tobytes()


def test_joined_files_and_huge_frames_are_read_in_order(encoded, tmp_path):
    content, path = encoded("bin", 3 * MIB), tmp_path / "a.bin.zst"
    (tmp_path / "a.bin").write_bytes(content * 2)
    for packed in (ours(content) * 2, theirs(content * 2, 5 * MIB)):
        assert opened(path, packed).sequential
        assert scores(path) == scores(tmp_path / "a.bin")


@pytest.mark.parametrize("pack", [ours, lambda content: theirs(content, MIB // 4)], ids=["ours", "theirs"])
def test_no_flipped_bit_changes_what_is_read(pack, encoded, tmp_path):
    path, packed = tmp_path / "a.bullet.zst", pack(encoded("bullet", MIB // 4 + 1))
    path.write_bytes(packed)
    wanted, bits = scores(path), range(8 * len(packed))
    for bit in [*bits[-8 * 41 :: 3], *random.Random(2).sample(bits, 20)]:
        changed = bytearray(packed)
        changed[bit // 8] ^= 1 << bit % 8
        path.write_bytes(changed)
        with contextlib.suppress(dp.DataError):
            assert scores(path) == wanted


@pytest.mark.parametrize(("suffix", "seal"), [("binpack", False), ("plain", False), ("binpack", True)])
def test_damage_costs_only_what_lies_near_it(suffix, seal, encoded, games, tmp_path, command):
    content, path = encoded(suffix, 3 * MIB), tmp_path / f"a.{suffix}.zst"
    packed = bytearray(ours(content))
    path.write_bytes(packed)
    if seal:
        cuts = [len(packed) // 2 - 9, len(packed) // 2 + 9, len(packed)]
        path.with_name(f"{path.name}.seal").write_bytes(seal_bytes(bytes(packed), cuts))
    packed[len(packed) // 2] ^= 1
    path.write_bytes(packed)
    (report,) = json.loads(command("check", path, "--json")[1])["files"]
    (damage,) = report["damage"]
    assert ("does not match its seal" if seal else "cannot decompress") in damage["cause"]
    assert MIB // 2 < damage["start"] < damage["end"] < 2.1 * MIB
    sound = (len(content) - report["damaged_bytes"]) / len(encoded(suffix))
    assert report["positions"] == pytest.approx(sound * len(games), rel=0.01)


def test_a_fault_in_text_is_placed_by_its_line(encoded, tmp_path):
    content = encoded("plain", MIB + 99_999)
    (tmp_path / "a.plain.zst").write_bytes(ours(content + b"nonsense\n"))
    with pytest.raises(dp.DataError, match=f"line {len(content.splitlines()) + 1}: "):
        scores(tmp_path / "a.plain.zst")


def test_a_file_of_ours_that_has_lost_whole_frames_is_damaged(encoded, tmp_path):
    path, packed = tmp_path / "a.bullet.zst", ours(encoded("bullet", MIB))
    (count,) = struct.unpack("<I", packed[-9:-5])
    ends = list(itertools.accumulate(size for size, _ in struct.iter_unpack("<II", packed[-9 - 8 * count : -9])))
    for damaged in (*(packed[:end] for end in ends), packed[: ends[2]] + packed, packed[: ends[1]] + packed[ends[2] :]):
        path.write_bytes(damaged)
        with pytest.raises(dp.DataError, match=r"datapipe wrote this \.zst, and"):
            scores(path)


def test_the_zstd_library_reads_a_file_of_ours(encoded):
    content = encoded("bullet", MIB)
    assert zstandard.decompress(ours(content[:999])) == content[:999]
    with zstandard.open(io.BytesIO(ours(content))) as file:
        assert file.read(1000) + file.read() == content


@pytest.mark.parametrize("name", ["unmarked.plain.zst", "marked.plain.zst"])
def test_stored_files_of_each_kind_are_seekable(name):
    assert not open_files([dp.Source(FIXTURES / name)], Arena())[0].sequential
    assert scores(FIXTURES / name) == scores(FIXTURES / "three-positions.plain")
