import contextlib
import os
import ssl
import threading
import time

import fsspec
import pytest

from tests.damage.conftest import encoded, games  # noqa: F401
from tests.remote.hub_server import Hub
from tools.range_server import RangeHandler, RangeServer


class Handler(RangeHandler):
    """Notes the requests, and misbehaves as the server's `fault()` says for each: a word, a status, or a status and
    headers. `redirect(path)` may give a location, and `allows(handler)` may refuse a request."""

    fault = None

    def do_GET(self):
        server = self.server
        server.paths.append(self.path)
        server.credentials.update(filter(None, (self.headers["Authorization"], self.headers["X-Key"])))
        self.fault = server.fault()
        if not server.allows(self):
            return self.send_empty(403, {})
        if location := server.redirect(self.path):
            return self.send_empty(302, {"Location": location})
        if isinstance(self.fault, tuple):
            return self.send_empty(*self.fault)
        if isinstance(self.fault, int):
            return self.send_error(self.fault)
        if self.fault in ("hang up", "stall"):
            self.close_connection = True
            return time.sleep(2 if self.fault == "stall" else 0)
        if self.fault in ("no ranges", "no ranges, cut", "no length"):
            del self.headers["Range"]
        return super().do_GET()

    def send_empty(self, status, headers):
        self.send_response(status)
        for name, value in {**headers, "Content-Length": 0}.items():
            super().send_header(name, value)
        self.end_headers()

    def send_header(self, name, value):
        if (self.fault, name) == ("no length", "Content-Length"):
            name, value = "Connection", "close"
        super().send_header(name, value)

    def etag(self, status):
        return f'"{status.st_mtime_ns}{self.server.mirror()}"'

    def copyfile(self, source, output):
        self.close_connection |= self.fault == "no ranges, cut"
        output.write(source.read(1000 if self.fault == "no ranges, cut" else -1))

    def send_range(self, path, start, end):
        self.server.ranges.append((start, end))
        half = (end - start + 1) // 2
        self.close_connection = self.fault == "cut"
        start += self.fault == "shifted" and start > 0
        super().send_range(path, start, start + half if self.fault == "short" else end, half * self.close_connection)


@pytest.fixture(autouse=True)
def loopback_only(monkeypatch, tmp_path_factory):
    """No client finds this machine's credentials, proxies or endpoints."""
    for name in list(os.environ):
        if name.upper().endswith("_PROXY") or name.startswith(("HF_", "HUGGING", "AWS_", "FSSPEC_", "DATAPIPE_REMOTE")):
            monkeypatch.delenv(name)
    home = tmp_path_factory.mktemp("home")
    settings = {"HF_HOME": home, "AWS_CONFIG_FILE": home / "none", "AWS_SHARED_CREDENTIALS_FILE": home / "none"}
    settings |= {"BOTO_CONFIG": home / "none", "AWS_EC2_METADATA_DISABLED": "true", "HF_HUB_DISABLE_TELEMETRY": 1}
    for name, value in settings.items():
        monkeypatch.setenv(name, str(value))
    monkeypatch.delenv("DATAPIPE_HTTP_HEADERS", raising=False)
    for protocol in list(fsspec.config.conf):
        monkeypatch.delitem(fsspec.config.conf, protocol)


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setenv("DATAPIPE_RETRY_SECONDS", "1")


@pytest.fixture
def trusted(tmp_path_factory, monkeypatch):
    """A server's context, from an authority that new processes trust."""
    import trustme

    authority, path = trustme.CA(), tmp_path_factory.mktemp("authority") / "ca.pem"
    authority.cert_pem.write_to_path(path)
    monkeypatch.setenv("SSL_CERT_FILE", str(path))
    monkeypatch.setenv("AWS_CA_BUNDLE", str(path))
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    return context


@pytest.fixture
def running():
    """Serve with a server until the test ends."""
    with contextlib.ExitStack() as stack:

        def run(server):
            stack.enter_context(server)
            threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
            stack.callback(server.shutdown)
            return server

        yield run


@pytest.fixture
def new_server(tmp_path, running):
    def start(folder=tmp_path, tls=None):
        server = RangeServer(folder, handler=Handler)
        server.ranges, server.paths, server.credentials = [], [], set()
        server.fault, server.mirror, server.redirect, server.allows = lambda: None, str, lambda _: None, bool
        server.asked_bytes = lambda: sum(end - start for start, end in server.ranges)
        if tls:
            server.use_tls(tls)
        return running(server)

    return start


@pytest.fixture
def server(new_server):
    """It serves `tmp_path`."""
    return new_server()


@pytest.fixture
def served(server, tmp_path, encoded):  # noqa: F811
    """Put a file on the server, and give its path and its URL."""

    def serve(suffix, size=1, name="a"):
        (path := tmp_path / f"{name}.{suffix}").write_bytes(encoded(suffix, size))
        return path, f"{server.url}/{path.name}"

    return serve


@pytest.fixture
def new_hub(tmp_path, new_server, running, monkeypatch):
    def start(tls=None):
        hub = Hub(tmp_path, new_server(tls=tls))
        if tls:
            hub.use_tls(tls)
        monkeypatch.setenv("HF_ENDPOINT", hub.url)
        from huggingface_hub import constants  # It has read the environment for good if an earlier test imported it.

        monkeypatch.setattr(constants, "HF_TOKEN_PATH", os.path.join(os.environ["HF_HOME"], "token"))
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
        return running(hub)

    return start


@pytest.fixture
def hub(new_hub):
    return new_hub()
