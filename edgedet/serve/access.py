"""Who may call: whoever has the key, or with no key only programs and our own page on this machine."""

from __future__ import annotations

import os
import re
import secrets
from ipaddress import ip_address

from fastapi import HTTPException, Request

from edgedet.errors import InputError

KEY_VARIABLE = "EDGEDET_API_KEY"
_MIN_KEY_LENGTH = 16
_PROXY_HEADERS = ("forwarded", "x-forwarded-for", "x-forwarded-host", "x-real-ip", "via")


def resolve_key(api_key: str | None) -> str | None:
    """An empty key is an error: it is what a script passes when its own variable is missing."""
    key = os.environ.get(KEY_VARIABLE) if api_key is None else api_key
    if key is None:
        return None
    if not re.fullmatch(f"[!-~]{{{_MIN_KEY_LENGTH},}}", key.strip()):
        raise InputError(
            f"The API key must be {_MIN_KEY_LENGTH} or more ASCII characters without spaces. "
            "Make one with: openssl rand -hex 24"
        )
    return key.strip()


def is_loopback(host: str) -> bool:
    try:
        address = ip_address(host)
    except ValueError:
        return host.lower() == "localhost"
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback


def require_key(request: Request, key: str) -> None:
    scheme, _, given = request.headers.get("authorization", "").partition(" ")
    if scheme.lower() != "bearer" or not secrets.compare_digest(given.strip().encode(), key.encode()):
        raise HTTPException(
            401,
            "The API key is missing or wrong. Send it as 'Authorization: Bearer KEY'.",
            {"WWW-Authenticate": "Bearer"},
        )


def require_local(request: Request) -> None:
    """Judged for each request, since an app cannot know where a server or a proxy has put it."""
    headers = request.headers
    host = headers.get("host", "")
    is_local = (
        request.client is not None
        and is_loopback(request.client.host)
        # A site that points its own name at 127.0.0.1 still sends that name.
        and is_loopback(re.sub(r":\d+$", "", host).strip("[]"))
        and not any(name in headers for name in _PROXY_HEADERS)
    )
    if not is_local:
        raise HTTPException(
            403,
            f"With no API key, this service answers only direct calls to localhost. Set {KEY_VARIABLE} on the server.",
        )
    if headers.get("origin", f"//{host}").partition("//")[2] != host:
        raise HTTPException(
            403, "A page of another origin may not call this service. Call it from a backend."
        )
