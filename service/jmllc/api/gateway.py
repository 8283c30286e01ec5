"""What every request passes through: its id, its key, one model version, and its metrics and log line."""

import hashlib
import hmac
import itertools
import logging
import os
import re
import time
import traceback

from starlette.requests import Request
from starlette.routing import compile_path
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from jmllc.api.responses import RefusalError
from jmllc.api.routes.prediction import predict
from jmllc.api.runtime.logs import log
from jmllc.api.runtime.service import Service
from jmllc.api.settings import Settings

_PUBLIC = re.compile(
    r"/(|healthz|readyz|docs|openapi\.json|static/.*|static-docs/.*|v2/health/\w+|v2/models/[^/]+/ready)"
)
_REQUEST_ID = re.compile(rb"[\w.:-]{1,128}")
METHODS = frozenset({"GET", "HEAD", "POST", "OPTIONS"})


def is_public(path: str, settings: Settings) -> bool:
    return bool(_PUBLIC.fullmatch(path)) or (settings.open_metrics and path == "/metrics")


class Gateway:
    def __init__(self, app: ASGIApp, service: Service, templates: list[str]) -> None:
        self.app, self.service, self.settings = app, service, service.settings
        self.root = ("/" + self.settings.root_path.strip("/")).rstrip("/")
        self.templates = [(compile_path(template)[0], template) for template in templates]
        self.keys = [hashlib.sha256(key.encode()).digest() for key in self.settings.api_keys]
        self.request_ids = map(f"{os.urandom(6).hex()}-{{:x}}".format, itertools.count())

    def _has_key(self, headers: dict[bytes, bytes]) -> bool:
        scheme, _, token = headers.get(b"authorization", b"").partition(b" ")
        offered = [headers.get(b"x-api-key", b""), token.strip() if scheme.lower() == b"bearer" else b""]
        # Digests have one length, and every pair is compared, so the time says nothing of a key.
        return sum(hmac.compare_digest(hashlib.sha256(one).digest(), key) for one in offered for key in self.keys) > 0

    def _route_path(self, scope: Scope) -> str:
        """The path without the ingress's prefix, whether or not the ingress has stripped it."""
        path: str = scope["path"]
        if self.root:
            path = (path[len(self.root) :] or "/") if (path + "/").startswith(self.root + "/") else path
            scope["root_path"], scope["path"] = self.root, self.root + path
        return path

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        started, served, path = time.perf_counter(), self.service.served, self._route_path(scope)
        scope["jmllc"], scope["jmllc.headers"] = (self.service, served), (headers := dict(scope["headers"]))
        given_id = headers.get(b"x-request-id")
        request_id = given_id if given_id and _REQUEST_ID.fullmatch(given_id) else next(self.request_ids).encode()
        admitted = not self.keys or self._has_key(headers)
        added = [(b"x-request-id", request_id), (b"x-content-type-options", b"nosniff")]
        if admitted:
            added.append((b"x-model-version", served.model.version.encode()))
        status, cause = 0, None

        async def stamped(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status, message["headers"] = message["status"], [*message["headers"], *added]
            await send(message)

        try:
            if not admitted and not is_public(path, self.settings):
                problem = "Send an API key, as `Authorization: Bearer KEY` or `X-API-Key: KEY`."
                raise RefusalError(401, "unauthorized", problem, ["header"], {"WWW-Authenticate": "Bearer"})
            if path == "/predict" and scope["method"] == "POST":
                # The same endpoint that the router would call, without the machinery that costs more than scoring.
                await (await predict(Request(scope, receive)))(scope, receive, stamped)
            else:
                await self.app(scope, receive, stamped)
        except RefusalError as refusal:
            cause = refusal.kind
            await refusal.response(path)(scope, receive, stamped)
        except Exception as error:
            # An exception's message may quote a feature value, so only its type and place are logged.
            cause, frames = type(error).__name__, traceback.format_tb(error.__traceback__)
            log(logging.ERROR, "Request failed", request_id=request_id.decode(), error=cause, traceback="".join(frames))
            if not status:
                failure = RefusalError(500, "internal_error", "The service failed. Its log has this request's id.", ())
                await failure.response(path)(scope, receive, stamped)
        self._record(scope, path, status, time.perf_counter() - started, request_id, cause)

    def _record(
        self, scope: Scope, path: str, status: int, seconds: float, request_id: bytes, cause: str | None
    ) -> None:
        route = next((template for pattern, template in self.templates if pattern.match(path)), "other")
        method = scope["method"] if scope["method"] in METHODS else "other"
        self.service.metrics.answered(route, method, status, seconds)
        if status >= 400 or self.settings.access_log:
            log(
                logging.INFO if status < 500 else logging.WARNING,
                "Request",
                request_id=request_id.decode(),
                client=(scope.get("client") or [None])[0],
                method=method,
                route=route,
                status=status,
                milliseconds=round(1000 * seconds, 2),
                model_version=scope["jmllc"][1].model.version,
                **({"error": cause} if cause else {}),
            )
