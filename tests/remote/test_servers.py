"""Credentials, redirects, mirrors and waits, on plain web servers."""

import email.utils
import itertools
import json
import math
import time
import zipfile

import fsspec
import pytest

import datapipe as dp
from datapipe.errors import RunError
from tests.remote.helpers import scores

MIB = 1 << 20


def rest_of(blocks):
    return b"".join(block.score.tobytes() for block in blocks)


def test_a_header_goes_to_its_own_server_alone_and_follows_no_redirect(served, server, new_server, monkeypatch):
    (path, url), storage, other = served("bin"), new_server(), new_server()
    monkeypatch.setenv("DATAPIPE_HTTP_HEADERS", json.dumps({server.url: {"Authorization": "hush", "X-Key": "hush"}}))
    server.allows = lambda handler: handler.headers["X-Key"] == handler.headers["Authorization"] == "hush"
    server.redirect = lambda path: path != "/" and storage.url + path
    assert scores([url, f"{server.url}/*.bin", f"{other.url}/a.bin"]) == scores(path) * 3
    assert not storage.credentials and not other.credentials


def test_an_archive_on_a_server_gets_that_servers_headers_alone(served, server, monkeypatch):
    path, _ = served("bin")
    with zipfile.ZipFile(path.with_name("archive"), "w") as archive:
        archive.write(path, "a.bin")
    monkeypatch.setitem(fsspec.config.conf, "http", {"headers": {"Authorization": "for another"}})
    monkeypatch.setenv("DATAPIPE_HTTP_HEADERS", json.dumps({server.url: {"X-Key": "hush"}}))
    assert scores(f"zip://a.bin::{server.url}/archive", format="bin") == scores(path)
    assert scores(f"zip://*.bin::{server.url}/archive", format="bin") == scores(path)
    assert server.credentials == {"hush"}


def test_a_password_follows_a_redirect_only_on_its_own_server(served, server, new_server):
    (path, url), storage = served("bin"), new_server()
    server.allows = lambda handler: handler.headers["Authorization"]
    server.redirect = {"/near.bin": "/a.bin", "/far.bin": f"{storage.url}/a.bin"}.get
    for name in ("near.bin", "far.bin"):
        assert scores(url.replace("//", "//me:hush@").replace("a.bin", name)) == scores(path)
        assert server.paths.count(f"/{name}") == 1
    assert not storage.credentials


def test_a_header_that_names_no_server_is_not_sent_and_the_refusal_says_so(served, server, monkeypatch):
    path, url = served("bin")
    headers = {"headers": {"Authorization": "hush"}}
    monkeypatch.setitem(fsspec.config.conf, "http", headers | {"client_kwargs": headers})
    assert scores([url, f"{server.url}/"]) == scores(path) * 2 and not server.credentials
    server.fault = lambda: 401
    with pytest.raises(dp.DataError, match=rf"""401.*set DATAPIPE_HTTP_HEADERS='{{"{server.url}".*FSSPEC_HTTP"""):
        dp.read(url)


@pytest.mark.parametrize("text", ["hush", '{"Authorization": "hush"}', '{"https://a": {"X-Key": ["hush"]}}', "[]"])
def test_headers_in_a_wrong_form_are_named_but_not_shown(text, served, monkeypatch):
    monkeypatch.setenv("DATAPIPE_HTTP_HEADERS", text)
    with pytest.raises(RunError, match="DATAPIPE_HTTP_HEADERS must be JSON such as") as caught:
        dp.read(served("bin")[1])
    assert "hush" not in str(caught.value)


def test_an_unknown_authority_is_an_error_at_once(trusted, new_server, monkeypatch):
    monkeypatch.delenv("SSL_CERT_FILE")
    server = new_server(tls=trusted)
    for name in ("a.bin", "*.bin"):
        with pytest.raises(dp.DataError, match=r"the request failed: .*certificate verify failed.*SSL_CERT_FILE"):
            dp.read(f"{server.url}/{name}")


def test_a_redirect_is_followed_again_only_when_its_signature_expires(served, server, new_server):
    (path, url), storage, signature = served("bin", 5 * MIB), new_server(), "%7e1"
    server.redirect = lambda path: f"{storage.url}{path}?signature={signature}"
    storage.allows = lambda handler: handler.path.endswith(signature)
    blocks, signature = dp.read(url), "%7e2"
    assert rest_of(blocks) == scores(path)
    assert server.paths == ["/a.bin", "/a.bin.seal", "/a.bin"]


def test_a_signature_that_holds_for_one_request_is_enough(served, server, new_server):
    (path, url), storage, numbers = served("bin", 2 * MIB), new_server(), itertools.count()
    server.redirect = lambda path: f"{storage.url}{path}?signature={next(numbers)}"
    storage.allows = lambda handler: storage.paths.count(handler.path) == 1
    assert scores(url) == scores(path)


def test_servers_that_take_turns_may_each_have_their_own_etag(served, server):
    path, url = served("bin", 5 * MIB)
    server.mirror = itertools.cycle("abc").__next__
    assert scores(url) == scores(path)


@pytest.mark.parametrize("is_same", [True, False])
def test_a_redirect_may_move_to_a_mirror_of_the_same_file(is_same, served, server, new_server, tmp_path):
    path, url = served("bin", 2 * MIB)
    (tmp_path / "mirror").mkdir()
    (tmp_path / "mirror" / "a.bin").write_bytes(path.read_bytes()[:: 1 if is_same else -1])
    first, second = new_server(), new_server(tmp_path / "mirror")
    server.redirect = lambda path: first.url + path
    blocks = dp.read(url)
    server.redirect, first.fault = lambda path: second.url + path, lambda: 404
    if is_same:
        assert rest_of(blocks) == scores(path)
    else:
        with pytest.raises(dp.DataError, match="changed during the run"):
            next(blocks)


@pytest.mark.parametrize(
    "headers",
    [
        lambda end: {"Retry-After": math.ceil(end - time.time())},
        lambda end: {"Retry-After": email.utils.formatdate(math.ceil(end), usegmt=True)},
        lambda end: {"RateLimit": f'"resolvers";r=0;t={math.ceil(end - time.time())}'},
    ],
)
def test_a_wait_holds_for_all_threads_is_shown_once_and_is_no_retry(headers, served, server, impatient):
    path, url = served("bin", 6 * MIB)
    blocks, end, before = dp.read(url), time.time() + 1.5, len(server.paths)
    server.fault = lambda: (429, headers(end)) if time.time() < end else None
    with pytest.warns(dp.DataWarning, match=rf"{server.url} .*asks for a wait of \d s") as shown:
        assert rest_of(blocks) == scores(path)
    assert len(shown) == 1 and len(server.paths) - before <= 2 * 7  # No block is refused twice.


def test_a_wait_of_more_than_ten_minutes_is_an_error_at_once(served, server):
    server.fault = lambda: (503, {"Retry-After": 3600})
    with pytest.raises(dp.DataError, match=r"a\.bin: the server asks for a wait of 3600 s, and the limit is 600 s"):
        dp.read(served("bin")[1])


def test_an_index_page_that_fails_for_a_while_loses_no_file(served, server):
    faults = iter([503, "hang up", "hang up"])
    server.fault = lambda: next(faults, None)
    url = served("bin")[1]
    assert dp.Source(f"{server.url}/").paths() == [url]
