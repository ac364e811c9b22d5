"""Files on the Hugging Face Hub, named by `hf://` or by a link.

The Hub's library knows the names and the token. Its file system would ask the Hub again for every range, and its
retries know nothing of other threads or of our limits, so the requests go through our own session.
"""

import re
import urllib.parse
from typing import Any, Self

from huggingface_hub import hf_hub_url, parse_hf_uri

from datapipe.errors import DataError
from datapipe.io.remote.credentials import hub_endpoint
from datapipe.io.remote.http import HttpRequests
from datapipe.io.remote.mirrors import Reply
from datapipe.io.remote.patterns import first_folder, fits
from datapipe.io.remote.requests import RemoteFacts
from datapipe.io.seal_names import seal_path
from datapipe.io.urls import origin, split_query

_REVISION = re.compile(r"(://[^/]+(?:/[^/]+){2,}?/resolve/)(?:refs/(?:pr|convert)/)?[^/]+")  # And what precedes it.
_MOST_REDIRECTS = 10


class HubRequests(HttpRequests):
    def __init__(self, url: str) -> None:
        super().__init__(url)
        self._commit = ""  # What the revision meant when the file was opened.
        self._named = None
        if url.startswith("hf://"):
            with self._translated_errors():
                named = self._named = parse_hf_uri(split_query(url)[0])
            self._address = hf_hub_url(
                named.id, named.path_in_repo, repo_type=named.type, revision=named.revision, endpoint=hub_endpoint()
            )

    def _locate(self) -> str:
        """It asks with HEAD and for no range, since the Hub may sign a location for that range alone."""
        url = self._address
        for redirects in range(_MOST_REDIRECTS):
            head = self._run(self._request("HEAD", url))  # Without a body, its connection is free at once.
            if not head.ok and self._commit:
                return self._address  # The request for a range will meet the same refusal, and explain it.
            self._raise_if_refused(head)
            if not self._commit and (commit := head.headers.get("X-Repo-Commit", "")).isalnum():
                self._commit, self._address = commit, _REVISION.sub(rf"\g<1>{commit}", self._address, count=1)
            if not (head.status >= 300 and "Location" in head.headers):
                return url if redirects else self._address
            url = urllib.parse.urljoin(url, head.headers["Location"])
            if origin(url) != origin(self._address):
                return url
        raise DataError(f"{self.name}: the request failed: too many redirects")

    def describe(self) -> RemoteFacts:
        if self._named and not self._named.path_in_repo:
            raise DataError(f"{self.name}: is a folder; end its URL with / to read the files in it")
        return super().describe()

    def _is_same_file(self, reply: Reply, start: int) -> bool:
        """A commit's files cannot change, whatever ETags their locations give."""
        is_pinned = bool(self._commit) and self._commit in self._address
        return is_pinned or super()._is_same_file(reply, start)

    def for_seal(self) -> Self:
        """From the same commit."""
        requests = super().for_seal()
        requests._address = seal_path(self._address)
        return requests

    def matches(self) -> list[str]:
        """The Hub's API lists the folder that comes before the first `*`, a page at a time."""
        if not (named := self._named):
            return super().matches()
        pattern = named.path_in_repo
        place = (named.revision or "main", first_folder(pattern).rstrip("/"))
        tree = "/".join(urllib.parse.quote(part, safe="") for part in place if part)
        is_deep = "/" in pattern.partition("*")[2] or "**" in pattern
        url, paths = f"{hub_endpoint()}/api/{named.type}s/{named.id}/tree/{tree}?recursive={is_deep}", []
        while url:
            entries, url = self._run(self._get_page(url))
            paths += [entry["path"] for entry in entries if entry["type"] == "file"]
        return [split_query(self.url)[0].removesuffix(pattern) + path for path in paths if fits(path, pattern)]

    async def _get_page(self, url: str) -> tuple[list[dict[str, Any]], str]:
        """Its entries, and the URL of the next page if there is one."""
        async with await self._request("GET", url) as head:
            self._raise_if_refused(head)
            following = head.links.get("next")
            return await head.json(content_type=None), str(following["url"]) if following else ""
