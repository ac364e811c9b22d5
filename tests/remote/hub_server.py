"""A stand-in for the Hugging Face Hub, with one dataset, `us/data`. Each commit of it is a folder."""

import json
import re
import urllib.parse

from tools.range_server import RangeHandler, RangeServer

_FILE = re.compile(r"/datasets/(?P<repository>[^/]+/[^/]+)/resolve/(?P<revision>[^/]+)/(?P<path>.*)")
_TREE = re.compile(r"/api/datasets/(?P<repository>[^/]+/[^/]+)/tree/(?P<revision>[^/]+)/?(?P<path>.*)")
_PAGE = 25  # Entries of a listing.


class Hub(RangeServer):
    """It redirects to a second server, which checks each location's signature."""

    def __init__(self, folder, storage):
        super().__init__(folder, handler=_Handler)
        self.folder, self.storage = folder, storage
        self.requests = {"api": 0, "resolvers": 0}
        self.token = None  # If there is one, the dataset is gated.
        self.wait = lambda: 0  # The seconds until its limit is lifted.
        self.redirects = True  # The Hub sends small files itself.
        self.signature = 0  # Raising it makes all locations expire.
        self.commits = []
        storage.allows = self._is_signed

    def commit(self):
        """Move `main` to a new, empty folder."""
        self.commits.append(self.folder / f"{len(self.commits):040x}")
        self.commits[-1].mkdir()
        return self.commits[-1]

    def _is_signed(self, handler):
        query = dict(urllib.parse.parse_qsl(urllib.parse.urlsplit(handler.path).query))
        return query["signature"] == str(self.signature) and query.get("range") in (None, handler.headers["Range"])


class _Handler(RangeHandler):
    def reply(self, status, headers, body=b""):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def do_GET(self):
        hub, url = self.server, urllib.parse.urlsplit(self.path)
        kind = "api" if url.path.startswith("/api/") else "resolvers"
        hub.requests[kind] += 1
        if seconds := hub.wait():
            return self.reply(429, {"RateLimit": f'"{kind}";r=0;t={seconds}'})
        asked = (_TREE if kind == "api" else _FILE).fullmatch(url.path)
        if not asked or asked["repository"] != "us/data":
            return self.reply(401, {"X-Error-Code": "RepoNotFound", "X-Error-Message": "Repository not found"})
        if hub.token and self.headers["Authorization"] != f"Bearer {hub.token}":
            status = 403 if self.headers["Authorization"] else 401
            return self.reply(status, {"X-Error-Code": "GatedRepo", "X-Error-Message": "Access is restricted."})
        commit = hub.commits[-1] if asked["revision"] == "main" else hub.folder / asked["revision"]
        if commit not in hub.commits:
            return self.reply(404, {"X-Error-Code": "RevisionNotFound", "X-Error-Message": "Invalid rev id"})
        path = commit / urllib.parse.unquote(asked["path"])
        if not (path.is_dir() if kind == "api" else path.is_file()):
            return self.reply(404, {"X-Error-Code": "EntryNotFound", "X-Error-Message": "Entry not found"})
        if kind == "api":
            return self.send_tree(commit, path, url)
        return self.send_file(commit, path)

    do_HEAD = do_GET

    def send_file(self, commit, path):
        hub, headers = self.server, {"X-Repo-Commit": commit.name}
        if hub.redirects:
            query = {"signature": hub.signature} | ({"range": self.headers["Range"]} if self.headers["Range"] else {})
            name = urllib.parse.quote(path.relative_to(hub.folder).as_posix())
            return self.reply(302, headers | {"Location": f"{hub.storage.url}/{name}?{urllib.parse.urlencode(query)}"})
        if asked := re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", "")):
            return self.send_range(path, int(asked[1]), int(asked[2]) + 1)
        return self.reply(200, headers, path.read_bytes())

    def send_tree(self, commit, folder, url):
        query = dict(urllib.parse.parse_qsl(url.query))
        paths = sorted(folder.glob("**/*" if query["recursive"].lower() == "true" else "*"))
        first = int(query.get("cursor", 0))
        entries = [
            {
                "type": "file" if path.is_file() else "directory",
                "path": path.relative_to(commit).as_posix(),
                "size": path.stat().st_size,
                "oid": "0" * 40,
            }
            for path in paths[first : first + _PAGE]
        ]
        following = f"{self.server.url}{url.path}?{urllib.parse.urlencode(query | {'cursor': first + _PAGE})}"
        headers = {"Link": f'<{following}>; rel="next"'} if first + _PAGE < len(paths) else {}
        return self.reply(200, headers, json.dumps(entries).encode())
