"""The OpenAPI document: FastAPI's paths, with the bodies that the routes read and write themselves."""

import re
from typing import Any

from fastapi import FastAPI
from fastapi.openapi.utils import get_openapi
from pydantic.json_schema import models_json_schema

from jmllc.model.predictor import Model
from jmllc.model.schema import Feature
from jmllc.options import Option
from jmllc.server import documents
from jmllc.server.access import is_of_loop, is_public
from jmllc.server.exchange import LABEL_STUDIO_PATH
from jmllc.server.kserve import input_tensors
from jmllc.server.request_options import (
    COUNTING_OPTIONS,
    LISTING_OPTIONS,
    PRECISION_OPTIONS,
    QUERY_OPTIONS,
    TABLE_OPTIONS,
    TAKING_BACK_OPTIONS,
    UPLOAD_OPTIONS,
    Options,
    PerRow,
)
from jmllc.server.responses import XLSX
from jmllc.server.service import Service
from jmllc.server.settings import Settings

Shape = type[documents.Document]
RESPONSES: dict[str, Shape] = {
    "/predict": documents.Predictions,
    "/explain": documents.Explanations,
    "/feedback": documents.Stored,
    "/queue": documents.Queued,
    "/queue/next": documents.NextRows,
    "/queue/rows": documents.ListedRows,
    "/progress": documents.Progress,
    "/catalogue": documents.Catalogue,
    "/correlations": documents.Correlations,
    "/correlations/partners": documents.Partners,
    "/model": documents.ModelDescription,
    "/models": documents.Models,
    "/healthz": documents.Health,
    "/readyz": documents.Health,
    "/v2": documents.ServerMetadata,
    "/v2/models/{name}": documents.ModelMetadata,
    "/v2/models/{name}/infer": documents.InferResponse,
}
READINGS: dict[str, Shape] = {"/feedback": documents.Overruling, "/queue": documents.QueueDescription}  # for GET
REQUESTS: dict[str, Shape] = {
    "/predict": documents.PredictRequest,
    "/explain": documents.ExplainRequest,
    "/feedback": documents.FeedbackRequest,
    "/queue": documents.QueueRequest,
    "/queue/next": documents.NextRequest,
    "/queue/skip": documents.KeysRequest,
    "/queue/release": documents.KeysRequest,
    "/queue/trainer": documents.TrainerRequest,
    "/catalogue": documents.Catalogue,
    "/v2/models/{name}/infer": documents.InferRequest,
}
QUERIES: dict[tuple[str, str], Options] = {
    ("post", "/predict"): {name: one for name, one in QUERY_OPTIONS.items() if not isinstance(one, PerRow)},
    ("post", "/queue"): UPLOAD_OPTIONS,
    ("get", "/queue/rows"): LISTING_OPTIONS,
    ("get", "/queue/export"): PRECISION_OPTIONS,
    ("get", "/progress"): PRECISION_OPTIONS,
    ("get", "/catalogue"): COUNTING_OPTIONS,
    ("delete", "/feedback"): TAKING_BACK_OPTIONS,
}
FEATURE_TYPES = {"number": ["number"], "boolean": ["boolean"], "category": ["string", "number", "boolean"]}
MOST_TYPED_FEATURES = 200
TEXT = {"schema": {"type": "string"}}


def _json(shape: Shape) -> dict[str, Any]:
    return {"application/json": {"schema": {"$ref": f"#/components/schemas/{shape.__name__}"}}}


def _cell_schema(feature: Feature) -> dict[str, Any]:
    if feature.width:
        size = {"minItems": feature.width, "maxItems": feature.width}
        return {"type": ["array", "null"], "items": {"type": ["number", "null"]}, **size}
    if feature.type == "set" or feature.separator:
        return {"type": ["string", "array", "null"], "items": {"type": "string"}}
    return {"type": [*FEATURE_TYPES.get(feature.type, ["string"]), "null"]}


def _row_schema(model: Model) -> dict[str, Any]:
    schema, width = model.schema, len(model.schema.features)
    types = {feature.name: _cell_schema(feature) for feature in schema.features}
    by_name: dict[str, Any] = {"type": "object"}
    by_place: dict[str, Any] = {"type": "array", "minItems": width, "maxItems": width}
    if width <= MOST_TYPED_FEATURES:
        required = [feature.name for feature in schema.features if not schema.may_omit(feature)]
        by_name |= {"properties": types, "required": required}
        by_place |= {"prefixItems": list(types.values())}
    alone = width == 1 and (schema.textual or schema.vectors)
    return {"anyOf": [by_name, by_place, *(types.values() if alone else ())]}


def _query_parameter(name: str, option: Option) -> dict[str, Any]:
    kind = {bool: "boolean", int: "integer", float: "number"}.get(option.kind, "string")
    limits = {"minimum": option.least, "maximum": option.most, "enum": list(option.choices) or None}
    schema = {"type": kind} | {key: limit for key, limit in limits.items() if limit is not None}
    only = " For a table." if name in TABLE_OPTIONS else ""
    return {"name": name, "in": "query", "description": option.help + only, "schema": schema}


def _infer_example(model: Model) -> dict[str, Any]:
    typical = [feature.typical for feature in model.schema.features]
    contents = [typical] if model.schema.plain_numbers else [v if isinstance(v, list) else [v] for v in typical]
    tensors = zip(input_tensors(model), contents, strict=True)
    return {"inputs": [tensor | {"shape": [1, *tensor["shape"][1:]], "data": data} for tensor, data in tensors]}


def _describe(operation: dict[str, Any], method: str, path: str, settings: Settings, model: Model | None) -> None:
    """Add the responses, parameters, request body and security of one route to its OpenAPI operation."""
    general = path.replace("/versions/{version}", "")
    shape = RESPONSES.get(general, documents.Document)
    if method == "delete":
        shape = documents.Document
    elif method == "get":
        shape = READINGS.get(path, shape)
    content = {"text/plain": TEXT} if path == "/metrics" else _json(shape)
    errors = _json(documents.ProtocolError if path.startswith("/v2") else documents.Errors)
    operation["responses"] = {
        "200": {"description": "Success", "content": content},
        "4XX": {"description": "The request was refused; the message names the cause.", "content": errors},
        "503": {"description": "Overloaded. Retry after the seconds in Retry-After.", "content": errors},
    }
    examples = {"name": settings.model_name, "version": model.version if model else "v1"}
    for name in re.findall(r"{(\w+)}", path):
        parameter = {"name": name, "in": "path", "required": True, **TEXT, "example": examples[name]}
        operation.setdefault("parameters", []).append(parameter)
    if method in ("post", "put") and general in REQUESTS:
        operation["requestBody"] = {"required": True, "content": _json(REQUESTS[general])}
        if model and not is_of_loop(path):  # an example would be stored at a click, and learned
            example = _infer_example(model) if path.startswith("/v2") else {"instances": [model.schema.example()]}
            operation["requestBody"]["content"]["application/json"]["example"] = example
    if method == "post" and path.startswith(LABEL_STUDIO_PATH):
        operation["requestBody"] = {"required": True, "content": _json(documents.Document)}
    if method == "post" and path in ("/predict", "/queue"):
        operation["requestBody"]["content"] |= {"text/csv": TEXT, XLSX: {}}
    if offered := QUERIES.get((method, path)):
        operation["parameters"] = list(map(_query_parameter, offered, offered.values()))
    if path == "/queue/export":
        content |= {"text/csv": TEXT, "application/x-ndjson": TEXT}
        del content["application/json"]
    if path in ("/predict", "/queue/export"):
        content[XLSX] = {}
    if path in ("/predict", "/correlations"):
        content["text/csv"] = TEXT
    if general.endswith("/infer"):
        content["application/octet-stream"] = {}
    needs_api_key = settings.api_keys and not is_public(path, settings, of_several=bool(settings.stores))
    if needs_api_key or (is_of_loop(path) and settings.feedback_keys):
        operation["security"] = [{"bearer": []}, {"apiKey": []}]


def openapi_document(app: FastAPI, service: Service, served: Model | None) -> dict[str, Any]:
    """Return the OpenAPI document, with row schemas and examples for the served model.

    The document is public, so it shows nothing of the model if API keys are set.
    """
    settings = service.settings
    model = None if settings.api_keys else served
    servers: list[dict[str, Any]] | None = [{"url": settings.prefix}] if settings.prefix else None
    if settings.stores and not service.name:
        variable = {"default": "NAME", "description": "One of those that /models lists."}
        servers = [{"url": f"{settings.prefix}/models/{{model}}", "variables": {"model": variable}}]
    document = get_openapi(
        title=app.title, version=app.version, summary=app.summary, routes=app.routes, servers=servers
    )
    shapes: list[Shape] = [
        *RESPONSES.values(),
        *REQUESTS.values(),
        documents.Document,
        *READINGS.values(),
        documents.Errors,
        documents.ProtocolError,
    ]
    _, definitions = models_json_schema(
        [(s, "validation") for s in shapes], ref_template="#/components/schemas/{model}"
    )
    document["components"] = {"schemas": definitions["$defs"]}
    if model:
        for name in ("PredictRequest", "ExplainRequest", "FeedbackRequest"):
            definitions["$defs"][name]["properties"]["instances"]["items"] = _row_schema(model)
    if settings.api_keys or settings.feedback_keys:
        document["components"]["securitySchemes"] = {
            "bearer": {"type": "http", "scheme": "bearer"},
            "apiKey": {"type": "apiKey", "in": "header", "name": "X-API-Key"},
        }
    for path, operations in document["paths"].items():
        for method, operation in operations.items():
            _describe(operation, method, path, settings, model)
    if settings.stores:
        document["paths"]["/models"]["get"]["servers"] = [{"url": service.worker.settings.prefix or "/"}]
    return document
