"""GET /models, which only a server of several stores has."""

from fastapi import APIRouter, Request
from starlette.responses import Response

from jmllc.api.exchange import exchange_of
from jmllc.api.responses import json_response
from jmllc.api.runtime.registry import Registry

models_router = APIRouter(tags=["service"])


def registry_of(request: Request) -> Registry | None:
    registry: Registry | None = request.app.state.registry
    return registry


@models_router.get("/models")
async def list_models(request: Request) -> Response:
    """The models that the caller may use. Each has every other route under /models/NAME."""
    exchange, registry = exchange_of(request), registry_of(request)
    assert registry
    await registry.list_again()
    names = sorted(filter(exchange.may_use, registry.names))
    return json_response({"models": await exchange.service.lanes.describing.run(list, map(registry.describe, names))})
