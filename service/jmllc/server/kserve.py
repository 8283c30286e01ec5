"""The routes of the Open Inference Protocol (KServe V2) over REST. "v2" is that protocol's version, not ours."""

import math
import re
from collections.abc import Iterator
from itertools import chain
from typing import Any

import numpy as np
from fastapi import APIRouter, Request
from starlette.responses import Response

from jmllc import __version__
from jmllc.core.arrays import Array, slices
from jmllc.errors import RowError, listed, quoted
from jmllc.model.predictor import Model
from jmllc.model.records import from_matrix
from jmllc.model.schema import Feature, Schema
from jmllc.model.scorer import Scores
from jmllc.server import documents
from jmllc.server.exchange import (
    Exchange,
    InParts,
    exchange_of,
    json_pieces,
    read_instances,
    respond,
    respond_with_document,
    scored_parts,
)
from jmllc.server.instances import Instances, checked_options, choice_of, typed_rows
from jmllc.server.json_bodies import parse_json
from jmllc.server.openapi import Interface
from jmllc.server.request_options import CHOICE_OPTIONS
from jmllc.server.responses import RefusalError, json_response, too_many_rows

TENSOR_CELLS = 2**16
KEPT_CELLS = 2**21  # scores beyond these are computed again for each output, instead of waiting in memory

HEADER_LENGTH = "Inference-Header-Content-Length"
INPUT_TYPES = {"number": "FP64", "boolean": "BOOL", "vector": "FP64"}
OUTPUTS = {"vector": "INT32", "scores": "FP64", "probabilities": "FP64"}
REVIEW_OUTPUTS = {"accepted": "BOOL", "needs_review": "BOOL"}  # with a precision
TYPES = OUTPUTS | REVIEW_OUTPUTS
LABEL_NAMES_OUTPUT = "label_names"  # an output that is given only on request
DATATYPES = {"BOOL": "?", "FP16": "<f2", "FP32": "<f4", "FP64": "<f8"} | {
    f"{sign}INT{8 * size}": f"<{code}{size}" for sign, code in (("", "i"), ("U", "u")) for size in (1, 2, 4, 8)
}

router = APIRouter(prefix="/v2", tags=["Open Inference Protocol"])


# Read a request, whose tensors are JSON or in the protocol's binary extension.


def from_tensors(body: bytes, header_length: str | None, model: Model, most_rows: int) -> Instances:
    """Decode an inference request into rows.

    The result's options are the request's `id`, its `choice`, and its `outputs`, which maps each wanted output to
    whether it is wanted in binary.
    """
    if header_length is not None and not re.fullmatch("[0-9]{1,11}", header_length):
        raise _invalid(f"{HEADER_LENGTH} must be a whole number.")
    split = len(body) if header_length is None else int(header_length)
    document = parse_json(body[:split])
    if not isinstance(document, dict) or not isinstance(document.get("id"), str | None):
        raise _invalid("The body must be an object, whose id is a string.")
    given = {name: value for name, value in _parameters(document).items() if name in ("precision", "promise")}
    choice = choice_of(checked_options(given, CHOICE_OPTIONS, "body"))
    model.check(choice, with_known=False)
    offered = [*OUTPUTS, *(REVIEW_OUTPUTS if choice.precision else ())]
    options = {"id": document.get("id"), "choice": choice, "outputs": _wanted_outputs(document, offered)}
    table = _table(model.schema, _tensors(model.schema, document.get("inputs"), body[split:], most_rows))
    if len(table) > most_rows:
        raise too_many_rows(most_rows)
    try:
        if table.dtype != object and model.schema.plain_numbers:
            return Instances(from_matrix(model.schema, table), options=options)
        return Instances(typed_rows(model, table, len(body)), options=options)
    except RowError as error:
        raise RefusalError.of_row(error) from None


def _invalid(problem: str) -> RefusalError:
    return RefusalError(400, "invalid_tensor", problem)


def _parameters(entry: dict[str, Any]) -> dict[str, Any]:
    parameters = entry.get("parameters") or {}
    if not isinstance(parameters, dict):
        raise _invalid("parameters must be an object.")
    return parameters


def _wanted_outputs(document: dict[str, Any], names: list[str]) -> dict[str, bool]:
    entries = document.get("outputs") or [{"name": name} for name in names]
    if not isinstance(entries, list) or not all(
        isinstance(e, dict) and e.get("name") in (*names, LABEL_NAMES_OUTPUT) for e in entries
    ):
        raise _invalid(
            f"The outputs are {', '.join(OUTPUTS)} and {LABEL_NAMES_OUTPUT}, and with the parameter precision, "
            f"{' and '.join(REVIEW_OUTPUTS)}."
        )
    default = _parameters(document).get("binary_data_output")
    return {entry["name"]: bool(_parameters(entry).get("binary_data", default)) for entry in entries}


def _tensors(schema: Schema, inputs: Any, binary: bytes, most_rows: int) -> dict[str, Array]:
    if not isinstance(inputs, list) or not all(isinstance(i, dict) and isinstance(i.get("name"), str) for i in inputs):
        raise _invalid("The body must be an object whose inputs are a list of named tensors.")
    tensors, at = {}, 0
    for entry in inputs:
        size = _parameters(entry).get("binary_data_size")
        if size is not None and (type(size) is not int or size < 0):
            raise _invalid("binary_data_size must be a whole number.")
        if entry["name"] in tensors:
            raise _invalid(f"The input {quoted(entry['name'])} is given twice.")
        shape = _shape(entry, most_rows, max([len(schema.features), *(f.width or 0 for f, _ in schema.vectors)]))
        raw = None
        if size is not None:
            raw = binary[at : at + size]
            at += size
        tensors[entry["name"]] = _tensor(entry, shape, raw, schema.plain_numbers)
    if at != len(binary):
        raise _invalid("The binary data is not as long as the inputs say.")
    return tensors


def _shape(entry: dict[str, Any], most_rows: int, width: int) -> list[int]:
    shape = entry.get("shape")
    if not isinstance(shape, list) or len(shape) not in (1, 2) or not all(type(n) is int and n > 0 for n in shape):
        raise _invalid(f"The input {quoted(entry['name'])} needs a shape of one or two sizes above 0.")
    if shape[0] > (most_rows if len(shape) == 2 else max(most_rows, width)):  # a flat tensor may be one long row
        raise too_many_rows(most_rows)
    return shape


def _tensor(entry: dict[str, Any], shape: list[int], raw: bytes | None, as_floats: bool) -> Array:
    name, datatype = quoted(entry["name"]), entry.get("datatype")
    if datatype not in ["BYTES", *DATATYPES]:
        raise _invalid(f"The input {name} needs a datatype: BYTES, {', '.join(DATATYPES)}.")
    try:
        if raw is None:
            return _from_lists(entry.pop("data"), shape, as_floats)
        if datatype == "BYTES":
            return _from_lists(_strings(raw, math.prod(shape)), shape)
        return np.frombuffer(raw, DATATYPES[datatype]).reshape(shape)
    except (KeyError, ValueError):
        raise _invalid(f"The data of the input {name} does not fit its shape and datatype.") from None


def _from_lists(data: Any, shape: list[int], as_floats: bool = False) -> Array:
    """Return JSON data, flat or nested, as an array of this shape, or raise ValueError if it does not fit.

    With `as_floats` the array is of floats, provided that every cell is a number. Otherwise it is of objects.
    """
    data = data if isinstance(data, list) else [data]
    nested = len(shape) == 2 and len(data) == shape[0] and all(type(row) is list for row in data)
    fits = set(map(len, data)) == {shape[1]} if nested else len(data) == math.prod(shape)
    if not fits:
        raise ValueError
    tensor = np.empty(math.prod(shape), float if as_floats else object)
    for part in slices(len(tensor), shape[-1] if nested else TENSOR_CELLS):
        cells = data[part.start // shape[-1]] if nested else data[part]
        kinds = set(map(type, cells))
        if list in kinds:
            raise ValueError
        if as_floats and not kinds <= {int, float}:
            return _from_lists(data, shape)
        tensor[part] = cells
    return tensor.reshape(shape)


def _strings(raw: bytes, count: int) -> list[str]:
    """Decode a binary BYTES tensor, in which each string is its length in four bytes and then its UTF-8."""
    strings: list[str] = []
    at = 0
    while at < len(raw) and len(strings) <= count:
        start = at + 4
        at = start + int.from_bytes(raw[at:start], "little")
        strings.append(raw[start:at].decode())
    if at != len(raw):
        raise ValueError
    return strings


def _cells(feature: Feature, tensor: Array) -> Array:
    """Return a feature's cell for each row. A row of the tensor may be a vector, or a set padded with empty strings."""
    if feature.width and tensor.dtype == object and isinstance(tensor.flat[0], str):
        return tensor.ravel()
    if feature.width or (feature.type == "set" and tensor.ndim == 2 and tensor.shape[1] > 1):
        rows = np.atleast_2d(tensor)
        return np.fromiter(rows, object, len(rows))
    return tensor.ravel()


def _table(schema: Schema, tensors: dict[str, Array]) -> Array:
    """Return a table of rows × features, from one such tensor or from a tensor for each feature.

    The id and the other columns that are not features are ignored.
    """
    features = {name: t for name, t in tensors.items() if name not in schema.other_names or len(tensors) == 1}
    if len(features) == 1 and len(schema.numeric) == len(schema.features):
        [table] = features.values()
        table = table.reshape(-1, 1) if table.ndim == 1 and len(schema.features) == 1 else np.atleast_2d(table)
        lengths = {len(table)} | {len(tensors[name]) for name in tensors.keys() - features.keys()}
    elif features.keys() == set(schema.names) or len(features) == len(schema.features) == 1:
        ordered = [features[name] for name in (schema.names if len(features) > 1 else features)]
        columns = list(map(_cells, schema.features, ordered))
        lengths = {*map(len, columns), *(len(tensors[name]) for name in tensors.keys() - features.keys())}
        table = np.empty((min(lengths), len(features)), object)
        for at, column in enumerate(columns):
            table[:, at] = column[: len(table)]
    else:
        wanted = "one input" if schema.plain_numbers else f"the inputs {listed(schema.names)}"
        raise _invalid(f"The model takes {wanted}.")
    if len(lengths) > 1:
        raise _invalid("The inputs must all have the same number of rows.")
    return table


# Write a response: whole tensors, one after another, as JSON or in binary.


class _Outputs:
    """The output tensors of one request, which are computed a part at a time."""

    def __init__(self, exchange: Exchange, instances: Instances) -> None:
        self.exchange, self.model, self.instances = exchange, exchange.served.model, instances
        self.choice = instances.options["choice"]
        self.cells = len(instances) * len(self.model.label_names)
        self.kept: list[Scores] = []
        self.counted = False

    def _scores(self) -> Iterator[Scores]:
        if self.kept:
            yield from self.kept
            return
        for _, scores in scored_parts(self.exchange, self.instances):
            if not self.counted:
                self.exchange.service.metrics.decided(self.model, self.model.decide(scores, self.choice))
            if self.cells <= KEPT_CELLS:
                self.kept.append(scores)
            yield scores
        self.counted = True

    def parts(self, name: str) -> Iterator[Array]:
        for scores in self._scores():
            values = scores.values if name == "scores" else getattr(self.model.decide(scores, self.choice), name)
            yield np.ascontiguousarray(values, DATATYPES[TYPES[name]]).ravel()

    def binary(self, name: str) -> Iterator[bytes]:
        if name == LABEL_NAMES_OUTPUT:
            return (len(text).to_bytes(4, "little") + text for text in map(str.encode, self.model.label_names))
        return (part.tobytes() for part in self.parts(name))

    def _names(self, binary: bool) -> dict[str, Any]:
        names = self.model.label_names
        size = sum(map(len, self.binary(LABEL_NAMES_OUTPUT)))
        content = {"parameters": {"binary_data_size": size}} if binary else {"data": names}
        return {"name": LABEL_NAMES_OUTPUT, "datatype": "BYTES", "shape": [len(names)], **content}

    def _tensor(self, name: str, binary: bool) -> dict[str, Any]:
        if name == LABEL_NAMES_OUTPUT:
            return self._names(binary)
        shape = len(self.instances), 1 if name == "needs_review" else len(self.model.label_names)
        size = shape[0] * shape[1] * np.dtype(DATATYPES[TYPES[name]]).itemsize
        content = {"parameters": {"binary_data_size": size}} if binary else {"data": InParts(self.parts(name))}
        return {"name": name, "datatype": TYPES[name], "shape": shape, **content}

    def document(self) -> Iterator[bytes]:
        options = self.instances.options
        return json_pieces(
            {
                "model_name": self.exchange.service.settings.model_name,
                "model_version": self.model.version,
                **({} if options["id"] is None else {"id": options["id"]}),
                "outputs": (self._tensor(name, binary) for name, binary in options["outputs"].items()),
            }
        )


async def respond_with_tensors(exchange: Exchange, instances: Instances) -> Response:
    """Score the rows, and respond with the outputs that the request asked for."""
    outputs = _Outputs(exchange, instances)
    pool = exchange.pool(len(instances))
    exchange.hold(8 * min(outputs.cells, KEPT_CELLS))
    binary = [name for name, as_binary in instances.options["outputs"].items() if as_binary]
    if not binary:
        return await respond(exchange, pool, outputs.document())
    # The JSON's length goes in a header, so it is written twice: first only to be measured.
    length = await pool.run(sum, map(len, outputs.document()))
    pieces = chain(outputs.document(), *map(outputs.binary, binary))
    return await respond(exchange, pool, pieces, "application/octet-stream", {HEADER_LENGTH: str(length)})


# The routes.


def _addressed(request: Request) -> Exchange:
    """Return the request's exchange, or raise a 404 error if its path names another model or version."""
    exchange = exchange_of(request)
    name, version = exchange.service.settings.model_name, exchange.served.model.version
    if request.path_params["name"] != name:
        raise RefusalError(404, "unknown_model", f"The model here is called {name}.")
    if request.path_params.get("version", version) not in (version, version[1:]):
        raise RefusalError(404, "unknown_version", "That version is not the one being served.")
    return exchange


@router.get("")
@Interface(documents.ServerMetadata)
async def server_metadata() -> Response:
    """Return the server's name and version, and the protocol extensions that it supports."""
    return json_response({"name": "jmllc", "version": __version__, "extensions": ["binary_tensor_data"]})


@router.get("/health/live")
async def server_live() -> Response:
    """Report that the process is alive."""
    return json_response({"live": True})


@router.get("/health/ready")
async def server_ready() -> Response:
    """Report that the server is ready for requests."""
    return json_response({"ready": True})


@router.get("/models/{name}/ready")
@router.get("/models/{name}/versions/{version}/ready")
async def model_ready(request: Request) -> Response:
    """Report that the named model is loaded and ready for requests."""
    _addressed(request)
    return json_response({"name": request.path_params["name"], "ready": True})


def _input_tensors(model: Model) -> list[dict[str, Any]]:
    """Return the name, datatype and shape of each input tensor that a model takes."""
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
        "inputs": _input_tensors(model),
        "outputs": [{"name": name, "datatype": datatype, "shape": shape} for name, datatype in OUTPUTS.items()],
        "label_names": model.label_names,
    }


@router.get("/models/{name}")
@router.get("/models/{name}/versions/{version}")
@Interface(documents.ModelMetadata)
async def model_metadata(request: Request) -> Response:
    """Describe the model's input and output tensors, and list its labels."""
    return await respond_with_document(_addressed(request), _metadata)


def _example(model: Model) -> dict[str, Any]:
    typical = [feature.typical for feature in model.schema.features]
    contents = [typical] if model.schema.plain_numbers else [v if isinstance(v, list) else [v] for v in typical]
    tensors = zip(_input_tensors(model), contents, strict=True)
    return {"inputs": [tensor | {"shape": [1, *tensor["shape"][1:]], "data": data} for tensor, data in tensors]}


@router.post("/models/{name}/infer")
@router.post("/models/{name}/versions/{version}/infer")
@Interface(
    documents.InferResponse, body=documents.InferRequest, also_gives=("application/octet-stream",), example=_example
)
async def infer(request: Request) -> Response:
    """Score the input rows, and return the outputs `vector`, `scores` and `probabilities`, each rows × labels.

    The parameter `precision`, with any `promise`, adds `accepted` (rows × labels) and `needs_review` (rows × 1).
    `label_names` comes only if `outputs` names it.
    """
    exchange = _addressed(request)
    header_length = request.headers.get(HEADER_LENGTH)
    model, most_rows = exchange.served.model, exchange.service.settings.max_rows
    instances = await read_instances(request, lambda body: from_tensors(body, header_length, model, most_rows))
    return await respond_with_tensors(exchange, instances)
