"""The Open Inference Protocol (KServe V2) over REST. "v2" is that protocol's version, not ours."""

from typing import Any

from fastapi import APIRouter, Request
from starlette.responses import Response

from jmllc import __version__
from jmllc.api.bounded.reading import read_instances
from jmllc.api.bounded.writing import respond_with_document
from jmllc.api.decoding.tensors import HEADER_LENGTH, OUTPUTS, from_tensors
from jmllc.api.exchange import Exchange, exchange_of
from jmllc.api.responses import RefusalError, json_response
from jmllc.api.routes.kserve_outputs import respond_with_tensors
from jmllc.model.model import Model

router = APIRouter(prefix="/v2", tags=["Open Inference Protocol"])

INPUT_TYPES = {"number": "FP64", "boolean": "BOOL", "vector": "FP64"}


def _addressed(request: Request) -> Exchange:
    """Refuses a request for a model or a version that is not the one here."""
    exchange = exchange_of(request)
    name, version = exchange.service.settings.model_name, exchange.served.model.version
    if request.path_params["name"] != name:
        raise RefusalError(404, "unknown_model", f"The model here is called {name}.")
    if request.path_params.get("version", version) not in (version, version[1:]):
        raise RefusalError(404, "unknown_version", "That version is not the one being served.")
    return exchange


@router.get("")
async def server_metadata() -> Response:
    return json_response({"name": "jmllc", "version": __version__, "extensions": ["binary_tensor_data"]})


@router.get("/health/live")
async def server_live() -> Response:
    return json_response({"live": True})


@router.get("/health/ready")
async def server_ready() -> Response:
    return json_response({"ready": True})


@router.get("/models/{name}/ready")
@router.get("/models/{name}/versions/{version}/ready")
async def model_ready(request: Request) -> Response:
    _addressed(request)
    return json_response({"name": request.path_params["name"], "ready": True})


def input_tensors(model: Model) -> list[dict[str, Any]]:
    if model.schema.plain_numbers:
        return [{"name": "input", "datatype": "FP64", "shape": [-1, len(model.schema.features)]}]
    return [
        {"name": f.name, "datatype": INPUT_TYPES.get(f.type, "BYTES"), "shape": [-1, f.width] if f.width else [-1]}
        for f in model.schema.features
    ]


def _metadata(exchange: Exchange) -> dict[str, Any]:
    model = exchange.served.model
    shape = [-1, len(model.label_names)]
    return {
        "name": exchange.service.settings.model_name,
        "versions": [model.version],
        "platform": "jmllc",
        "inputs": input_tensors(model),
        "outputs": [{"name": name, "datatype": datatype, "shape": shape} for name, datatype in OUTPUTS.items()],
        "label_names": model.label_names,
    }


@router.get("/models/{name}")
@router.get("/models/{name}/versions/{version}")
async def model_metadata(request: Request) -> Response:
    return await respond_with_document(_addressed(request), _metadata)


@router.post("/models/{name}/infer")
@router.post("/models/{name}/versions/{version}/infer")
async def infer(request: Request) -> Response:
    """The outputs `vector`, `scores` and `probabilities`, each rows × labels.

    The parameter `precision`, with any `promise`, adds `accepted` (rows × labels) and `needs_review` (rows × 1).
    `label_names` comes only if `outputs` names it.
    """
    exchange, header_length = _addressed(request), request.headers.get(HEADER_LENGTH)
    model, most_rows = exchange.served.model, exchange.service.settings.max_rows
    instances = await read_instances(request, lambda body: from_tensors(body, header_length, model, most_rows))
    return await respond_with_tensors(exchange, instances)
