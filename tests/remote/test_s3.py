import logging
import urllib.parse
import uuid

import boto3
import fsspec
import pytest
from moto.server import create_backend_app
from werkzeug.serving import make_server

import datapipe as dp
from tests.remote.helpers import converted_by_a_new_process, first_batches, scores

MIB = 1 << 20


class S3:
    """moto with one bucket. `fault()` may give a status and headers to answer with."""

    def __init__(self):
        self.requests, self.fault, self.bucket = [], lambda: None, uuid.uuid4().hex
        self._moto = create_backend_app("s3")

    def __call__(self, request, start_response):
        self.requests.append(request["REQUEST_METHOD"])
        if fault := self.fault():
            start_response(fault[0], [("Content-Length", "0"), *fault[1].items()])
            return []
        return self._moto(request, start_response)

    def put(self, key, content, **options):
        self.client.put_object(Bucket=self.bucket, Key=key, Body=content, **options)
        self.requests.clear()
        return f"s3://{self.bucket}/{key}"


@pytest.fixture
def new_s3(running, monkeypatch, caplog):
    def start(tls=None):
        s3 = S3()
        server = running(make_server("127.0.0.1", 0, s3, threaded=True, ssl_context=tls))
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http{'s' if tls else ''}://127.0.0.1:{server.port}")
        monkeypatch.setenv("AWS_ACCESS_KEY_ID", "me")
        monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "hush")
        s3.client = boto3.Session().client("s3", region_name="us-east-1")
        s3.client.create_bucket(Bucket=s3.bucket)
        return s3

    caplog.set_level(logging.ERROR, "werkzeug")
    fsspec.get_filesystem_class("s3").clear_instance_cache()  # An instance keeps the endpoint of an earlier test.
    return start


@pytest.fixture
def s3(new_s3):
    return new_s3()


@pytest.fixture
def path(tmp_path, encoded):
    (tmp_path / "a.binpack").write_bytes(encoded("binpack", 3 * MIB))
    return tmp_path / "a.binpack"


def test_batches_and_states_are_those_of_a_local_copy(s3, path):
    assert first_batches(s3.put("a.binpack", path.read_bytes())) == first_batches(path)


def test_a_range_takes_one_request(s3, path):
    assert scores(s3.put("a.binpack", path.read_bytes())) == scores(path)
    assert s3.requests.count("HEAD") == 1 and len(s3.requests) <= 9  # Three samples, the seal and four blocks.


def test_a_key_may_hold_any_character(s3, encoded, tmp_path, command):
    (path := tmp_path / "a.bin").write_bytes(encoded("bin"))
    command("check", "--seal", path)
    s3.put("run1/other.bin", b"")
    keys = ["run[1]/a#1.bin", "run[1]/b?c=d.bin", "run[1]/e[2] %41+.bin"]
    for key in keys:
        s3.put(f"{key}.seal", path.with_suffix(".bin.seal").read_bytes())
        url = s3.put(key, path.read_bytes())
        status, out, _ = command("check", url)
        assert status == 0 and url in out and "matches its seal" in out
    for pattern in ("run[1]/", "run[1]/*.bin"):
        assert dp.Source(f"s3://{s3.bucket}/{pattern}").paths() == [f"s3://{s3.bucket}/{key}" for key in keys]
    assert scores(f"s3://{s3.bucket}/run[1]/") == scores(path) * 3


def test_a_version_can_be_named(s3, path):
    s3.client.put_bucket_versioning(Bucket=s3.bucket, VersioningConfiguration={"Status": "Enabled"})
    version = s3.client.put_object(Bucket=s3.bucket, Key="a.binpack", Body=path.read_bytes())["VersionId"]
    assert scores(f"{s3.put('a.binpack', b'')}?{urllib.parse.urlencode({'versionId': version})}") == scores(path)


def test_a_file_that_is_replaced_is_an_error(s3, path):
    blocks = dp.read(s3.put("a.binpack", path.read_bytes()))
    s3.put("a.binpack", path.read_bytes()[::-1])
    with pytest.raises(dp.DataError, match="changed during the run"):
        next(blocks)


def test_missing_keys_are_an_error_at_once_that_says_what_to_set(s3, path, monkeypatch):
    url = s3.put("a.binpack", path.read_bytes(), ACL="public-read")
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    for named in (url, f"s3://{s3.bucket}/"):
        with pytest.raises(dp.DataError, match=r"^[^ ]*: Unable to locate .*AWS_ACCESS_KEY_ID.*FSSPEC_S3_ANON=true"):
            dp.read(named)
    monkeypatch.setitem(fsspec.config.conf, "s3", {"anon": "true"})
    assert scores(url) == scores(path)


def test_a_refusal_is_not_repeated(s3, path):
    url = s3.put("a.binpack", path.read_bytes())
    s3.fault = lambda: ("403 Forbidden", {})
    with pytest.raises(dp.DataError, match=r"answers 403.*set AWS_PROFILE"):
        dp.read(url)
    assert len(s3.requests) == 1
    with pytest.raises(dp.DataError, match=r"answers 403.*set AWS_PROFILE"):
        dp.read(f"s3://{s3.bucket}/*.binpack")


def test_failures_are_repeated_and_waits_obeyed(s3, path):
    blocks = dp.read(s3.put("a.binpack", path.read_bytes()))
    faults = iter([("500 Internal Error", {}), ("503 Slow Down", {"Retry-After": "1"})])
    s3.fault = lambda: next(faults, None)
    with pytest.warns(dp.DataWarning, match="asks for a wait of 1 s"):
        assert b"".join(block.score.tobytes() for block in blocks) == scores(path)


def test_a_failure_during_a_listing_loses_no_file(s3):
    urls = [s3.put(key, b"") for key in ("data/run1/a.bin", "data/run2/b.bin")]
    s3.put("data/run1/", b"")  # As the console marks a folder.
    for pattern in ("data/run*/*.bin", "data/*/*.bin", "data/**/*.bin"):
        for failing in range(5):
            s3.requests.clear()
            s3.fault = lambda failing=failing: len(s3.requests) == failing + 1 and ("500 Internal Error", {})
            assert dp.Source(f"s3://{s3.bucket}/{pattern}").paths() == urls


def test_a_bucket_is_read_over_tls(trusted, new_s3, encoded, tmp_path):
    url = new_s3(trusted).put("a.bin", encoded("bin", 2 * MIB))
    assert converted_by_a_new_process(url, tmp_path / "out.bin") == encoded("bin", 2 * MIB)
