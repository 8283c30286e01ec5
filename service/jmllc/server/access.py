"""Decide who may call the service, use the feedback database and see training rows.

The helpers that the feedback routes share are here too. They import the database's modules inside their functions, so
that a service without feedback never loads SQLAlchemy.
"""

import asyncio
import hashlib
import hmac
import re
from dataclasses import asdict
from functools import cache
from ipaddress import ip_address
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from jmllc.errors import InputError, Message
from jmllc.feedback.stored_rows import Forgotten
from jmllc.model.records import InputSpec
from jmllc.server.exchange import EVENTS_PATH, LABEL_STUDIO_PATH, Exchange, read_body
from jmllc.server.feedback_client import FeedbackClient
from jmllc.server.json_bodies import parse_json
from jmllc.server.limits import MemoryBudget
from jmllc.server.responses import JSON, JsonObject, RefusalError, invalid_option
from jmllc.server.settings import Key, Settings
from jmllc.server.uploads import TABLE_TYPES, Body

if TYPE_CHECKING:
    from jmllc.feedback.database import Snapshot

_PUBLIC = re.compile(r"/(|healthz|docs|openapi\.json|static/.*|static-docs/.*|v2/health/\w+)")
_READINESS = re.compile(r"/(readyz|v2/models/[^/]+/ready)")

KEY_HEADERS = "as `Authorization: Bearer KEY` or `X-API-Key: KEY`"
KEYS_HINT = "Set JMLLC_FEEDBACK_KEYS, and send one of them."
PROXY_HEADERS = ("forwarded", "x-forwarded-for", "x-forwarded-host", "x-forwarded-proto", "x-real-ip")

SEARCHED_ROWS = 20_000  # a call that may scan the database is given as much time as this many rows take


# API keys.


def is_public(path: str, settings: Settings, of_several: bool) -> bool:
    """Return whether a path needs no API key.

    The readiness of one of several models is not public, because asking would load the model and reveal that it exists.
    """
    is_probe = not of_several and _READINESS.fullmatch(path)
    return bool(is_probe or _PUBLIC.fullmatch(path)) or (settings.open_metrics and path == "/metrics")


def is_of_loop(path: str) -> bool:
    """Return whether the route at this path reads or changes the feedback database."""
    own = ("/feedback", "/progress", "/catalogue", "/queue", EVENTS_PATH)
    return path in own or path.startswith("/queue/")


async def note_signing_keys(exchange: Exchange, signature: bytes, budget: MemoryBudget) -> None:
    """Read a signed body, and count the key that signed it as sent.

    The caller may have no key, so the body counts against a `budget` that other requests do not need.
    """
    worker = exchange.service.worker
    if keys := worker.api_keys.keys + worker.feedback_keys.keys:
        exchange.budget = budget
        exchange.kept_body = body = await read_body(exchange)

        def has_signed(secret: bytes) -> bool:
            return hmac.compare_digest(signature, b"sha256=" + hmac.digest(secret, body, "sha256").hex().encode())

        exchange.signing_keys = await asyncio.to_thread(list, filter(has_signed, {key.secret for key in keys}))


def _unauthorized(key: str) -> RefusalError:
    return RefusalError(401, "unauthorized", f"Send {key}, {KEY_HEADERS}.", ["header"], {"WWW-Authenticate": "Bearer"})


def check_key(exchange: Exchange) -> None:
    """Refuse a caller without an API key, except on the public routes, and note whether the caller has one."""
    worker, sent, model = exchange.service.worker, exchange.sent_keys(), exchange.model_name
    is_queueing = exchange.path == "/predict" and b"queue=true" in exchange.scope["query_string"].split(b"&")
    keys = worker.api_keys.among(sent)
    if is_queueing or is_of_loop(exchange.path) or exchange.path.startswith(LABEL_STUDIO_PATH):
        keys += worker.feedback_keys.among(sent)
    exchange.admitted = any(key.is_for(model) for key in keys)
    if exchange.admitted or is_public(exchange.path, worker.settings, of_several=bool(model)):
        return
    if keys:  # whether or not that model exists
        raise RefusalError(403, "forbidden", "This key is for other models. /models lists them.", ["header"])
    raise _unauthorized("an API key")


# Access to the feedback database and to training rows. It needs a key or, if none is set, a caller on this machine.


def is_loopback(host: str | None) -> bool:
    """Return whether a host is a loopback address or the name localhost."""
    try:
        address = ip_address(host or "")
    except ValueError:
        return host == "localhost"
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback


def check_writers(settings: Settings, host: str) -> None:
    """Raise InputError at start-up if feedback needs keys and has none.

    It needs them if API keys are set, or if the service listens on a `host` that is not loopback.
    """
    if settings.feedback and not settings.feedback_keys:
        if settings.api_keys:
            raise InputError("where keys are set, only JMLLC_FEEDBACK_KEYS may send feedback. Set it too.")
        if not is_loopback(host):
            raise InputError(f"anyone who reaches {host} could teach the model. Set JMLLC_FEEDBACK_KEYS.")


def _is_from_elsewhere(exchange: Exchange) -> bool:
    """Return whether the caller is on another machine, or came through a proxy, which may relay such callers."""
    is_relayed = any(name in exchange.headers for name in PROXY_HEADERS)
    return is_relayed or not is_loopback(exchange.client and exchange.client.host)


def _names_loopback(exchange: Exchange) -> bool:
    """Return whether the Host header names this machine.

    Any site can make its own name resolve to loopback, and its scripts then call this service under that name.
    """
    try:
        return is_loopback(urlsplit("//" + exchange.headers.get("host", "")).hostname)
    except ValueError:
        return False


def may_see_training_rows(exchange: Exchange) -> bool:
    """Return whether the caller has a key or is on this machine, and refuse a local call under a foreign name."""
    settings = exchange.service.worker.settings
    if settings.api_keys:
        return exchange.admitted
    if _writing_keys(exchange):
        return True
    if not is_loopback(settings.host) or _is_from_elsewhere(exchange):
        return False
    if _names_loopback(exchange):
        return True
    if settings.prefix:  # which only a proxy has
        return False
    problem = "With no keys, call this as localhost, or through a proxy that sends X-Forwarded-For."
    raise RefusalError(403, "not_loopback", problem, ["header", "host"])


def _check_local(exchange: Exchange) -> None:
    """Refuse a request unless it comes from this machine and no other site could have made a browser send it."""
    headers = exchange.headers
    if _is_from_elsewhere(exchange) or not _names_loopback(exchange):
        raise RefusalError(403, "not_loopback", f"With no keys, only localhost may do this. {KEYS_HINT}", ["header"])
    own = "http://" + headers["host"]
    if headers.get("origin", own) != own or headers.get("sec-fetch-site", "none") not in ("none", "same-origin"):
        raise RefusalError(403, "cross_site", f"With no keys, another site cannot do this. {KEYS_HINT}", ["header"])
    # Any page can make a browser post a form or plain text, but not JSON or a table.
    has_body = headers.get("content-length", "0") != "0" or "transfer-encoding" in headers
    if has_body and headers.get("content-type", "").partition(";")[0].strip().lower() not in (JSON, *TABLE_TYPES):
        raise RefusalError(415, "json_required", f"Send the body with `Content-Type: {JSON}`.", ["header"])


@cache
def _key_name(digest: bytes) -> str:
    """Return a name for a key. It is short and slow to compute, so that it is no help in guessing the key."""
    return "key " + hashlib.pbkdf2_hmac("sha256", digest, b"jmllc", 20_000).hex()[:6]


def _writing_keys(exchange: Exchange) -> list[Key]:
    return exchange.service.worker.feedback_keys.among(exchange.sent_keys(), exchange.model_name)


def source_of_key(exchange: Exchange) -> str | None:
    """Return a name for the caller's feedback key, if any. It is the source of corrections that name none."""
    return next((_key_name(key.digest) for key in _writing_keys(exchange)), None)


def admitted(exchange: Exchange) -> FeedbackClient:
    """Return the database's client if the caller has a feedback key or, where no keys are set, is on this machine.

    Refuse any other caller. Reading users' rows needs the same permission as writing them.
    """
    client, settings = exchange.feedback, exchange.settings
    if not settings.feedback_keys and not settings.api_keys:
        _check_local(exchange)
    elif not _writing_keys(exchange):
        if settings.api_keys:  # the caller has one, or would not have come this far
            problem = f"This key cannot write. Send one of JMLLC_FEEDBACK_KEYS, {KEY_HEADERS}."
            raise RefusalError(403, "forbidden", problem, ["header"])
        raise _unauthorized("one of JMLLC_FEEDBACK_KEYS")
    return client


# Helpers for the routes that use the feedback database.


async def shows_training_rows(exchange: Exchange) -> bool:
    """Return whether a response may show ids or categories of the model's training rows.

    The caller must be allowed to see them, and the model must hold no row that has been forgotten.
    """
    if not may_see_training_rows(exchange):
        return False
    client, served = exchange.service.feedback, exchange.serving
    if not client or not served:
        return True

    def holds_forgotten(snapshot: "Snapshot") -> bool:
        revision = snapshot.note("revision", 0)
        if served.forgotten[0] != revision:
            served.forgotten = revision, Forgotten.of(snapshot).are_in(served.model)
        return served.forgotten[1]

    try:
        return not await client.read(holds_forgotten)
    except RefusalError:  # The database is unavailable, so use its last answer.
        return not served.forgotten[1]


async def json_object(exchange: Exchange) -> JsonObject:
    """Read the request's body as a JSON object. An empty body gives an empty dict."""
    body = await read_body(exchange)
    document = await exchange.pool().run(parse_json, body) if body else {}
    if not isinstance(document, dict):
        raise invalid_option("The body must be a JSON object.", "body")
    return document


async def body_of_rows(exchange: Exchange, options: JsonObject) -> Body:
    """Read a body of rows, as JSON or a table, without parsing it."""
    return Body(await read_body(exchange), exchange.settings, exchange.headers.get("content-type", ""), options)


async def stored_reading(exchange: Exchange) -> InputSpec | None:
    """Return the input specification by which the loop reads rows, or None if it has none yet.

    That is the model's. Until there is a model, the first rows to be stored determine it.
    """
    from jmllc.feedback import queue

    if exchange.model and not queue.is_provisional(exchange.model):
        return exchange.model
    return await exchange.feedback.read(lambda snapshot: queue.expected(snapshot, exchange.model))


async def input_spec_of(exchange: Exchange, body: Body) -> tuple[InputSpec, list[Message]]:
    """Return the loop's input specification, with notes on anything that was guessed.

    If there is none yet, it is inferred from the rows of `body`, and stored unless this is a dry run.
    """
    if spec := await stored_reading(exchange):
        return spec, []
    layout, notes = await exchange.pools.large.run(body.guessed_layout)
    if not body.options.get("dry_run"):
        await exchange.feedback.write(lambda snapshot: snapshot.set_note("layout", asdict(layout)))
    return layout, notes
