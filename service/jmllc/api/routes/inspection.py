"""The routes that describe the model."""

from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

import numpy as np
from fastapi import APIRouter, Request
from starlette.responses import Response

from jmllc.api.bounded.writing import InParts, json_pieces, respond, respond_with_document
from jmllc.api.decoding.known import check_label
from jmllc.api.exchange import Exchange, exchange_of
from jmllc.api.options import EXPLAINED_ROWS, READING_OPTIONS
from jmllc.api.phrasing import CSV
from jmllc.api.responses import dumps
from jmllc.api.routes.loop import shows_training_rows
from jmllc.api.settings import Settings
from jmllc.feedback.corrections import LONGEST_LABEL
from jmllc.model.catalogue import Entry
from jmllc.model.csv_output import csv_text
from jmllc.model.model import CorrelationKind, Model
from jmllc.model.public import public_card, public_schema
from jmllc.options import Option

router = APIRouter(tags=["model"])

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


def _heading(model: Model, kind: CorrelationKind) -> dict[str, Any]:
    return {"model_version": model.version, "kind": kind, "description": DESCRIPTIONS[kind]}


def _correlation_table(model: Model, kind: CorrelationKind) -> Iterator[bytes]:
    yield csv_text([[kind, *model.label_names]]).encode()
    for name, row in zip(model.label_names, model.correlations(kind), strict=True):
        yield csv_text([[name, *np.where(np.isnan(row), "", row.astype(object))]]).encode()


@router.get("/correlations")
async def correlations(request: Request, kind: CorrelationKind = "learned") -> Response:
    """A label × label matrix, with null where a correlation is undefined. `Accept: text/csv` gives a table."""
    exchange = exchange_of(request)
    model, lane = exchange.served.model, exchange.service.lanes.describing
    values = await lane.run(model.correlations, kind)
    if request.headers.get("accept", "").startswith(CSV):
        return await respond(exchange, lane, _correlation_table(model, kind), CSV)
    matrix = {"label_names": model.label_names, "matrix": InParts.of_matrix(values)}
    return await respond(exchange, lane, json_pieces(_heading(model, kind) | matrix))


def _partners(model: Model, label: str, kind: CorrelationKind) -> Iterator[bytes]:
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
    yield dumps(_heading(model, kind) | {"label": label, "partners": found})


@router.get("/correlations/partners")
async def partners(request: Request, label: str, kind: CorrelationKind = "learned") -> Response:
    """One label's partners, strongest first."""
    exchange = exchange_of(request)
    return await respond(exchange, exchange.service.lanes.describing, _partners(exchange.served.model, label, kind))


def _control(name: str, option: Option) -> dict[str, Any]:
    assert option.control
    typed = {"type": "number", "min": option.least} if option.kind is int else {"type": "text"}
    return {"name": name, **asdict(option.control), "input": typed}


def about_files(settings: Settings) -> dict[str, Any]:
    """What a form for uploads needs."""
    return {
        "limits": {"rows": settings.max_rows, "body_bytes": settings.max_body_bytes, "explained_rows": EXPLAINED_ROWS},
        "reading_options": list(map(_control, READING_OPTIONS, READING_OPTIONS.values())),
    }


def described(entries: dict[str, Entry]) -> list[dict[str, Any]]:
    return [
        {"label": name, "description": one.description, "parents": one.parents, "was": one.was, "retired": one.retired}
        for name, one in entries.items()
    ]


def _description(exchange: Exchange, shows_rows: bool) -> dict[str, Any]:
    model, settings = exchange.served.model, exchange.service.settings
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
async def describe_model(request: Request) -> Response:
    """The card, the features that a row needs, and an example request."""
    return await respond_with_document(exchange_of(request), _description, await shows_training_rows(request))
