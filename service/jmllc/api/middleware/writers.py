"""Who may use the feedback database or see training rows: holders of keys or, with none, callers on this machine."""

import hashlib
from functools import cache
from ipaddress import ip_address
from urllib.parse import urlsplit

from fastapi import Request

from jmllc.api.decoding.tables import TABLE_TYPES
from jmllc.api.exchange import Exchange, exchange_of
from jmllc.api.keys import Key
from jmllc.api.phrasing import JSON
from jmllc.api.responses import RefusalError
from jmllc.api.settings import Settings
from jmllc.errors import InputError

CURE = "Set JMLLC_FEEDBACK_KEYS, and send one of them."
PROXY_HEADERS = ("forwarded", "x-forwarded-for", "x-forwarded-host", "x-forwarded-proto", "x-real-ip")


def is_loopback(host: str | None) -> bool:
    try:
        address = ip_address(host or "")
    except ValueError:
        return host == "localhost"
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback


def check_writers(settings: Settings, host: str) -> None:
    """At start-up, for a service that listens on `host`."""
    if settings.feedback and not settings.feedback_keys:
        if settings.api_keys:
            raise InputError("where keys are set, only JMLLC_FEEDBACK_KEYS may send feedback. Set it too.")
        if not is_loopback(host):
            raise InputError(f"anyone who reaches {host} could teach the model. Set JMLLC_FEEDBACK_KEYS.")


def _host_name(header: str) -> str | None:
    try:
        return urlsplit(f"//{header}").hostname
    except ValueError:
        return None


def _is_from_elsewhere(request: Request) -> bool:
    """A proxy on this machine brings callers from elsewhere too."""
    is_relayed = any(name in request.headers for name in PROXY_HEADERS)
    return is_relayed or not is_loopback(request.client and request.client.host)


def _names_loopback(request: Request) -> bool:
    """Any site can make its own name resolve to loopback, and its scripts then call this service under that name."""
    return is_loopback(_host_name(request.headers.get("host", "")))


def may_see_training_rows(request: Request) -> bool:
    """Return whether the caller has a key or is on this machine, and refuse a local call under a foreign name."""
    exchange = exchange_of(request)
    settings = exchange.service.worker.settings
    if settings.api_keys:
        return exchange.admitted
    if _writing_keys(exchange):
        return True
    if not is_loopback(settings.host) or _is_from_elsewhere(request):
        return False
    if _names_loopback(request):
        return True
    if settings.prefix:  # which only a proxy has
        return False
    problem = "With no keys, call this as localhost, or through a proxy that sends X-Forwarded-For."
    raise RefusalError(403, "not_loopback", problem, ["header", "host"])


def _check_local(request: Request) -> None:
    headers, host = request.headers, request.headers.get("host", "")
    if _is_from_elsewhere(request) or not _names_loopback(request):
        raise RefusalError(403, "not_loopback", f"With no keys, only localhost may do this. {CURE}", ["header"])
    own = f"http://{host}"
    if headers.get("origin", own) != own or headers.get("sec-fetch-site", "none") not in ("none", "same-origin"):
        raise RefusalError(403, "cross_site", f"With no keys, another site cannot do this. {CURE}", ["header"])
    # Any page can make a browser post a form or plain text, but not this.
    has_body = headers.get("content-length", "0") != "0" or "transfer-encoding" in headers
    if has_body and headers.get("content-type", "").partition(";")[0].strip().lower() not in (JSON, *TABLE_TYPES):
        raise RefusalError(415, "json_required", f"Send the body with `Content-Type: {JSON}`.", ["header"])


@cache
def _key_name(digest: bytes) -> str:
    """Short, and slow to work out, so that it is no help in guessing the key."""
    return "key " + hashlib.pbkdf2_hmac("sha256", digest, b"jmllc", 20_000).hex()[:6]


def _writing_keys(exchange: Exchange) -> list[Key]:
    return exchange.service.worker.feedback_keys.among(exchange.sent_keys(), exchange.model_name)


def source_of_key(exchange: Exchange) -> str | None:
    """For corrections that name none."""
    return next((_key_name(key.digest) for key in _writing_keys(exchange)), None)


def check_writer(request: Request) -> None:
    exchange = exchange_of(request)
    settings = exchange.service.settings
    if not settings.feedback_keys and not settings.api_keys:
        _check_local(request)
    elif not _writing_keys(exchange):
        problem = "Send one of JMLLC_FEEDBACK_KEYS, as `Authorization: Bearer KEY` or `X-API-Key: KEY`."
        if settings.api_keys:  # the caller has one, or would not have come this far
            raise RefusalError(403, "forbidden", f"This key cannot write. {problem}", ["header"])
        raise RefusalError(401, "unauthorized", problem, ["header"], {"WWW-Authenticate": "Bearer"})
