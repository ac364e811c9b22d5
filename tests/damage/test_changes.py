import os
import shutil

import pytest

import datapipe as dp
from datapipe.files.file import open_files
from datapipe.runtime.arena import Arena


def replace(path, content):
    """As rsync does, with the same size and even the same time."""
    other = path.with_name("other")
    other.write_bytes(content)
    shutil.copystat(path, other)
    os.replace(other, path)


def patch(path, content):
    with path.open("r+b") as file:
        file.seek(len(content) // 3)
        file.write(b"1")


def rewrite_keeping_the_time(path, content):
    before = path.stat()
    path.write_bytes(content[::-1])
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


HARMS = {
    "replaced": replace,
    "written to": patch,
    "rewritten": lambda path, content: path.write_bytes(content[::-1] + b"longer"),
    "was rewritten": rewrite_keeping_the_time,
    "shrank": lambda path, content: os.truncate(path, len(content) - 1),
    "removed": lambda path, _: path.unlink(),
}


@pytest.mark.parametrize("suffix", ["binpack", "plain.gz", "plain.zst"])
@pytest.mark.parametrize("how", HARMS)
def test_a_file_that_changes_is_an_error_and_not_damage(suffix, how, encoded, tmp_path):
    if how in ("replaced", "was rewritten") and os.name == "nt":
        pytest.skip("Windows keeps no time that a program cannot set")
    path, content = tmp_path / f"a.{suffix}", encoded(suffix)
    path.write_bytes(content)
    os.utime(path, (1e9, 1e9))
    blocks, written = dp.read(path, on_error="skip", threads=1), path.stat().st_ctime_ns
    while os.name != "nt" and path.stat().st_ctime_ns == written:  # Wait for the file system's clock to tick.
        path.chmod(0o644)
    HARMS[how](path, content)
    with pytest.raises(dp.DataError, match=rf"a\.{suffix}: the file changed during the run: .*{how}"):
        next(blocks)


@pytest.mark.parametrize("suffix", ["binpack", "bin", "plain.gz", "plain.zst"])
def test_a_file_that_only_grew_is_read_to_its_size_at_opening(suffix, encoded, games, tmp_path):
    path = tmp_path / f"a.{suffix}"
    path.write_bytes(encoded(suffix))
    blocks = dp.read(path, threads=1)
    with path.open("ab") as file:
        file.write(encoded(suffix) + b"half")
    assert sum(map(len, blocks)) == len(games)


def test_other_permissions_and_a_new_link_are_no_change(encoded, games, tmp_path):
    path = tmp_path / "a.binpack"
    path.write_bytes(encoded("binpack"))
    blocks = dp.read(path, threads=1)
    path.chmod(0o600)
    os.link(path, tmp_path / "link")
    assert sum(map(len, blocks)) == len(games)


def test_the_fingerprint_is_the_one_in_old_states_and_outlives_the_file(tmp_path):
    files = []
    for size in (0, 100, 5000, 20_000):
        path = tmp_path / "a.bin"
        path.write_bytes(bytes(number * number % 251 for number in range(size)))
        files += open_files([dp.Source(path)], Arena())
        path.unlink()
    assert [file.fingerprint for file in files] == [
        "6f413337ee5d6798",
        "f6fdbb638cc86913",
        "efa10287080e4739",
        "8a58ed5c77076623",
    ]
