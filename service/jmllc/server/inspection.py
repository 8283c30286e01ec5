"""The routes that describe the models and the service, and the web page's files."""

import mimetypes
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any
from urllib.parse import quote

import numpy as np
from fastapi import Request
from starlette.responses import HTMLResponse, Response
from starlette.staticfiles import StaticFiles

from jmllc.feedback.corrections import LONGEST_LABEL
from jmllc.model.catalogue import Entry
from jmllc.model.predictor import CorrelationKind, Model, public_card, public_schema
from jmllc.model.results import csv_text
from jmllc.options import Option
from jmllc.server.access import shows_training_rows
from jmllc.server.exchange import Exchange, InParts, exchange_of, respond, respond_with_document
from jmllc.server.instances import check_label
from jmllc.server.metrics import CONTENT_TYPE
from jmllc.server.openapi import Interface, router_for
from jmllc.server.registry import Registry
from jmllc.server.request_options import EXPLAINED_ROWS, READING_OPTIONS
from jmllc.server.responses import CSV, JsonObject, dumps, json_response
from jmllc.server.settings import Settings

router = router_for("model")
models_router = router_for("service")
service_router = router_for("service")

DESCRIPTIONS: dict[CorrelationKind, str] = {
    "learned": "The matrix S as learned: matrix[k][l] is the weight of label k's base score in label l's score. "
    "These are mixing weights, and their signs do not say which labels go together.",
    "cooccurrence": "The correlation of labels k and l in the training data: positive where they tend to come "
    "together, negative where they tend to exclude each other.",
    "residual": "The correlation of the held-out errors of labels k and l: the dependence between them that the "
    "features do not explain.",
    "conditional": "What `known` uses: matrix[k][l] is how far label l's log-odds move when label k turns out to be "
    "true rather than false, beyond what the features say. It is not confined to [-1, 1].",
}

STATIC = Path(__file__).parent / "static"
PAGE_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
)
# Revalidated, so that an upgrade never mixes old modules with new ones.
PAGE_HEADERS = {"Content-Security-Policy": PAGE_POLICY, "Cache-Control": "no-cache"}
PAGE_MEDIA_TYPES = {".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml", ".html": "text/html"}


# The routes that describe the model.


def _heading(model: Model, kind: CorrelationKind) -> JsonObject:
    return {"model_version": model.version, "kind": kind, "description": DESCRIPTIONS[kind]}


def _correlation_table(model: Model, kind: CorrelationKind) -> Iterator[bytes]:
    yield csv_text([[kind, *model.label_names]]).encode()
    for name, row in zip(model.label_names, model.correlations(kind), strict=True):
        yield csv_text([[name, *np.where(np.isnan(row), "", row.astype(object))]]).encode()


@router.get("/correlations")
@Interface("Correlations", also_gives=(CSV,))
async def correlations(exchange: Exchange, kind: CorrelationKind = "learned") -> Response:
    """Return a label × label matrix, with null where a correlation is undefined. `Accept: text/csv` gives a table."""
    model, pool = exchange.served.model, exchange.pools.describing
    values = await pool.run(model.correlations, kind)
    if exchange.preferred_type == CSV:
        return await respond(exchange, pool, _correlation_table(model, kind), CSV)
    matrix = {"label_names": model.label_names, "matrix": InParts.of_matrix(values)}
    return await respond(exchange, pool, _heading(model, kind) | matrix)


def _partners(model: Model, label: str, kind: CorrelationKind) -> Iterator[bytes]:
    check_label(model, label, ["query", "label"], status=404)
    matrix = model.correlations(kind)
    own = model.label_names.index(label)
    directions = ("none", "raises", "lowers") if kind == "learned" else ("none", "together", "apart")
    found = [
        {
            "label": model.label_names[at],
            "value": matrix[at, own],
            "direction": directions[int(np.sign(matrix[at, own]))],
        }
        | ({"reverse": matrix[own, at]} if kind == "learned" else {})
        for at in np.argsort(-np.abs(matrix[:, own]), kind="stable")
        if at != own and not np.isnan(matrix[at, own])
    ]
    yield dumps(_heading(model, kind) | {"label": label, "partners": found})


@router.get("/correlations/partners")
@Interface("Partners")
async def partners(exchange: Exchange, label: str, kind: CorrelationKind = "learned") -> Response:
    """List the labels that relate to one label, strongest first."""
    return await respond(exchange, exchange.pools.describing, _partners(exchange.served.model, label, kind))


def _control(name: str, option: Option) -> JsonObject:
    assert option.control
    typed = {"type": "number", "min": option.least} if option.kind is int else {"type": "text"}
    return {"name": name, **asdict(option.control), "input": typed}


def about_files(settings: Settings) -> JsonObject:
    """Return the limits and the reading options that the page's upload form needs."""
    return {
        "limits": {"rows": settings.max_rows, "body_bytes": settings.max_body_bytes, "explained_rows": EXPLAINED_ROWS},
        "reading_options": list(map(_control, READING_OPTIONS, READING_OPTIONS.values())),
    }


def described(entries: dict[str, Entry]) -> list[JsonObject]:
    """Return a catalogue's entries as the list of objects that the API shows."""
    return [
        {"label": name, "description": one.description, "parents": one.parents, "was": one.was, "retired": one.retired}
        for name, one in entries.items()
    ]


def _description(exchange: Exchange, shows_rows: bool) -> JsonObject:
    model, settings = exchange.served.model, exchange.settings
    schema = model.schema if shows_rows else public_schema(model.schema)
    layout, postprocessing = model.reading.labels, model.postprocessing
    feedback = {"needs_key": bool(settings.feedback_keys), "label_length": LONGEST_LABEL}
    return {
        "model_version": model.version,
        "model_id": exchange.served.id,
        "label_names": model.label_names,
        "catalogue": described(model.catalogue.entries),
        "thresholds": model.calibration.thresholds,
        "features": [asdict(feature) | {"required": not schema.may_omit(feature)} for feature in schema.features],
        "id_column": schema.id_column,
        "passed_over": schema.passed_over,
        "label_layout": {
            "column": next(iter(layout.list_columns), None),
            "separator": layout.separator or ";",
            "flags": layout.flags,
            "columns": [*layout.columns, *filter(None, [layout.verdict])],
        },
        "example": {"instances": [schema.example()]},
        "feedback": feedback if settings.feedback else None,
        "supports": {
            "precision": postprocessing.promise is not None,
            "overall": postprocessing.promises_overall,
            "known": postprocessing.dependence is not None,
        },
        "rules": postprocessing.constraints and postprocessing.constraints.named(model.label_names),
        **about_files(settings),
        "card": model.card if shows_rows else public_card(model),
    }


@router.get("/model")
@Interface("ModelDescription")
async def describe_model(exchange: Exchange) -> Response:
    """Return the model's card, the features that a row needs, and an example request."""
    return await respond_with_document(exchange, _description, await shows_training_rows(exchange))


# GET /models, which only a server of several stores has.


@models_router.get("/models")
@Interface("Models")
async def list_models(exchange: Exchange) -> Response:
    """List the models that the caller may use. Each has every other route under /models/NAME."""
    registry: Registry = exchange.app.state.registry
    await registry.list_again()
    names = sorted(filter(exchange.may_use, registry.names))
    return json_response({"models": await exchange.pools.describing.run(list, map(registry.describe, names))})


# The routes that probes and Prometheus call.


@service_router.get("/healthz")
@Interface("Health")
async def healthz() -> Response:
    """Report that the process is alive."""
    return json_response({"status": "ok"})


@service_router.get("/readyz")
@Interface("Health")
async def readyz() -> Response:
    """Report that a model is loaded and has scored a row. The service does not listen before that."""
    return json_response({"status": "ready"})


@service_router.get("/metrics")
@Interface(None, also_gives=("text/plain",))
async def metrics(exchange: Exchange) -> Response:
    """Return the Prometheus metrics, summed over all workers."""
    registry: Registry | None = exchange.app.state.registry
    models = {exchange.model_name or ""}
    if registry and not exchange.model_name:
        models.update(registry.names if exchange.settings.open_metrics else filter(exchange.may_use, registry.names))
    return Response(
        await exchange.pools.small.run(exchange.service.worker.metrics.exposition, models), media_type=CONTENT_TYPE
    )


# The web page and its files.


def page(request: Request) -> Response:
    """Return the web page or, at the root of a server with several stores, the page that lists its models."""
    # Relative links would lose the prefix of an address typed without its closing slash.
    root = quote(request.scope.get("root_path") or ".")
    exchange = exchange_of(request)
    has_several = exchange.settings.stores
    html = (STATIC / ("models.html" if has_several and not exchange.model_name else "index.html")).read_text("utf-8")
    html = html.replace('<nav id="models" hidden>', '<nav id="models">') if has_several else html
    return HTMLResponse(html.replace('="./', f'="{root}/'), headers=PAGE_HEADERS)


class PageFiles(StaticFiles):
    """Serves the page's static files with its security and caching headers."""

    def __init__(self) -> None:
        super().__init__(directory=STATIC)
        # Python takes media types from the Windows registry, which often calls a script plain text. No browser would
        # run that.
        for ending, media_type in PAGE_MEDIA_TYPES.items():
            mimetypes.add_type(media_type, ending)

    def file_response(self, *arguments: Any, **keywords: Any) -> Response:
        response = super().file_response(*arguments, **keywords)
        response.headers.update(PAGE_HEADERS)
        return response
