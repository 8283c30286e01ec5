"""The FastAPI application."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from http import HTTPStatus
from pathlib import Path
from typing import Any
from urllib.parse import quote

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi_offline import FastAPIOffline
from starlette.exceptions import HTTPException
from starlette.middleware.cors import CORSMiddleware
from starlette.responses import HTMLResponse, Response
from starlette.staticfiles import StaticFiles

from jmllc import __version__
from jmllc.api.gateway import Gateway
from jmllc.api.openapi import openapi_document
from jmllc.api.responses import RefusalError
from jmllc.api.routes import inspection, kserve, prediction
from jmllc.api.runtime.service import Service
from jmllc.api.settings import Settings

STATIC = Path(__file__).parent / "static"
PAGE_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
)
# Revalidated, so that an upgrade never mixes old modules with new ones.
PAGE_HEADERS = {"Content-Security-Policy": PAGE_POLICY, "Cache-Control": "no-cache"}


def _page(request: Request) -> Response:
    # Relative links would lose the prefix of an address typed without its closing slash.
    root = quote(request.scope.get("root_path") or ".")
    page = (STATIC / "index.html").read_text("utf-8")
    return HTMLResponse(page.replace('="./', f'="{root}/'), headers=PAGE_HEADERS)


class _Static(StaticFiles):
    def file_response(self, *arguments: Any, **keywords: Any) -> Response:
        response = super().file_response(*arguments, **keywords)
        response.headers.update(PAGE_HEADERS)
        return response


async def _refuse(request: Request, error: Exception) -> Response:
    """FastAPI's own errors, handed to the gateway in our shape and without the echoed input."""
    if isinstance(error, RequestValidationError):
        first = error.errors()[0]
        raise RefusalError(422, first["type"], first["msg"], first["loc"])
    assert isinstance(error, HTTPException)
    status = HTTPStatus(error.status_code)
    raise RefusalError(
        status.value, status.name.lower(), f"{status.phrase}. /docs lists the routes.", (), error.headers
    )


def create_app(settings: Settings) -> FastAPI:
    """Raises StoreError if there is no model to serve."""
    service = Service(settings)

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        following = asyncio.create_task(service.follower.follow())
        yield
        following.cancel()

    app = FastAPIOffline(
        title="jmllc",
        summary="Multi-label prediction with jointly learned label correlations.",
        version=__version__,
        redoc_url=None,
        static_url="/static-docs",
        swagger_ui_parameters={"validatorUrl": None},
        lifespan=lifespan,
        exception_handlers={RequestValidationError: _refuse, HTTPException: _refuse},
    )
    routers = prediction.router, inspection.router, kserve.router
    for router in routers:
        app.include_router(router)
    app.add_route("/", _page, include_in_schema=False)
    app.mount("/static", _Static(directory=STATIC))
    app.openapi = lambda: openapi_document(app, settings, service.served.model)  # type: ignore[method-assign]
    templates = [getattr(route, "path", "") for router in routers for route in router.routes]
    app.add_middleware(Gateway, service, [*templates, "/", "/docs", "/openapi.json", "/static/{file:path}"])
    if origins := [origin.strip() for origin in settings.cors_origins.split(",") if origin.strip()]:
        exposed = ["X-Model-Version", "X-Request-ID", "Retry-After"]
        app.add_middleware(
            CORSMiddleware,
            allow_origins=origins,
            allow_methods=["GET", "POST"],
            allow_headers=["*"],
            expose_headers=exposed,
        )
    return app
