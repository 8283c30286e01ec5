"""The Open Inference Protocol (KServe V2) over REST. "v2" is that protocol's version, not ours."""

from typing import Any

import numpy as np
from fastapi import APIRouter, Request
from starlette.responses import Response

from jmllc import __version__
from jmllc.api.decoding.bodies import parse_json, read_body
from jmllc.api.decoding.tensors import DATATYPES, input_rows, invalid, parameters_of
from jmllc.api.responses import JSON, RefusalError, dumps, json_response
from jmllc.api.runtime.service import Service, context
from jmllc.model.model import Model

router = APIRouter(prefix="/v2", tags=["Open Inference Protocol"])

HEADER_LENGTH = "Inference-Header-Content-Length"
OUTPUTS = {"vector": "INT32", "scores": "FP64", "probabilities": "FP64"}
INPUT_TYPES = {"number": "FP64", "boolean": "BOOL"}


def _addressed(request: Request) -> Model:
    service, served = context(request)
    name, version = service.settings.model_name, served.model.version
    if request.path_params["name"] != name:
        raise RefusalError(404, "unknown_model", f"The model here is called {name}.")
    if request.path_params.get("version", version) not in (version, version[1:]):
        raise RefusalError(404, "unknown_version", "That version is not the one being served.")
    return served.model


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


@router.get("/models/{name}")
@router.get("/models/{name}/versions/{version}")
async def model_metadata(request: Request) -> Response:
    model = _addressed(request)
    inputs = [{"name": "input", "datatype": "FP64", "shape": [-1, len(model.schema.features)]}]
    if not model.schema.plain_numbers:
        inputs = [
            {"name": f.name, "datatype": INPUT_TYPES.get(f.type, "BYTES"), "shape": [-1]} for f in model.schema.features
        ]
    outputs = [
        {"name": name, "datatype": kind, "shape": [-1, len(model.label_names)]} for name, kind in OUTPUTS.items()
    ]
    heading = {"name": request.path_params["name"], "versions": [model.version], "platform": "jmllc"}
    return json_response(heading | {"inputs": inputs, "outputs": outputs})


def _wanted_outputs(document: dict[str, Any]) -> dict[str, bool]:
    """Each output that was asked for, and whether in binary."""
    entries = document.get("outputs") or [{"name": name} for name in OUTPUTS]
    if not isinstance(entries, list) or not all(
        isinstance(e, dict) and e.get("name") in list(OUTPUTS) for e in entries
    ):
        raise invalid(f"The outputs are {', '.join(OUTPUTS)}.")
    default = parameters_of(document).get("binary_data_output")
    return {entry["name"]: bool(parameters_of(entry).get("binary_data", default)) for entry in entries}


def _inferred(service: Service, model: Model, body: bytes, header_length: str | None) -> Response:
    if header_length is not None and not (
        header_length.isascii() and header_length.isdigit() and len(header_length) < 12
    ):
        raise invalid(f"{HEADER_LENGTH} must be a whole number.")
    split = len(body) if header_length is None else int(header_length)
    document = parse_json(body[:split])
    if not isinstance(document, dict) or not isinstance(document.get("id") or "", str):
        raise invalid("The body must be an object, whose id is a string.")
    wanted = _wanted_outputs(document)
    scores = model.score(input_rows(model, document.get("inputs"), body[split:], service.settings.max_rows))
    service.metrics.scored(model, scores)
    values, decisions = scores.values, model.decide(scores)
    arrays = {"vector": decisions.vector, "scores": values, "probabilities": decisions.probabilities}
    outputs, binary = [], []
    for name, as_binary in wanted.items():
        flat = np.ascontiguousarray(arrays[name], DATATYPES[OUTPUTS[name]]).ravel()
        content = {"parameters": {"binary_data_size": flat.nbytes}} if as_binary else {"data": flat}
        outputs.append({"name": name, "datatype": OUTPUTS[name], "shape": values.shape, **content})
        binary += [flat.tobytes()] if as_binary else []
    echo = {"id": document["id"]} if document.get("id") else {}
    head = dumps(
        {"model_name": service.settings.model_name, "model_version": model.version, **echo, "outputs": outputs}
    )
    if not binary:
        return Response(head, media_type=JSON)
    return Response(b"".join([head, *binary]), 200, {HEADER_LENGTH: str(len(head))}, "application/octet-stream")


@router.post("/models/{name}/infer")
@router.post("/models/{name}/versions/{version}/infer")
async def infer(request: Request) -> Response:
    """The outputs `vector`, `scores` and `probabilities`, each rows × labels."""
    service, model = context(request)[0], _addressed(request)
    body = await read_body(request, json_rows=False)
    with (lane := service.lane(len(body))).place():
        return await lane.run(_inferred, service, model, body, request.headers.get(HEADER_LENGTH))
