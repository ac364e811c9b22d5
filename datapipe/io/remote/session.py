"""The options of fsspec's HTTP file system, and the rules that hold for each request that its session sends."""

import urllib.request
from typing import Any

import aiohttp
import fsspec

from datapipe.io.remote.credentials import credentials_for
from datapipe.io.remote.requests import Unavailable, may_pass
from datapipe.io.remote.settings import retry_seconds
from datapipe.io.remote.waits import raise_if_asked_to_wait, raise_if_waiting
from datapipe.io.urls import origin

_FOR_EVERY_HOST: dict[str, Any] = {"headers": {}, "cookies": None, "auth": None, "params": None}  # Each as empty.


class Unreachable(Unavailable):
    """No connection could be made."""


def answer_of(reply: aiohttp.ClientResponse) -> str:
    return f"the server answers {reply.status} {reply.reason or ''}".strip()


async def _send(request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType) -> aiohttp.ClientResponse:
    """aiohttp calls this anew for each redirect, so the headers that it adds never reach another server.

    It lets out no OSError, which fsspec would take for an empty folder when it lists files.
    """
    server = origin(str(request.url))
    raise_if_waiting(server)
    request.headers.update(credentials_for(server))
    try:
        reply = await send(request)
    except aiohttp.ClientSSLError as error:
        raise ValueError(f"{error}; for an authority of your own, set SSL_CERT_FILE") from None
    except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError) as error:
        raise Unreachable(str(error)) from None
    except (aiohttp.ClientError, OSError) as error:
        raise Unavailable(str(error) or type(error).__name__) from None
    if may_pass(reply.status):
        reply.release()
        raise_if_asked_to_wait(server, reply.headers)
        raise Unavailable(answer_of(reply))
    return reply


def session_options() -> dict[str, Any]:
    """fsspec's configuration still counts, but for the credentials in it, which would go to every host."""
    configured = fsspec.config.conf.get("http", {}) | fsspec.config.conf.get("https", {})
    client: dict[str, Any] = {
        "requote_redirect_url": False,  # A signed URL must go out as it was given.
        "trust_env": bool({"http", "https"} & {*urllib.request.getproxies()}),
        **{name: value for name, value in configured.get("client_kwargs", {}).items() if name not in _FOR_EVERY_HOST},
        "middlewares": (_send,),
    }
    silence = retry_seconds() / 2
    timeout = aiohttp.ClientTimeout(sock_connect=silence, sock_read=silence)
    emptied = {name: empty for name, empty in _FOR_EVERY_HOST.items() if name in configured}
    return {"client_kwargs": client, "timeout": timeout, **emptied}
