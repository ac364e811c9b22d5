import json
import os
import random
import shutil
import struct
from pathlib import Path

import numpy as np
import pytest
import xxhash

import datapipe as dp
from datapipe.formats.table import load_format
from datapipe.io.seal import Seal
from tests.games import entries_of
from tests.platforms import needs_links

MIB = 1 << 20
FIXTURES = Path(__file__).parents[1] / "fixtures"


@pytest.fixture
def sealed(tmp_path, command):
    def seal(suffix, content):
        path = tmp_path / f"sealed.{suffix}"
        path.write_bytes(content)
        assert command("check", "--seal", path)[0] == 0
        return path

    return seal


def count(path, **options):
    return sum(map(len, dp.read(path, threads=1, **options)))


def flipped(content, bit):
    changed = bytearray(content)
    changed[bit // 8] ^= 1 << bit % 8
    return bytes(changed)


def seal_bytes(content, ends, version=1):
    """A seal made from the manual's description alone."""
    sums = [xxhash.xxh3_64_intdigest(content[start:end]) for start, end in zip([0, *ends], ends, strict=False)]
    body = b"DATASEAL" + struct.pack(f"<{3 + 2 * len(ends)}Q", version, len(content), len(ends), *ends, *sums)
    return body + struct.pack("<Q", xxhash.xxh3_64_intdigest(body))


@pytest.mark.parametrize("suffix", ["binpack", "bin", "plain", "viri", "plain.gz", "binpack.zst"])
def test_a_sealed_file_delivers_nothing_after_any_change(suffix, encoded, sealed, survivors):
    content, chance = encoded(suffix), random.Random(1)
    path = sealed(suffix, content)
    bits = [*range(96), *chance.sample(range(8 * len(content)), 60), 8 * len(content) - 1]
    cuts = [0, 1, len(content) // 2, len(content) - 1]
    for changed in [*(flipped(content, bit) for bit in bits), *(content[:cut] for cut in cuts)]:
        path.write_bytes(changed)
        with pytest.raises(dp.DataError, match=r"sealed\..*offset 0: .*does not match its seal.*--seal --force"):
            next(dp.read(path, threads=1))
        assert survivors(path) == []


@pytest.mark.parametrize("suffix", ["binpack", "bin", "plain", "plain.gz", "binpack.zst"])
def test_changes_that_leave_a_valid_file_are_caught(suffix, encoded, sealed):
    content = encoded(suffix)
    path = sealed(suffix, content * 2)
    for changed in (content, content * 3):
        path.write_bytes(changed)
        with pytest.raises(dp.DataError, match=f"has {len(changed)} bytes, and had {2 * len(content)} when sealed"):
            count(path)


@pytest.mark.parametrize("suffix", ["binpack", "bin", "plain"])
def test_damage_costs_only_the_segments_that_it_touches(suffix, encoded, sealed, command):
    segment = load_format(suffix).segment_bytes
    content = encoded(suffix, 3 * segment)
    path = sealed(suffix, content)
    whole, most = count(path), 100_000 if suffix == "binpack" else 2.1 * segment  # Damage near a cut can move it.
    for at in (segment - 1, segment, segment + 20, 2 * segment + 3000, len(content) - 1):
        path.write_bytes(flipped(content, 8 * at))
        status, out, _ = command("check", path, "--json")
        (report,) = json.loads(out)["files"]
        (damage,) = report["damage"]
        assert status == 1
        assert damage["start"] <= at < damage["end"] <= damage["start"] + most
        assert report["positions"] == pytest.approx(whole * (1 - report["damaged_bytes"] / len(content)), rel=0.01)


def test_a_cut_at_the_end_of_a_segment_is_caught(reference, sealed):
    content = reference.read_bytes()
    path = sealed("binpack", content * 3)
    path.write_bytes(content * 2)
    with pytest.raises(dp.DataError, match=f"offset {2 * len(content)}: .*seal"):
        count(path)
    with pytest.warns(dp.DataWarning):
        assert count(path, on_error="skip") == 2 * 434_921


def test_a_huge_chunk_is_sealed_too(encoded, sealed, command):
    payload = encoded("binpack")[8:] * 800
    content = b"BINP" + struct.pack("<I", len(payload)) + payload
    assert len(content) > 2 * MIB
    path = sealed("binpack", content)
    assert count(path) == 800 * count(sealed("plain", encoded("plain")))
    for at in (5, 8 + 27, len(content) - len(encoded("binpack")) + 8 + 27):  # The size, and two stems' scores.
        path.write_bytes(flipped(content, 8 * at))
        with pytest.raises(dp.DataError, match="seal"):
            count(path)
    path.write_bytes(content[:100] + bytes(100) + content[200:])
    assert f"({len(content):,} bytes), 0 sound positions" in command("check", path)[1]


@pytest.mark.parametrize("suffix", ["binpack", "bin", "plain.zst"])
def test_a_seal_with_other_ranges_is_verified_all_the_same(suffix, encoded, tmp_path):
    content, path = encoded(suffix, 100_000 if "." in suffix else 2 * MIB), tmp_path / f"a.{suffix}"
    path.write_bytes(content)
    whole = count(path)
    for ends in ([len(content)], [*range(33_333, len(content), 33_333), len(content)]):
        Path(f"{path}.seal").write_bytes(seal_bytes(content, ends))
        path.write_bytes(content)
        assert count(path) == whole
        path.write_bytes(flipped(content, 4 * len(content)))
        with pytest.raises(dp.DataError, match="seal"):
            count(path)


def test_a_seal_outlives_a_change_of_segment_size(encoded, sealed, monkeypatch):
    path = sealed("bin", encoded("bin", 2 * MIB))
    whole = count(path)
    monkeypatch.setattr(load_format("bin"), "segment_bytes", 1 << 18)
    assert count(path) == whole


@pytest.mark.skipif(os.name == "nt", reason="a file there has no holes unless it is marked sparse")
def test_a_sealed_file_of_100_gb_is_read_without_a_pass_through_it(encoded, games, tmp_path):
    content, size = encoded("binpack", 2 * MIB), 100 << 30
    ends = [len(content), *range(3 * MIB, size + 1, MIB)]
    sums = [xxhash.xxh3_64_intdigest(content), *[0] * (len(ends) - 1)]
    (path := tmp_path / "huge.binpack").write_bytes(content)
    try:
        os.truncate(path, size)  # A hole, which takes no space here, but would in a copy of the folder.
        Seal(np.array(ends), np.array(sums, np.uint64)).save(str(path))
        assert entries_of([next(dp.read(path, threads=1))[: len(games)]]) == games
    finally:
        os.truncate(path, 0)


def test_the_written_seal_is_the_documented_one(encoded, sealed):
    content = encoded("binpack")
    assert Path(f"{sealed('binpack', content)}.seal").read_bytes() == seal_bytes(content, [len(content)])
    assert Path(f"{sealed('plain', b'')}.seal").read_bytes() == seal_bytes(b"", [])


def test_a_seal_of_version_1_is_still_verified(tmp_path):
    for name in ("sealed-v1.binpack", "sealed-v1.binpack.seal"):
        shutil.copy(FIXTURES / name, tmp_path)
    path = tmp_path / "sealed-v1.binpack"
    assert [entry.score for entry in entries_of(dp.read(path))] == [-150]
    path.write_bytes(flipped(path.read_bytes(), 8 * 35))
    with pytest.raises(dp.DataError, match="does not match its seal"):
        count(path)


def test_a_damaged_or_later_seal_is_refused(encoded, sealed):
    content = encoded("binpack")
    path = sealed("binpack", content)
    seal = Path(f"{path}.seal")
    good = seal.read_bytes()
    for bad in [*(flipped(good, bit) for bit in range(8 * len(good))), *(good[:n] for n in range(len(good))), good * 2]:
        seal.write_bytes(bad)
        with pytest.raises(dp.DataError, match=r"binpack\.seal: .*delete it"):
            dp.read(path)
    seal.write_bytes(seal_bytes(content, [len(content)], version=2))
    with pytest.raises(dp.DataError, match="version 2 needs a later datapipe"):
        dp.read(path)


def test_only_force_replaces_a_seal_and_only_for_a_sound_file(encoded, sealed, command):
    content = encoded("binpack")
    path = sealed("binpack", content)
    seal = Path(f"{path}.seal").read_bytes()
    path.write_bytes(content[:-1])
    assert command("check", "--seal", "--force", path)[0] == 1
    path.write_bytes(content * 2)
    assert command("check", "--seal", path)[0] == 1
    assert Path(f"{path}.seal").read_bytes() == seal
    assert command("check", "--seal", "--force", path)[0] == 0
    assert "matches its seal" in command("check", path)[1]


@needs_links
def test_a_link_has_the_seal_of_its_target_until_it_is_overwritten(encoded, sealed, tmp_path, command):
    link, other = tmp_path / "link.binpack", tmp_path / "other.binpack"
    other.write_bytes(encoded("binpack") * 2)
    for overwrite in (lambda: dp.write(link, dp.read(other)), lambda: command("convert", other, link, "--force")):
        path = sealed("binpack", encoded("binpack"))
        link.unlink(missing_ok=True)
        link.symlink_to(path)
        assert "matches its seal" in command("check", link)[1]
        overwrite()
        assert count(path) == count(link) == count(other)


def test_seals_among_a_shells_files_are_not_read_as_data(encoded, sealed, tmp_path, games):
    sealed("binpack", encoded("binpack"))
    assert count(sorted(tmp_path.iterdir())) == count(tmp_path / "*") == len(games)


@pytest.mark.parametrize("suffix", ["binpack", "plain.zst"])
def test_a_stream_verifies_the_seal_and_is_not_changed_by_it(suffix, encoded, tmp_path, command):
    path, content = tmp_path / f"a.{suffix}", encoded(suffix, 150_000)
    path.write_bytes(content)

    def scores():
        with dp.Stream(path, features=None, match=None).open(epochs=1, threads=2) as batches:
            return [batch.score.tobytes() for batch in batches], batches.state() | {"seals": None}

    before = scores()
    command("check", "--seal", path)
    assert scores() == before
    path.write_bytes(flipped(content, 8 * 35))
    with pytest.raises(dp.DataError, match="seal"):
        scores()
