"""Which credential belongs to which web server, and what to set when one is missing."""

import os

import fsspec

from datapipe.io.remote.settings import headers_by_server, headers_example
from datapipe.io.urls import origin

_PUBLIC_HUB = "https://huggingface.co"
_HUB_ADVICE = (
    "if the repository is private or gated, set HF_TOKEN to a token that may read it, "
    "and accept its conditions on its page"
)


def hub_endpoint() -> str:
    """Where `hf://` leads. The token is for this server alone."""
    endpoint = fsspec.config.conf.get("hf", {}).get("endpoint") or os.environ.get("HF_ENDPOINT") or _PUBLIC_HUB
    return endpoint.rstrip("/")


def is_hub(url: str) -> bool:
    return origin(url) in (origin(hub_endpoint()), _PUBLIC_HUB)


def _hub_token() -> str | None:
    from huggingface_hub import constants, get_token  # It takes a while to import, and only the Hub needs it.

    usual = None if constants.HF_HUB_DISABLE_IMPLICIT_TOKEN else get_token()
    return fsspec.config.conf.get("hf", {}).get("token") or usual


def credentials_for(server: str) -> dict[str, str]:
    """The headers for one origin."""
    token = _hub_token() if server == origin(hub_endpoint()) else None
    return ({"Authorization": f"Bearer {token}"} if token else {}) | headers_by_server().get(server, {})


def advice_for(server: str) -> str:
    """After an origin has refused a request."""
    if server == origin(hub_endpoint()):
        return _HUB_ADVICE
    advice = f"if it needs a credential, set DATAPIPE_HTTP_HEADERS='{headers_example(server)}'"
    if any("headers" in str(fsspec.config.conf.get(scheme)) for scheme in ("http", "https")):
        advice += "; the headers in FSSPEC_HTTP are not sent, since they name no host"
    return advice
