"""How a route declares what it takes and gives, and the OpenAPI document that follows from that.

The routes read and write bytes themselves, so that they can keep to limits. FastAPI could describe only what it parses.
"""

import re
from collections.abc import Callable, Coroutine
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, TypeVar

from fastapi import APIRouter, FastAPI, Request, Response
from fastapi.openapi.utils import get_openapi
from fastapi.routing import APIRoute
from pydantic import BaseModel, ConfigDict, Field, create_model
from pydantic.json_schema import models_json_schema

from jmllc.model.predictor import Model
from jmllc.model.schema import Feature
from jmllc.options import Option
from jmllc.server.access import is_of_loop, is_public, json_object
from jmllc.server.exchange import Exchange, exchange_of
from jmllc.server.instances import checked_options, query_options
from jmllc.server.request_options import TABLE_OPTIONS, Options, PerRow
from jmllc.server.responses import JSON, JsonObject
from jmllc.server.service import Service
from jmllc.server.settings import Settings

FEATURE_TYPES = {"number": ["number"], "boolean": ["boolean"], "category": ["string", "number", "boolean"]}
MOST_TYPED_FEATURES = 200
TEXT = {"schema": {"type": "string"}}


Route = TypeVar("Route", bound=Callable[..., Any])


@dataclass(frozen=True)
class JsonBody:
    """A request's JSON object, which has these options and may have rows beside them."""

    name: str  # in the OpenAPI document
    options: Options = field(default_factory=dict)
    rows: JsonObject | None = None  # if it has `instances`, the keywords of that pydantic Field

    def shape(self) -> type[BaseModel]:
        """Return a pydantic model that describes the object."""
        from jmllc.server.documents import Row

        fields: JsonObject = {
            name: (one.type | None, Field(one.default, ge=one.least, le=one.most, description=one.help))
            for name, one in self.options.items()
        }
        if self.rows is not None:
            fields = {"instances": (list[Row], Field(min_length=1, **self.rows))} | fields
        return create_model(self.name, __config__=ConfigDict(extra="forbid"), **fields)


@dataclass(frozen=True)
class Interface:
    """A decorator that declares what a route takes and gives. Both its checks and its documentation follow from it.

    A class of `documents` is given by its name, so that start-up need not import that module.
    """

    answer: str | None = "Document"  # None if it gives no JSON
    _: KW_ONLY
    query: Options = field(default_factory=dict)
    body: JsonBody | str | None = None
    also_takes: tuple[str, ...] = ()  # media types
    also_gives: tuple[str, ...] = ()
    example: Callable[[Model], Any] | None = None  # of the body. For a route that stores, a click would teach it.

    def __call__(self, route: Route) -> Route:
        vars(route)["interface"] = self
        return route

    @staticmethod
    def of(route: Callable[..., Any]) -> "Interface":
        """Return the interface that a route's function was declared with."""
        return getattr(route, "interface", Interface())


class ExchangeRoute(APIRoute):
    """A route whose function is given the request as its `Exchange`."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handler = super().get_route_handler()

        async def handle(request: Request) -> Response:
            return await handler(exchange_of(request))

        return handle


def router_for(tag: str, prefix: str = "") -> APIRouter:
    """Return a router for a group of routes, which the OpenAPI document lists under `tag`."""
    return APIRouter(prefix=prefix, tags=[tag], route_class=ExchangeRoute)


def query_of(exchange: Exchange) -> JsonObject:
    """Return the options in a request's query string, checked against its route's interface."""
    return query_options(exchange.scope["query_string"], Interface.of(exchange.scope["endpoint"]).query)


async def options_of(exchange: Exchange) -> JsonObject:
    """Return the options of a route's JSON body, checked. They may be in the query string too, but the body's win."""
    body = Interface.of(exchange.scope["endpoint"]).body
    assert isinstance(body, JsonBody)
    query = query_options(exchange.scope["query_string"], body.options)
    return query | checked_options(await json_object(exchange), body.options, "body")


def _content(schema: str | None, media_types: tuple[str, ...] = ()) -> JsonObject:
    content: JsonObject = {JSON: {"schema": {"$ref": f"#/components/schemas/{schema}"}}} if schema else {}
    return content | {name: TEXT if name.startswith("text/") or "json" in name else {} for name in media_types}


def _cell_schema(feature: Feature) -> JsonObject:
    if feature.width:
        size = {"minItems": feature.width, "maxItems": feature.width}
        return {"type": ["array", "null"], "items": {"type": ["number", "null"]}, **size}
    if feature.type == "set" or feature.separator:
        return {"type": ["string", "array", "null"], "items": {"type": "string"}}
    return {"type": [*FEATURE_TYPES.get(feature.type, ["string"]), "null"]}


def _row_schema(model: Model) -> JsonObject:
    schema, width = model.schema, len(model.schema.features)
    types = {feature.name: _cell_schema(feature) for feature in schema.features}
    by_name: JsonObject = {"type": "object"}
    by_place: JsonObject = {"type": "array", "minItems": width, "maxItems": width}
    if width <= MOST_TYPED_FEATURES:
        required = [feature.name for feature in schema.features if not schema.may_omit(feature)]
        by_name |= {"properties": types, "required": required}
        by_place |= {"prefixItems": list(types.values())}
    alone = width == 1 and (schema.textual or schema.vectors)
    return {"anyOf": [by_name, by_place, *(types.values() if alone else ())]}


def _query_parameter(name: str, option: Option) -> JsonObject:
    kind = {bool: "boolean", int: "integer", float: "number"}.get(option.kind, "string")
    limits = {"minimum": option.least, "maximum": option.most, "enum": list(option.choices) or None}
    schema = {"type": kind} | {key: limit for key, limit in limits.items() if limit is not None}
    only = " For a table." if name in TABLE_OPTIONS else ""
    return {"name": name, "in": "query", "description": option.help + only, "schema": schema}


def _describe(operation: JsonObject, path: str, interface: Interface, settings: Settings, model: Model | None) -> None:
    """Add the responses, parameters, request body and security of one route to its OpenAPI operation."""
    errors = _content("ProtocolError" if path.startswith("/v2") else "Errors")
    operation["responses"] = {
        "200": {"description": "Success", "content": _content(interface.answer, interface.also_gives)},
        "4XX": {"description": "The request was refused; the message names the cause.", "content": errors},
        "503": {"description": "Overloaded. Retry after the seconds in Retry-After.", "content": errors},
    }
    examples = {"name": settings.model_name, "version": model.version if model else "v1"}
    parameters = [
        {"name": name, "in": "path", "required": True, **TEXT, "example": examples[name]}
        for name in re.findall(r"{(\w+)}", path)
    ]
    parameters += [_query_parameter(name, one) for name, one in interface.query.items() if not isinstance(one, PerRow)]
    if parameters:
        operation["parameters"] = parameters
    if body := interface.body:
        content = _content(body.name if isinstance(body, JsonBody) else body, interface.also_takes)
        if model and interface.example:
            content[JSON]["example"] = interface.example(model)
        operation["requestBody"] = {"required": True, "content": content}
    needs_api_key = settings.api_keys and not is_public(path, settings, of_several=bool(settings.stores))
    if needs_api_key or (is_of_loop(path) and settings.feedback_keys):
        operation["security"] = [{"bearer": []}, {"apiKey": []}]


def openapi_document(app: FastAPI, service: Service, served: Model | None) -> JsonObject:
    """Return the OpenAPI document, with row schemas and examples for the served model.

    The document is public, so it shows nothing of the model if API keys are set.
    """
    from jmllc.server import documents

    settings = service.settings
    model = None if settings.api_keys else served
    servers: list[JsonObject] | None = [{"url": settings.prefix}] if settings.prefix else None
    if settings.stores and not service.name:
        variable = {"default": "NAME", "description": "One of those that /models lists."}
        servers = [{"url": f"{settings.prefix}/models/{{model}}", "variables": {"model": variable}}]
    document = get_openapi(
        title=app.title, version=app.version, summary=app.summary, routes=app.routes, servers=servers
    )
    used: list[Any] = ["Errors", "ProtocolError", "Models"]
    for route in app.state.documented_routes:
        interface = Interface.of(route.endpoint)
        used += filter(None, [interface.answer, interface.body])
        for method in route.methods:
            _describe(document["paths"][route.path][method.lower()], route.path, interface, settings, model)
    bodies = {one.name: one.shape() for one in used if isinstance(one, JsonBody)}
    shapes = [*bodies.values(), *(getattr(documents, one) for one in used if isinstance(one, str))]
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
    if settings.stores:
        document["paths"]["/models"]["get"]["servers"] = [{"url": service.worker.settings.prefix or "/"}]
    return document
