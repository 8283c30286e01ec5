"""Refuse callers without an API key, except on the public routes."""

import hashlib
import hmac
import re
from collections.abc import Iterable

from starlette.types import ASGIApp, Receive, Scope, Send

from jmllc.api.exchange import Exchange
from jmllc.api.responses import RefusalError
from jmllc.api.settings import Settings

_PUBLIC = re.compile(
    r"/(|healthz|readyz|docs|openapi\.json|static/.*|static-docs/.*|v2/health/\w+|v2/models/[^/]+/ready)"
)


def is_public(path: str, settings: Settings) -> bool:
    return bool(_PUBLIC.fullmatch(path)) or (settings.open_metrics and path == "/metrics")


def is_of_loop(path: str) -> bool:
    """Whether the route reads or changes the feedback database."""
    return path in ("/feedback", "/progress", "/catalogue", "/queue") or path.startswith("/queue/")


def unauthorized() -> RefusalError:
    problem = "Send an API key, as `Authorization: Bearer KEY` or `X-API-Key: KEY`."
    return RefusalError(401, "unauthorized", problem, ["header"], {"WWW-Authenticate": "Bearer"})


class Keys:
    def __init__(self, keys: Iterable[str]) -> None:
        self.digests = [hashlib.sha256(key.encode()).digest() for key in keys]

    def admit(self, headers: dict[bytes, bytes]) -> bool:
        return bool(self.offered(headers))

    def offered(self, headers: dict[bytes, bytes]) -> list[bytes]:
        """The digests of those that the caller has."""
        scheme, _, token = headers.get(b"authorization", b"").partition(b" ")
        offered = [headers.get(b"x-api-key", b""), token.strip() if scheme.lower() == b"bearer" else b""]
        # Digests have one length, and every pair is compared, so timing reveals nothing of a key.
        digests = [hashlib.sha256(key).digest() for key in offered]
        return [known for digest in digests for known in self.digests if hmac.compare_digest(digest, known)]


class KeyCheck:
    def __init__(self, app: ASGIApp, settings: Settings) -> None:
        self.app, self.settings, self.keys = app, settings, Keys(settings.api_keys)
        self.feedback_keys = Keys(settings.feedback_keys)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        exchange: Exchange = scope["jmllc"]
        is_queueing = exchange.path == "/predict" and b"queue=true" in scope["query_string"].split(b"&")
        exchange.admitted = self.keys.admit(exchange.headers) or (
            (is_queueing or is_of_loop(exchange.path)) and self.feedback_keys.admit(exchange.headers)
        )
        if not exchange.admitted and not is_public(exchange.path, self.settings):
            raise unauthorized()
        await self.app(scope, receive, send)
