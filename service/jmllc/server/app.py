"""The FastAPI application."""

import asyncio
import os
from collections.abc import AsyncIterator
from concurrent.futures import wait
from contextlib import asynccontextmanager
from dataclasses import replace
from http import HTTPStatus
from typing import Any

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi_offline import FastAPIOffline
from starlette.exceptions import HTTPException
from starlette.middleware.cors import CORSMiddleware
from starlette.responses import Response
from starlette.routing import Route

from jmllc import __version__
from jmllc.model.predictor import public_schema
from jmllc.server import feedback_routes, inspection, kserve, label_studio, prediction, queue_routes
from jmllc.server.access import shows_training_rows
from jmllc.server.exchange import Exchange, exchange_of, respond_with_document
from jmllc.server.inspection import PageFiles, page
from jmllc.server.middleware import Gateway
from jmllc.server.openapi import openapi_document
from jmllc.server.registry import Registry
from jmllc.server.responses import RefusalError, json_response
from jmllc.server.service import Service, Worker
from jmllc.server.settings import Settings

FLUSH_SECONDS = 3  # that shutdown waits for the rows that /predict has passed to the queue
EXPOSED = ["X-Model-Version", "X-Model-ID", "X-Request-ID", "Retry-After"]  # to scripts of the CORS origins


async def _refuse(request: Request, error: Exception) -> Response:
    """Raise one of FastAPI's own errors again as a RefusalError, without the input that FastAPI would echo."""
    if isinstance(error, RequestValidationError):
        first = error.errors()[0]
        raise RefusalError(422, first["type"], first["msg"], first["loc"])
    assert isinstance(error, HTTPException)
    status = HTTPStatus(error.status_code)
    raise RefusalError(
        status.value, status.name.lower(), f"{status.phrase}. /docs lists the routes.", (), error.headers
    )


def create_app(settings: Settings) -> FastAPI:
    """Build the application, with its routes and middleware. Raise StoreError if there is no model to serve."""
    worker = Worker(settings)
    service = Service(worker)
    registry = Registry(worker) if settings.stores else None
    if not registry:
        service.follower.start()

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        following = asyncio.create_task((registry or service.follower).follow())
        yield
        following.cancel()
        services = registry.services.values() if registry else [service]
        await asyncio.to_thread(wait, [one.feedback.pending.flush() for one in services if one.feedback], FLUSH_SECONDS)

    def document(exchange: Exchange, shows_rows: bool) -> dict[str, Any]:
        model = exchange.served.model
        return openapi_document(
            app, exchange.service, model if shows_rows else replace(model, schema=public_schema(model.schema))
        )

    async def schemas(request: Request) -> Response:
        exchange = exchange_of(request)
        if not exchange.model:
            return json_response(await exchange.pools.describing.run(openapi_document, app, exchange.service, None))
        return await respond_with_document(exchange, document, await shows_training_rows(exchange))

    # FastAPI would otherwise look for OpenTelemetry in every request, which takes a tenth of a small one's time.
    telemetry = dict.fromkeys(["tracing", "metrics", "logs"], any(name.startswith("OTEL_") for name in os.environ))
    app = FastAPIOffline(
        title="jmllc",
        summary="Multi-label prediction with jointly learned label correlations.",
        version=__version__,
        redoc_url=None,
        static_url="/static-docs",
        swagger_ui_parameters={"validatorUrl": None},
        lifespan=lifespan,
        telemetry=telemetry,
        exception_handlers={RequestValidationError: _refuse, HTTPException: _refuse},
    )
    routers = (
        prediction.router,
        feedback_routes.router,
        queue_routes.router,
        inspection.router,
        inspection.service_router,
        kserve.router,
        label_studio.router,
        *([inspection.models_router] if registry else []),
    )
    for router in routers:
        app.include_router(router)
    app.state.registry = registry
    app.add_route("/", page, include_in_schema=False)
    app.mount("/static", PageFiles())
    app.openapi = lambda: openapi_document(app, service, service.follower.model)  # type: ignore[method-assign]
    # Ahead of FastAPI's own route, which would build the document on the event loop.
    app.router.routes.insert(0, Route("/openapi.json", schemas, include_in_schema=False))
    app.state.documented_routes = [route for router in routers for route in router.routes]
    templates = [route.path for route in app.state.documented_routes]
    app.add_middleware(Gateway, service, registry, [*templates, "/", "/docs", "/openapi.json", "/static/{file:path}"])
    if origins := [origin.strip() for origin in settings.cors_origins.split(",") if origin.strip()]:
        methods = ["GET", "POST", "PUT", "DELETE"]
        app.add_middleware(CORSMiddleware, origins, methods, allow_headers=["*"], expose_headers=EXPOSED)
    return app
