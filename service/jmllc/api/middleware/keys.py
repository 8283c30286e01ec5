"""Refuse callers without an API key, except on the public routes."""

import re
from dataclasses import dataclass

from starlette.types import ASGIApp, Receive, Scope, Send

from jmllc.api.exchange import LABEL_STUDIO, Exchange
from jmllc.api.responses import RefusalError
from jmllc.api.settings import Settings

_PUBLIC = re.compile(r"/(|healthz|docs|openapi\.json|static/.*|static-docs/.*|v2/health/\w+)")
_READINESS = re.compile(r"/(readyz|v2/models/[^/]+/ready)")


def is_public(path: str, settings: Settings, of_several: bool) -> bool:
    """Asking whether one of several models is ready would load it, and tell that it exists."""
    is_probe = not of_several and _READINESS.fullmatch(path)
    return bool(is_probe or _PUBLIC.fullmatch(path)) or (settings.open_metrics and path == "/metrics")


def is_of_loop(path: str) -> bool:
    """Whether the route reads or changes the feedback database."""
    own = ("/feedback", "/progress", "/catalogue", "/queue", f"{LABEL_STUDIO}webhook")
    return path in own or path.startswith("/queue/")


def unauthorized() -> RefusalError:
    problem = "Send an API key, as `Authorization: Bearer KEY` or `X-API-Key: KEY`."
    return RefusalError(401, "unauthorized", problem, ["header"], {"WWW-Authenticate": "Bearer"})


@dataclass(frozen=True)
class KeyCheck:
    app: ASGIApp
    settings: Settings

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        exchange: Exchange = scope["jmllc"]
        worker, sent, model = exchange.service.worker, exchange.sent_keys(), exchange.model_name
        is_queueing = exchange.path == "/predict" and b"queue=true" in scope["query_string"].split(b"&")
        keys = worker.api_keys.among(sent)
        if is_queueing or is_of_loop(exchange.path) or exchange.path.startswith(LABEL_STUDIO):
            keys += worker.feedback_keys.among(sent)
        exchange.admitted = any(key.is_for(model) for key in keys)
        if not exchange.admitted and not is_public(exchange.path, self.settings, of_several=bool(model)):
            if keys:  # whether or not that model exists
                raise RefusalError(403, "forbidden", "This key is for other models. /models lists them.", ["header"])
            raise unauthorized()
        await self.app(scope, receive, send)
