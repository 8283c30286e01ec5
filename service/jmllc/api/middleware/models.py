"""With several stores, find the model that a path names and, once the caller's key has passed, load it."""

import re
from dataclasses import dataclass

from starlette.types import ASGIApp, Receive, Scope, Send

from jmllc.api.exchange import Exchange
from jmllc.api.responses import RefusalError
from jmllc.api.runtime.registry import Registry, unknown_model
from jmllc.store.folders import PLAIN_NAME

_NAMED = re.compile(r"(/v2)?/models/([^/]+)(.*)", re.DOTALL)
_NEEDS_NO_MODEL = re.compile(r"/(|healthz|metrics|models|docs|static/.*|static-docs/.*|v2|v2/health/\w+)")
_OF_THE_SERVER = ("/readyz", "/openapi.json", "/models/")


@dataclass(frozen=True)
class ModelNames:
    """/models/NAME is a prefix, as an ingress's is. The routes under /v2 have the name in their own paths."""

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
    """A caller without a key gets the public routes alike for any name."""

    app: ASGIApp
    registry: Registry

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        exchange: Exchange = scope["jmllc"]
        name, needs_model = exchange.model_name, not _NEEDS_NO_MODEL.fullmatch(exchange.path)
        if name and exchange.admitted:
            exchange.service = service = await self.registry.service(name)
            if needs_model:
                await service.turns.take()
                exchange.serving = await self.registry.served(service)
        elif not name and needs_model and exchange.path not in _OF_THE_SERVER:
            problem = "This server has several models, each with its routes under /models/NAME. /models lists them."
            raise RefusalError(404, "not_found", problem, ())
        await self.app(scope, receive, send)
