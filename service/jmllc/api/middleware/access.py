"""Count and time every request, and log the refused ones."""

import logging
import time

from starlette.routing import compile_path
from starlette.types import ASGIApp, Receive, Scope, Send

from jmllc.api.exchange import Exchange
from jmllc.api.runtime.logs import log

METHODS = frozenset({"GET", "HEAD", "POST", "PUT", "DELETE", "OPTIONS"})


class AccessRecords:
    def __init__(self, app: ASGIApp, templates: list[str]) -> None:
        self.app = app
        self.templates = {template: compile_path(template)[0] for template in templates}

    def _route(self, path: str) -> str:
        """A template and never the path itself, so that callers cannot make new series."""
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
