"""The middlewares in their order. One that the settings do not call for is left out, and costs nothing."""

from starlette.middleware.cors import CORSMiddleware
from starlette.types import ASGIApp, Receive, Scope, Send

from jmllc.api.middleware.access import AccessRecords
from jmllc.api.middleware.errors import ErrorResponses
from jmllc.api.middleware.exchanges import Exchanges
from jmllc.api.middleware.headers import EXPOSED, ResponseHeaders
from jmllc.api.middleware.keys import KeyCheck
from jmllc.api.middleware.models import ModelLoading, ModelNames
from jmllc.api.middleware.prefix import Prefix
from jmllc.api.middleware.shortcut import PredictShortcut
from jmllc.api.runtime.registry import Registry
from jmllc.api.runtime.service import Service


class Stack:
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
