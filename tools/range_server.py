"""A web server on loopback that gives ranges of a folder's files after a delay. Tests and a benchmark use it."""

import contextlib
import os
import re
import ssl
import time
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any


class RangeHandler(SimpleHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: "RangeServer"

    def handle(self) -> None:
        with contextlib.suppress(ConnectionError, ssl.SSLError):  # A client may hang up at any time.
            super().handle()

    def log_message(self, *_: Any) -> None:
        pass

    def do_GET(self) -> None:
        time.sleep(self.server.delay)
        path = Path(self.translate_path(self.path))
        asked = re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", ""))
        if asked and path.is_file():
            self.send_range(path, int(asked[1]), int(asked[2]) + 1)
        else:
            super().do_GET()

    def etag(self, status: os.stat_result) -> str:
        return f'"{status.st_mtime_ns}"'

    def send_range(self, path: Path, start: int, end: int, most_sent: int | None = None) -> None:
        with path.open("rb") as file:
            status = os.fstat(file.fileno())
            count = max(min(end, status.st_size) - start, 0)
            self.send_response(206 if count else 416)
            self.send_header(
                "Content-Range", f"bytes {f'{start}-{start + count - 1}' if count else '*'}/{status.st_size}"
            )
            self.send_header("Content-Length", str(count))
            self.send_header("ETag", self.etag(status))
            self.end_headers()
            if count:
                self.connection.sendfile(file, start, min(count, most_sent or count))


class RangeServer(ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self, folder: Path, delay: float = 0, handler: type[RangeHandler] = RangeHandler) -> None:
        super().__init__(("127.0.0.1", 0), lambda *arguments: handler(*arguments, directory=str(folder)))
        self.delay, self.url = delay, f"http://127.0.0.1:{self.server_port}"

    def use_tls(self, context: ssl.SSLContext) -> None:
        """Call it before serving."""
        self.socket = context.wrap_socket(self.socket, server_side=True, do_handshake_on_connect=False)
        self.url = self.url.replace("http:", "https:")
