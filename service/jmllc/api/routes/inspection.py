"""The routes that describe the model and the service."""

from collections.abc import Callable
from typing import Any

import numpy as np
from fastapi import APIRouter, Request
from starlette.responses import Response

from jmllc.api.documents import EXPLAINED_ROWS
from jmllc.api.responses import CSV, JSON, dumps, json_response
from jmllc.api.routes.prediction import check_label
from jmllc.api.runtime.metrics import CONTENT_TYPE
from jmllc.api.runtime.service import Served, context
from jmllc.model.csv_output import csv_text
from jmllc.model.model import CorrelationKind, Model

router = APIRouter(tags=["model"])

DESCRIPTIONS: dict[CorrelationKind, str] = {
    "learned": "The matrix S as learned: matrix[k][l] is the weight of label k's base score in label l's score. "
    "These are mixing weights, and their signs do not say which labels go together.",
    "cooccurrence": "The correlation of labels k and l in the training data: positive where they tend to come "
    "together, negative where they tend to exclude each other.",
    "residual": "The correlation of the held-out errors of labels k and l: the dependence between them that the "
    "features do not explain.",
}


def cached(served: Served, key: Any, build: Callable[[], bytes], media_type: str = JSON) -> Response:
    if key not in served.documents:
        served.documents[key] = build()
    return Response(served.documents[key], media_type=media_type)


def _heading(model: Model, kind: CorrelationKind) -> dict[str, Any]:
    return {"model_version": model.version, "kind": kind, "description": DESCRIPTIONS[kind]}


@router.get("/correlations")
def correlations(request: Request, kind: CorrelationKind = "learned") -> Response:
    """A label × label matrix, with null where a correlation is undefined. `Accept: text/csv` gives a table."""
    _, served = context(request)
    names, matrix = served.model.label_names, served.model.correlations(kind)

    def table() -> bytes:
        rows = (
            [name, *np.where(np.isnan(row), "", row.astype(object))] for name, row in zip(names, matrix, strict=True)
        )
        return (csv_text([[kind, *names]]) + csv_text(rows)).encode()

    if request.headers.get("accept", "").startswith(CSV):
        return cached(served, (kind, CSV), table, CSV)
    return cached(served, kind, lambda: dumps(_heading(served.model, kind) | {"label_names": names, "matrix": matrix}))


@router.get("/correlations/partners")
def partners(request: Request, label: str, kind: CorrelationKind = "learned") -> Response:
    """One label's partners, strongest first."""
    model = context(request)[1].model
    check_label(model, label, ["query", "label"], status=404)
    matrix, own = model.correlations(kind), model.label_names.index(label)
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
    return json_response(_heading(model, kind) | {"label": label, "partners": found})


@router.get("/model")
def describe_model(request: Request) -> Response:
    """The card, the features that a row needs, and an example request."""
    service, served = context(request)
    model, schema, settings = served.model, served.model.schema, service.settings

    def description() -> bytes:
        limits = {"rows": settings.max_rows, "body_bytes": settings.max_body_bytes, "explained_rows": EXPLAINED_ROWS}
        return dumps(
            {
                "model_version": model.version,
                "label_names": model.label_names,
                "thresholds": model.calibration.thresholds,
                "features": [vars(feature) | {"required": not schema.may_omit(feature)} for feature in schema.features],
                "id_column": schema.id_column,
                "passed_over": schema.passed_over,
                "example": {"instances": [schema.example()]},
                "limits": limits,
                "card": model.card,
            }
        )

    return cached(served, "model", description)


@router.get("/healthz", tags=["service"])
async def healthz() -> Response:
    """The process is alive."""
    return json_response({"status": "ok"})


@router.get("/readyz", tags=["service"])
async def readyz() -> Response:
    """A model is loaded and has scored a row. The service does not listen before that."""
    return json_response({"status": "ready"})


@router.get("/metrics", tags=["service"])
def metrics(request: Request) -> Response:
    """Prometheus metrics, summed over all workers."""
    return Response(context(request)[0].metrics.exposition(), media_type=CONTENT_TYPE)
