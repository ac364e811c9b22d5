import gzip
import itertools
import json
import os
import random
import struct
import sys
import threading
import traceback

import fsspec
import pytest

import datapipe as dp
from datapipe.errors import RunError
from datapipe.files.file import compile_decoders, open_files
from datapipe.runtime.arena import Arena
from tests.remote.helpers import scores

MIB = 1 << 20


def opened(path):
    files = open_files([dp.Source(path)], Arena())
    compile_decoders(files)
    return files[0]


@pytest.mark.parametrize("suffix", ["binpack", "plain", "plain.zst", "plain.gz", "plain.zip"])
def test_a_url_gives_what_the_file_gives(suffix, served, server, tmp_path):
    path, url = served(suffix.partition(".")[0], 2 * MIB + 1)
    if "." in suffix:
        dp.write(tmp_path / f"b é.{suffix}", dp.read(path))
        path, url = tmp_path / f"b é.{suffix}", f"{server.url}/b é.{suffix}"
    assert scores(url) == scores(path)
    assert (opened(url).fingerprint, opened(url).sequential) == (opened(path).fingerprint, opened(path).sequential)


def test_an_empty_file_has_no_positions(server, tmp_path):
    (tmp_path / "a.bin").touch()
    assert scores(f"{server.url}/a.bin") == b"" and not opened(f"{server.url}/a.bin").is_pipe


def test_errors_and_short_replies_change_nothing(served, server):
    path, url = served("binpack", 3 * MIB)
    faults = itertools.cycle([503, "cut", None, "short", "hang up", "cut", 429, None, "short", "shifted", None])
    server.fault = lambda: next(faults)
    assert scores(url) == scores(path)


def test_a_server_that_cuts_every_reply_still_gets_the_file_across(served, server):
    path, url = served("bin")
    server.fault = lambda: "cut"
    assert scores(url) == scores(path)


def test_announced_segments_are_fetched_together_and_before_they_are_loaded(served, server):
    path, url = served("plain", 4 * MIB)
    file, together = opened(url), threading.Barrier(3, timeout=60)  # Two requests, and this thread.
    waits = iter([together.wait] * 2)
    server.fault = lambda: str(next(waits, str)())
    file.announce(0)
    file.announce(3)
    together.wait()
    assert [file.load(index).data.tobytes() for index in (3, 0)] == [
        opened(path).load(i).data.tobytes() for i in (3, 0)
    ]
    assert server.asked_bytes() < 2.5 * MIB


def test_a_segment_of_a_file_of_100_gb_takes_a_few_small_requests(server, tmp_path, request):
    if sys.platform == "win32":
        pytest.skip("a file there has no holes unless it is marked sparse")
    chunk, size = b"BINP" + struct.pack("<I", MIB + 99) + random.Random(1).randbytes(MIB + 99), 100 << 30
    request.addfinalizer((tmp_path / "a.binpack").unlink)  # pytest keeps its folders, and a copy would fill the holes.
    with (tmp_path / "a.binpack").open("wb") as file:
        file.truncate(size)
        file.seek(size // 2 - 2 * MIB + 12345)
        file.write(chunk * 4)
    assert opened(f"{server.url}/a.binpack").load(size // 2 // MIB).data[:-64].tobytes() == chunk[8:]
    assert len(server.paths) <= 10 and server.asked_bytes() < 3.2 * MIB


@pytest.mark.parametrize("fault", [None, "no ranges"])
@pytest.mark.parametrize("suffix", ["bin", "plain.zst"])
def test_a_seal_is_verified(suffix, fault, served, server, command):
    path, url = served(suffix)
    server.fault = lambda: fault
    command("check", "--seal", path)
    assert "matches its seal" in command("check", f"{url}?key=1")[1]
    assert f"/{path.name}.seal?key=1" in server.paths
    sound = path.read_bytes()
    for changed in (sound[:32] + bytes([sound[32] ^ 1]) + sound[33:], sound * 2, sound[:-40]):
        path.write_bytes(changed)
        with pytest.raises(dp.DataError, match="does not match its seal"):
            scores(url)


def test_a_server_without_ranges_is_read_like_a_pipe(served, server, tmp_path):
    path, url = served("plain", 2 * MIB)
    (tmp_path / "a.plain.gz").write_bytes(gzip.compress(path.read_bytes(), 1))
    server.fault = lambda: "no ranges"
    assert opened(url).is_pipe
    assert scores(url) == scores(f"{url}.gz") == scores(path)
    blocks = dp.read(url, on_error="skip")
    server.fault = lambda: "no ranges, cut"
    with pytest.raises(dp.DataError, match=r"a\.plain: offset 0: the transfer broke off"):
        next(blocks)


def test_a_reply_whose_end_does_not_show_is_read_only_with_a_seal(served, server, command):
    path, url = served("bin")
    server.fault, wanted = lambda: "no length", scores(path)
    with pytest.raises(dp.DataError, match=r"a\.bin: .*neither a length nor chunks.*--seal"):
        scores(url)
    command("check", "--seal", path)
    assert scores(url) == wanted
    os.truncate(path, 400)  # Ten whole records.
    with pytest.raises(dp.DataError, match="does not match its seal"):
        scores(url)


@pytest.mark.parametrize(
    ("harm", "words"),
    [
        (lambda path: os.utime(path, (1e9, 1e9)), "another version"),
        (lambda path: os.truncate(path, 40), "had .* bytes and has 40"),
        (lambda path: os.truncate(path, 0), "shrank"),
        (os.remove, "removed"),
    ],
)
def test_a_file_that_changes_is_an_error(harm, words, served):
    path, url = served("bin")
    blocks = dp.read(url, on_error="skip")
    harm(path)
    with pytest.raises(dp.DataError, match=rf"a\.bin: the file changed during the run: .*{words}"):
        next(blocks)


@pytest.mark.parametrize(
    ("fault", "words"),
    [(503, "gave up.*answers 503"), ("hang up", "gave up"), ("stall", "gave up.*Timeout"), (403, "answers 403")],
)
def test_a_server_that_stays_down_is_an_error_without_the_tokens(fault, words, served, server, impatient):
    url = served("bin")[1].replace("//", f"//me:{(token := 'hush')}@") + f"?key={token}"
    blocks = dp.read(url, on_error="skip")
    server.fault, before = lambda: fault, len(server.paths)
    with pytest.raises(dp.DataError, match=rf"^http://127.0.0.1:\d+/a\.bin: .*{words}") as caught:
        next(blocks)
    assert token not in "".join(traceback.format_exception(caught.value))
    assert len(server.paths) - before <= (1 if fault == 403 else 16)


def test_what_cannot_be_opened_is_an_error_without_the_tokens(served, server, command, tmp_path):
    (tmp_path / "a.bin").write_bytes(b"x" * 40)
    (tmp_path / "a.what").touch()
    for url, words in [
        (f"{server.url}/none.bin", "answers 404"),
        (f"{server.url}/a.what", "unknown suffix"),
        (f"{server.url}/a.bin", "offset 0"),
        (f"{server.url}/*.viri", "no file matches"),
        ("http://127.0.0.1:port/a.bin", "request failed"),
        ("nonsense://127.0.0.1/a.bin", "Protocol not known"),
        ("memory://none.bin", "no such file"),
    ]:
        status, out, errors = command("convert", url.replace("//", "//me:hush@") + "?key=hush", tmp_path / "out.bin")
        assert status == 1 and words in errors and "hush" not in out + errors


def test_a_url_is_not_written(server):
    with pytest.raises(RunError, match=r"a\.bin: a URL can only be read"):
        dp.write(f"{server.url}/a.bin?key=1", [])


def test_a_missing_extra_is_named(server, monkeypatch):
    monkeypatch.setitem(sys.modules, "aiohttp", None)
    monkeypatch.delitem(sys.modules, "datapipe.io.remote.http", raising=False)
    with pytest.raises(RunError, match=r'needs aiohttp: from a clone, run pip install "\.\[remote\]"'):
        dp.read(f"{server.url}/a.bin")


def test_a_pattern_or_a_folder_lists_the_servers_files(served, server, command):
    urls = [served("bin", name=name)[1] for name in ("a", "b", "c")]
    command("check", "--seal", served("bin")[0])
    assert dp.Source(f"{server.url}/").paths() == urls
    assert dp.Source(f"{server.url}/*.bin?key=1").paths() == [f"{url}?key=1" for url in urls]
    report = json.loads(command("check", f"{server.url}/*.bin?key=1", "--json")[1])
    assert [(file["path"], file["seal"]) for file in report["files"]] == [
        *zip(urls, ["present", "none", "none"], strict=True)
    ]


def test_other_file_systems_of_fsspec_work_alike(encoded, tmp_path, command):
    (path := tmp_path / "a.plain").write_bytes(encoded("plain", 2 * MIB))
    command("check", "--seal", path)
    memory, folder = fsspec.filesystem("memory"), f"memory://{tmp_path.name}"
    memory.put(f"{tmp_path}/", folder, recursive=True)
    try:
        assert scores(f"{folder}/") == scores(f"{folder}/*.plain") == scores(path.as_uri()) == scores(path)
        assert opened(f"{folder}/a.plain").seal
        with pytest.raises(dp.DataError, match="is a folder; end its URL with /"):
            opened(folder)
        blocks = dp.read(f"{folder}/a.plain")
        memory.pipe(f"{folder}/a.plain", path.read_bytes()[::-1])
        with pytest.raises(dp.DataError, match="changed during the run"):
            next(blocks)
    finally:
        memory.rm(folder, recursive=True)


@pytest.fixture
def cache(server, tmp_path, monkeypatch):
    monkeypatch.setenv("DATAPIPE_REMOTE_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def test_the_cache_spares_the_server_even_under_another_token(served, server, cache):
    path, url = served("bin", 3 * MIB)
    assert scores(f"{url}?key=hush") == scores(path)
    assert server.asked_bytes() < path.stat().st_size + 20_000
    assert not [block for block in cache.iterdir() if b"hush" in block.name.encode() + block.read_bytes()]
    server.ranges.clear()
    assert scores(f"{url}?key=other") == scores(path)
    assert server.asked_bytes() < 20_000


def test_the_cache_gives_nothing_that_is_damaged_or_stale(served, cache):
    path, url = served("bin", 2 * MIB)
    wanted = scores(url)
    first, second, _ = sorted(cache.iterdir())
    os.truncate(first, 1000)
    second.write_bytes(bytes(99) + second.read_bytes()[99:])
    assert scores(url) == wanted
    with path.open("r+b") as file:
        file.seek(40 * 1000 + 32)  # A score that no sample covers.
        file.write(b"\x7f\x01")
    os.utime(path, (1e9, 1e9))
    assert scores(url) == scores(path) != wanted


@pytest.mark.parametrize("limit", [1000, 2_500_000])
def test_the_cache_keeps_to_its_limit_and_to_its_own_files(limit, served, cache, monkeypatch):
    monkeypatch.setenv("DATAPIPE_REMOTE_CACHE_GB", str(limit / 1e9))
    cache.mkdir()
    (cache / "notes").touch()
    path, url = served("bin", 6 * MIB)
    assert scores(url) == scores(path)
    assert limit - 2 * MIB < sum(block.stat().st_size for block in cache.iterdir()) <= limit
    assert (cache / "notes").exists()


def test_a_wrong_setting_is_named(served, monkeypatch):
    monkeypatch.setenv("DATAPIPE_RETRY_SECONDS", "long")
    with pytest.raises(RunError, match="DATAPIPE_RETRY_SECONDS must be a number above 0, not 'long'"):
        dp.read(served("bin")[1])
