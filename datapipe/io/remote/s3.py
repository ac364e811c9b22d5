"""S3, through s3fs. Each reply to a GET names its version, so a range takes one request."""

import io
from typing import Any, BinaryIO

import fsspec
import fsspec.asyn
from botocore import exceptions

from datapipe.errors import DataError
from datapipe.io.readers import changed
from datapipe.io.remote.requests import Refused, RemoteFacts, Unavailable, may_pass
from datapipe.io.remote.services import ServiceRequests
from datapipe.io.remote.waits import raise_if_asked_to_wait, raise_if_waiting

_CONNECTIONS = 100  # The default of 10 would hold back the segments that are fetched ahead.
_BAD_RANGE = 416
_NO_KEYS = (
    exceptions.NoCredentialsError,
    exceptions.PartialCredentialsError,
    exceptions.ProfileNotFound,
    exceptions.SSOError,
    exceptions.TokenRetrievalError,
)
_ADVICE = (
    "set AWS_PROFILE, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, to keys that may read it; "
    "for a public bucket, set FSSPEC_S3_ANON=true"
)


class S3Requests(ServiceRequests):
    def __init__(self, url: str) -> None:
        super().__init__(url)
        self._system.retries = 1  # Neither s3fs nor botocore knows of the waits, so each makes a single attempt.

    @property
    def _server(self) -> str:
        return "/".join(self.name.split("/")[:3])

    def _options(self) -> dict[str, Any]:
        configured = fsspec.config.conf.get("s3", {}).get("config_kwargs", {})
        silence = self.retry_seconds / 2
        ours = {"max_pool_connections": _CONNECTIONS, "connect_timeout": silence, "read_timeout": silence}
        return {"config_kwargs": ours | configured | {"retries": {"total_max_attempts": 1}}}

    def _failure(self, error: Exception) -> Exception:
        if isinstance(error, _NO_KEYS):
            return Refused(f"{self.name}: {self.cause(error)}; {_ADVICE}")
        if isinstance(error, exceptions.SSLError):
            return DataError(f"{self.name}: {self.cause(error)}; for an authority of your own, set AWS_CA_BUNDLE")
        if isinstance(error, exceptions.ParamValidationError):
            return DataError(f"{self.name}: {self.cause(error)}")
        if not isinstance(error.__cause__, exceptions.ClientError) or isinstance(error, FileNotFoundError):
            return super()._failure(error)
        response = error.__cause__.response
        status, code = response["ResponseMetadata"]["HTTPStatusCode"], response["Error"].get("Code")
        answer = f"the server answers {status}: {self.cause(error)}"
        if status == _BAD_RANGE:
            return changed(self.name, "it shrank")
        if not (may_pass(status) or code == "RequestTimeout"):
            return Refused(f"{self.name}: {answer}; {_ADVICE}")
        raise_if_asked_to_wait(self._server, response["ResponseMetadata"]["HTTPHeaders"])
        return Unavailable(answer)

    def _get(self, **options: str) -> tuple[bytes, dict[str, Any]]:
        """The body, and the rest of the reply."""

        async def read(body: Any) -> bytes:
            async with body:
                return await body.read()

        raise_if_waiting(self._server)
        bucket, key, version = self._system.split_path(self._path)
        options |= {"VersionId": version} if version else {}
        with self._request():
            reply = self._system.call_s3("get_object", self._system.req_kw, Bucket=bucket, Key=key, **options)
            return fsspec.asyn.sync(self._system.loop, read, reply["Body"]), reply

    def describe(self) -> RemoteFacts:
        raise_if_waiting(self._server)
        return super().describe()

    def matches(self) -> list[str]:
        raise_if_waiting(self._server)
        return super().matches()

    def fetch(self, start: int, end: int, expected: RemoteFacts) -> bytes:
        data, reply = self._get(Range=f"bytes={start}-{end - 1}")
        if reply.get("ETag", expected.version) != expected.version:
            raise changed(self.name, "the server has another version of it")
        if not (0 < len(data) <= end - start and reply.get("ContentRange", "bytes 0-").startswith(f"bytes {start}-")):
            raise Unavailable("the server does not send the range that was asked for")
        return data

    def open(self, *, is_checked: bool) -> BinaryIO:
        """Every file here has a size, so only seals are read in this way."""
        return io.BytesIO(self._get()[0])
