"""The ASGI middleware that every request passes through. `Stack` puts it in order."""

import itertools
import logging
import os
import re
import time
import traceback
from dataclasses import dataclass

from starlette.middleware.cors import CORSMiddleware
from starlette.requests import Request
from starlette.routing import compile_path
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from jmllc.errors import RetrainError
from jmllc.server.access import KeyCheck
from jmllc.server.exchange import Exchange
from jmllc.server.limits import trim_heap
from jmllc.server.metrics import log
from jmllc.server.prediction import predict
from jmllc.server.registry import Registry, unknown_model
from jmllc.server.responses import RefusalError
from jmllc.server.service import Service
from jmllc.store.versions import PLAIN_NAME

METHODS = frozenset({"GET", "HEAD", "POST", "PUT", "DELETE", "OPTIONS"})

TRIM_AFTER_BYTES = 2**21

EXPOSED = ["X-Model-Version", "X-Model-ID", "X-Request-ID", "Retry-After"]  # to scripts of the CORS origins
_REQUEST_ID = re.compile(rb"[\w.:-]{1,128}")

_NAMED = re.compile(r"(/v2)?/models/([^/]+)(.*)", re.DOTALL)
_NEEDS_NO_MODEL = re.compile(r"/(|healthz|metrics|models|docs|static/.*|static-docs/.*|v2|v2/health/\w+)")
_OF_THE_SERVER = ("/readyz", "/openapi.json", "/models/")


class AccessRecords:
    """Middleware that counts and times every request, and logs the refused ones or, with `access_log`, all of them."""

    def __init__(self, app: ASGIApp, templates: list[str]) -> None:
        self.app = app
        self.templates = {template: compile_path(template)[0] for template in templates}

    def _route(self, path: str) -> str:
        """Return the route template that a path matches, or "other", so that callers cannot make new series."""
        if path in self.templates:
            return path
        return next((template for template, pattern in self.templates.items() if pattern.match(path)), "other")

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        started = time.perf_counter()
        await self.app(scope, receive, send)
        seconds = time.perf_counter() - started
        exchange: Exchange = scope["jmllc"]
        route, status = self._route(exchange.path), exchange.status
        method = scope["method"] if scope["method"] in METHODS else "other"
        exchange.service.metrics.answered(route, method, status, seconds)
        if status >= 400 or exchange.service.settings.access_log:
            log(
                logging.INFO if status < 500 else logging.WARNING,
                "Request",
                request_id=exchange.id.decode(),
                client=(scope.get("client") or [None])[0],
                method=method,
                route=route,
                status=status,
                milliseconds=round(1000 * seconds, 2),
                **exchange.service.log_fields,
                model_version=exchange.model and exchange.model.version,
                **({"error": exchange.error} if exchange.error else {}),
            )


@dataclass(frozen=True)
class ErrorResponses:
    """Middleware that turns a refusal into its response, and any other exception into a logged 500."""

    app: ASGIApp

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        exchange: Exchange = scope["jmllc"]
        try:
            return await self.app(scope, receive, send)
        except RefusalError as refusal:
            exchange.error = refusal.kind
            response = refusal.response(exchange.path)
        except RetrainError as error:
            exchange.error = "retrain_needed"
            response = RefusalError(422, exchange.error, error.problem, ()).response(exchange.path)
        except Exception as error:
            # An exception's message may quote a feature value, so only its type and place are logged.
            exchange.error = type(error).__name__
            frames = "".join(traceback.format_tb(error.__traceback__))
            log(
                logging.ERROR, "Request failed", request_id=exchange.id.decode(), error=exchange.error, traceback=frames
            )
            failure = RefusalError(500, "internal_error", "The service failed. Its log has this request's id.", ())
            response = failure.response(exchange.path)
        if not exchange.status:  # otherwise the server cuts the response short, which the client notices
            await response(scope, receive, send)


@dataclass(frozen=True)
class Exchanges:
    """Middleware that gives each request its `Exchange`, and releases its share of the memory when it ends."""

    app: ASGIApp
    service: Service

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        scope["jmllc"] = exchange = Exchange(self.service, scope)
        try:
            await self.app(scope, receive, send)
        finally:
            exchange.service.memory_budget.release(exchange.held)
            if exchange.body_bytes > TRIM_AFTER_BYTES:
                self.service.pools.large.threads.submit(trim_heap)
            del scope["jmllc"]  # an idle connection keeps its last scope, which must not keep an old model


class ResponseHeaders:
    """Middleware that adds headers to every response, which name the request and the model."""

    def __init__(self, app: ASGIApp) -> None:
        self.app = app
        self.process = os.urandom(6).hex().encode()
        self.count = itertools.count()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        exchange: Exchange = scope["jmllc"]
        given = exchange.headers.get(b"x-request-id")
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

        await self.app(scope, receive, send_with_headers)


@dataclass(frozen=True)
class ModelNames:
    """Middleware that finds the model that a path names, on a server with several stores.

    /models/NAME is treated as a prefix, like an ingress's. The routes under /v2 have the name in their own paths.
    """

    app: ASGIApp

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        exchange: Exchange = scope["jmllc"]
        if found := _NAMED.fullmatch(exchange.path):
            is_protocol, name, rest = found.groups()
            if not PLAIN_NAME.fullmatch(name):
                raise unknown_model()
            exchange.model_name = name
            if not is_protocol:
                scope["root_path"] = f"{scope.get('root_path', '')}/models/{name}"
                exchange.path = rest or "/"
                scope["path"] = scope["root_path"] + exchange.path
        await self.app(scope, receive, send)


@dataclass(frozen=True)
class ModelLoading:
    """Middleware that loads the model that a path names, once the caller's key has passed.

    A caller without a key gets the same answers from the public routes for any name.
    """

    app: ASGIApp
    registry: Registry

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        exchange: Exchange = scope["jmllc"]
        name = exchange.model_name
        needs_model = not _NEEDS_NO_MODEL.fullmatch(exchange.path)
        if name and exchange.admitted:
            exchange.service = service = await self.registry.service(name)
            if needs_model:
                await service.turn_limit.take()
                exchange.serving = await self.registry.served(service)
        elif not name and needs_model and exchange.path not in _OF_THE_SERVER:
            problem = "This server has several models, each with its routes under /models/NAME. /models lists them."
            raise RefusalError(404, "not_found", problem, ())
        await self.app(scope, receive, send)


@dataclass(frozen=True)
class Prefix:
    """Middleware that serves under an ingress's prefix, whether or not the ingress has stripped it."""

    app: ASGIApp
    prefix: str

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        path = scope["path"]
        if (path + "/").startswith(self.prefix + "/"):
            path = path.removeprefix(self.prefix) or "/"
        scope["root_path"], scope["path"] = self.prefix, self.prefix + path
        await self.app(scope, receive, send)


@dataclass(frozen=True)
class PredictShortcut:
    """Middleware that calls POST /predict directly, since FastAPI's routing costs more than scoring a row does."""

    app: ASGIApp

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["jmllc"].path == "/predict" and scope["method"] == "POST":
            response = await predict(Request(scope, receive))
            await response(scope, receive, send)
        else:
            await self.app(scope, receive, send)


class Stack:
    """All the middleware, in order. Any that the settings do not call for is left out, and costs nothing."""

    def __init__(self, app: ASGIApp, service: Service, registry: Registry | None, templates: list[str]) -> None:
        settings = service.settings
        http: ASGIApp = PredictShortcut(app)  # the innermost
        if registry:
            http = ModelLoading(http, registry)
        if settings.api_keys:
            http = KeyCheck(http, settings)
        if registry:
            http = ModelNames(http)
        http = ErrorResponses(http)
        http = AccessRecords(http, templates)
        http = ResponseHeaders(http)
        http = Exchanges(http, service)
        if settings.prefix:
            http = Prefix(http, settings.prefix)
        if origins := [origin.strip() for origin in settings.cors_origins.split(",") if origin.strip()]:
            http = CORSMiddleware(
                http, origins, ["GET", "POST", "PUT", "DELETE"], allow_headers=["*"], expose_headers=EXPOSED
            )
        self.app, self.http = app, http

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await (self.http if scope["type"] == "http" else self.app)(scope, receive, send)
