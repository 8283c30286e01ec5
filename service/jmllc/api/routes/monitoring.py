"""The routes that probes and Prometheus call."""

from fastapi import APIRouter, Request
from starlette.responses import Response

from jmllc.api.exchange import exchange_of
from jmllc.api.responses import json_response
from jmllc.api.routes.models import registry_of
from jmllc.api.runtime.metric_families import CONTENT_TYPE

service_router = APIRouter(tags=["service"])


@service_router.get("/healthz")
async def healthz() -> Response:
    """The process is alive."""
    return json_response({"status": "ok"})


@service_router.get("/readyz")
async def readyz() -> Response:
    """A model is loaded and has scored a row. The service does not listen before that."""
    return json_response({"status": "ready"})


@service_router.get("/metrics")
async def metrics(request: Request) -> Response:
    """Prometheus metrics, summed over all workers."""
    exchange, registry = exchange_of(request), registry_of(request)
    service, models = exchange.service, {exchange.model_name or ""}
    if registry and not exchange.model_name:
        models.update(registry.names if service.settings.open_metrics else filter(exchange.may_use, registry.names))
    return Response(await service.lanes.small.run(service.worker.metrics.exposition, models), media_type=CONTENT_TYPE)
