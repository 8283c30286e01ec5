"""The ASGI middleware that every request passes through."""

import asyncio
import itertools
import logging
import os
import re
import time
import traceback
from typing import Any

from starlette.routing import compile_path
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from jmllc.errors import RetrainError, RowError, UnknownLabelError
from jmllc.model.predictor import KnownError
from jmllc.server.access import check_key, note_signing_keys
from jmllc.server.exchange import EVENTS_PATH, LABEL_STUDIO_PATH, Exchange, read_body
from jmllc.server.limits import MemoryBudget, trim_heap
from jmllc.server.metrics import log
from jmllc.server.prediction import predict
from jmllc.server.registry import Registry, unknown_model
from jmllc.server.responses import RefusalError
from jmllc.server.service import Service
from jmllc.store.versions import PLAIN_NAME

METHODS = frozenset({"GET", "HEAD", "POST", "PUT", "DELETE", "OPTIONS"})

TRIM_AFTER_BYTES = 2**21
EVENT_SECONDS = 120  # for which an event of Label Studio is tried again

_REQUEST_ID = re.compile(rb"[\w.:-]{1,128}")

_NAMED = re.compile(r"(/v2)?/models/([^/]+)(.*)", re.DOTALL)
_NEEDS_NO_MODEL = re.compile(r"/(|healthz|metrics|models|docs|static/.*|static-docs/.*|v2|v2/health/\w+)")
_OF_THE_SERVER = ("/readyz", "/openapi.json", "/models/")


def _put_under(prefix: str, scope: Scope) -> None:
    """Give a request an ingress's prefix as its root path, whether or not the ingress has stripped it."""
    path = scope["path"]
    if (path + "/").startswith(prefix + "/"):
        path = path.removeprefix(prefix) or "/"
    scope["root_path"] = prefix
    scope["path"] = prefix + path


def _find_model_name(exchange: Exchange) -> None:
    """Note which of several models a path names.

    /models/NAME is treated as a prefix, like an ingress's. The routes under /v2 have the name in their own paths.
    """
    if found := _NAMED.fullmatch(exchange.path):
        is_protocol, name, rest = found.groups()
        if not PLAIN_NAME.fullmatch(name):
            raise unknown_model()
        exchange.model_name = name
        if not is_protocol:
            scope = exchange.scope
            scope["root_path"] = f"{scope.get('root_path', '')}/models/{name}"
            exchange.path = rest or "/"
            scope["path"] = scope["root_path"] + exchange.path


async def _find_service(exchange: Exchange, registry: Registry) -> None:
    """Find the store that a path names. A caller without a key gets the same public answers for any name."""
    name = exchange.model_name
    if name and exchange.admitted:
        exchange.service = await registry.service(name)
    elif not name and not _NEEDS_NO_MODEL.fullmatch(exchange.path) and exchange.path not in _OF_THE_SERVER:
        problem = "This server has several models, each with its routes under /models/NAME. /models lists them."
        raise RefusalError(404, "not_found", problem, ())


def _refusal_for(error: Exception, exchange: Exchange) -> RefusalError:
    """Return the HTTP error that answers an exception, and log the exception if it is unexpected."""
    if isinstance(error, RetrainError):
        error = RefusalError(422, "retrain_needed", error.problem, ())
    elif isinstance(error, UnknownLabelError):
        error = RefusalError(422, "unknown_label", error.problem)
    elif isinstance(error, KnownError):
        error = RefusalError(422, error.kind, error.problem, ["body", "known", error.row])
    elif isinstance(error, RowError):
        feature = [] if error.feature is None else [error.feature]
        error = RefusalError(422, error.kind, error.problem, ["body", "instances", error.row, *feature])
    if isinstance(error, RefusalError):
        exchange.error = error.kind
        if error.status == 422 and exchange.path.startswith(LABEL_STUDIO_PATH):  # which shows only the status at most
            exchange.service.log.warning("Label Studio sent what does not fit the model", cause=str(error))
        return error
    # An exception's message may quote a feature value, so only its type and place are logged.
    exchange.error = type(error).__name__
    frames = "".join(traceback.format_tb(error.__traceback__))
    log.error("Request failed", request_id=exchange.id.decode(), error=exchange.error, traceback=frames)
    return RefusalError(500, "internal_error", "The service failed. Its log has this request's id.", ())


class Gateway:
    """Gives each request its `Exchange`, checks its key, finds its model, and answers and records its errors."""

    def __init__(self, app: ASGIApp, service: Service, registry: Registry | None, templates: list[str]) -> None:
        self.app, self.service, self.registry = app, service, registry
        self.prefix = service.settings.prefix
        self.templates = {template: compile_path(template)[0] for template in templates}
        self.process = os.urandom(6).hex().encode()
        self.count = itertools.count()
        self.signed_bodies = MemoryBudget(service.settings.max_body_bytes)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        started = time.perf_counter()
        if self.prefix:
            _put_under(self.prefix, scope)
        scope["jmllc"] = exchange = Exchange(scope, receive, self.service)
        given = exchange.raw_headers.get(b"x-request-id")
        exchange.id = given if given and _REQUEST_ID.fullmatch(given) else b"%s-%x" % (self.process, next(self.count))

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                exchange.status = message["status"]
                message["headers"] = [
                    *message["headers"],
                    (b"x-request-id", exchange.id),
                    (b"x-content-type-options", b"nosniff"),
                    *(exchange.serving.headers if exchange.admitted and exchange.serving else ()),
                ]
            await send(message)

        try:
            await self._answer(exchange, send_with_headers)
            self._record(exchange, time.perf_counter() - started)
        finally:
            if exchange.budget:
                exchange.budget.release(exchange.held)
            if exchange.body_bytes > TRIM_AFTER_BYTES:
                self.service.pools.large.threads.submit(trim_heap)
            del scope["jmllc"]  # an idle connection keeps its last scope, which must not keep an old model

    async def _answer(self, exchange: Exchange, send: Send) -> None:
        try:
            if self.registry:
                _find_model_name(exchange)
            # GitHub's header, or else Jira's. A signature does not cover the path, so it opens only this one.
            signature = exchange.raw_headers.get(b"x-hub-signature-256") or exchange.raw_headers.get(b"x-hub-signature")
            if signature and exchange.path == "/predict":
                await note_signing_keys(exchange, signature, self.signed_bodies)
            if self.service.settings.api_keys:
                check_key(exchange)
            if exchange.path == EVENTS_PATH:  # Its sender hangs up after a second, and an unread body goes with it.
                exchange.kept_body = await read_body(exchange)
            if self.registry:
                await _find_service(exchange, self.registry)
            if exchange.path == EVENTS_PATH:
                return await self._route_event(exchange, send)
            return await self._route(exchange, send)
        except Exception as error:
            response = _refusal_for(error, exchange).response(exchange.path)
        if not exchange.status:  # otherwise the server cuts the response short, which the client notices
            await response(exchange.scope, exchange.receive, send)

    async def _route(self, exchange: Exchange, send: Send) -> None:
        """Load the model if it is one of several, and call the path's route."""
        if self.registry and exchange.service.name and not _NEEDS_NO_MODEL.fullmatch(exchange.path):
            await exchange.service.turn_limit.take()
            exchange.serving = await self.registry.served(exchange.service)
        route = self.app
        if exchange.path == "/predict" and exchange.method == "POST":  # FastAPI's routing costs more than scoring
            route = await predict(exchange)
        await route(exchange.scope, exchange.receive, send)

    async def _route_event(self, exchange: Exchange, send: Send) -> None:
        """Handle Label Studio's events in order, and try again after a 503 error, since it sends each only once."""
        deadline = time.monotonic() + EVENT_SECONDS
        async with exchange.service.events_in_order:
            while True:
                try:
                    return await self._route(exchange, send)
                except RefusalError as refusal:
                    if refusal.status != 503 or time.monotonic() > deadline:
                        raise
                await asyncio.sleep(1)

    def _template_of(self, path: str) -> str:
        """Return the route template that a path matches, or "other", so that callers cannot make new series."""
        if path in self.templates:
            return path
        return next((template for template, pattern in self.templates.items() if pattern.match(path)), "other")

    def _record(self, exchange: Exchange, seconds: float) -> None:
        """Count and time a request, and log it if it was refused or `access_log` is on."""
        route = self._template_of(exchange.path)
        method = exchange.method if exchange.method in METHODS else "other"
        exchange.service.metrics.answered(route, method, exchange.status, seconds)
        if exchange.status >= 400 or exchange.service.settings.access_log:
            error: Any = {"error": exchange.error} if exchange.error else {}
            exchange.service.log.log(
                logging.INFO if exchange.status < 500 else logging.WARNING,
                "Request",
                request_id=exchange.id.decode(),
                client=exchange.client and exchange.client.host,
                method=method,
                route=route,
                status=exchange.status,
                milliseconds=round(1000 * seconds, 2),
                model_version=exchange.model and exchange.model.version,
                **error,
            )
