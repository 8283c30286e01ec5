"""The routes of the Open Inference Protocol (KServe V2) over REST. "v2" is that protocol's version, not ours."""

import math
import re
from collections.abc import Iterator
from itertools import chain, starmap
from typing import Any

import numpy as np
from starlette.responses import Response

from jmllc import __version__
from jmllc.core.arrays import Array, slices
from jmllc.errors import listed, quoted
from jmllc.model.predictor import Model
from jmllc.model.records import from_matrix
from jmllc.model.schema import Feature, Schema
from jmllc.model.scorer import Scores
from jmllc.server.exchange import (
    Exchange,
    InParts,
    json_pieces,
    read_body,
    respond,
    respond_with_document,
    scored_parts,
)
from jmllc.server.instances import Instances, checked_options, choice_of, is_like_one_of, typed_rows
from jmllc.server.json_bodies import parse_json
from jmllc.server.openapi import Interface, router_for
from jmllc.server.request_options import CHOICE_OPTIONS
from jmllc.server.responses import JsonObject, RefusalError, json_response, too_many_rows

TENSOR_CELLS = 2**16
KEPT_CELLS = 2**21  # scores beyond these are computed again for each output, instead of waiting in memory

MOST_PARAMETERS = 100
PARAMETERS = {name: CHOICE_OPTIONS[name] for name in ("precision", "promise")}
HEADER_LENGTH = "Inference-Header-Content-Length"
INPUT_TYPES = {"number": "FP64", "boolean": "BOOL", "vector": "FP64"}
OUTPUTS = {"vector": "INT32", "scores": "FP64", "probabilities": "FP64"}
REVIEW_OUTPUTS = {"accepted": "BOOL", "needs_review": "BOOL"}  # with a precision
LABEL_NAMES_OUTPUT = "label_names"  # an output that is given only on request
TYPES = OUTPUTS | REVIEW_OUTPUTS | {LABEL_NAMES_OUTPUT: "BYTES"}
DATATYPES = {"BOOL": "?", "FP16": "<f2", "FP32": "<f4", "FP64": "<f8"} | {
    f"{sign}INT{8 * size}": f"<{code}{size}" for sign, code in (("", "i"), ("U", "u")) for size in (1, 2, 4, 8)
}

router = router_for("Open Inference Protocol", "/v2")


# Read a request, whose tensors are JSON or in the protocol's binary extension.


def _invalid(problem: str) -> RefusalError:
    return RefusalError(400, "invalid_tensor", problem)


def _parameters(entry: JsonObject) -> JsonObject:
    parameters = entry.get("parameters") or {}
    if not isinstance(parameters, dict) or len(parameters) > MOST_PARAMETERS:
        raise _invalid(f"parameters must be an object with at most {MOST_PARAMETERS} fields.")
    return parameters


def _wanted_outputs(document: JsonObject, names: list[str]) -> dict[str, bool]:
    """Return the outputs that a request wants, by default all of `names`, and whether it wants each in binary."""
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
        raw = None if size is None else binary[at : at + size]
        at += size or 0
        tensors[entry["name"]] = _tensor(entry, shape, raw, schema.plain_numbers)
    if at != len(binary):
        raise _invalid("The binary data is not as long as the inputs say.")
    return tensors


def _shape(entry: JsonObject, most_rows: int, width: int) -> list[int]:
    shape = entry.get("shape")
    if not isinstance(shape, list) or len(shape) not in (1, 2) or not all(type(n) is int and n > 0 for n in shape):
        raise _invalid(f"The input {quoted(entry['name'])} needs a shape of one or two sizes above 0.")
    if shape[0] > (most_rows if len(shape) == 2 else max(most_rows, width)):  # a flat tensor may be one long row
        raise too_many_rows(most_rows)
    return shape


def _tensor(entry: JsonObject, shape: list[int], raw: bytes | None, as_floats: bool) -> Array:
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
    lengths = {len(tensors[name]) for name in tensors if name not in features}
    if len(features) == 1 and len(schema.numeric) == len(schema.features):
        [table] = features.values()
        table = table.reshape(-1, 1) if table.ndim == 1 and len(schema.features) == 1 else np.atleast_2d(table)
        lengths.add(len(table))
    elif features.keys() == set(schema.names) or len(features) == len(schema.features) == 1:
        ordered = [features[name] for name in (schema.names if len(features) > 1 else features)]
        columns = list(map(_cells, schema.features, ordered))
        lengths.update(map(len, columns))
        table = np.empty((min(lengths), len(features)), object)
        for at, column in enumerate(columns):
            table[:, at] = column[: len(table)]
    else:
        wanted = "one input" if schema.plain_numbers else f"the inputs {listed(schema.names)}"
        raise _invalid(f"The model takes {wanted}.")
    if len(lengths) > 1:
        raise _invalid("The inputs must all have the same number of rows.")
    return table


# Answer a request with whole tensors, one after another, as JSON or in binary.


class Inference:
    """One request's rows, and its output tensors, which are computed a part at a time."""

    def __init__(self, exchange: Exchange, body: bytes) -> None:
        """Decode the request's body. Call this on a worker pool."""
        self.exchange = exchange
        self.model = model = exchange.served.model
        header_length = exchange.headers.get(HEADER_LENGTH, str(len(body)))
        if not re.fullmatch("[0-9]{1,11}", header_length):
            raise _invalid(f"{HEADER_LENGTH} must be a whole number.")
        split = int(header_length)
        document = parse_json(body[:split])
        if not isinstance(document, dict) or not isinstance(document.get("id"), str | None):
            raise _invalid("The body must be an object, whose id is a string.")
        self.id = document.get("id")
        given = {name: value for name, value in _parameters(document).items() if is_like_one_of(name, CHOICE_OPTIONS)}
        self.choice = choice_of(checked_options(given, PARAMETERS, "body"))
        model.check(self.choice)
        self.wanted = _wanted_outputs(document, list(OUTPUTS | REVIEW_OUTPUTS if self.choice.precision else OUTPUTS))
        most_rows = exchange.settings.max_rows
        table = _table(model.schema, _tensors(model.schema, document.get("inputs"), body[split:], most_rows))
        if len(table) > most_rows:
            raise too_many_rows(most_rows)
        is_matrix = table.dtype != object and model.schema.plain_numbers
        self.instances = Instances(
            from_matrix(model.schema, table) if is_matrix else typed_rows(model, table, len(body))
        )
        self.cells = len(table) * len(model.label_names)
        self.kept: list[Scores] = []
        self.counted = False

    def _scores(self) -> Iterator[Scores]:
        if self.kept:
            yield from self.kept
            return
        for scores in scored_parts(self.exchange, self.instances):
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

    def _tensor(self, name: str, binary: bool) -> JsonObject:
        labels = self.model.label_names
        if name == LABEL_NAMES_OUTPUT:
            shape = [len(labels)]
            size = sum(map(len, self.binary(name)))
        else:
            shape = [len(self.instances), 1 if name == "needs_review" else len(labels)]
            size = math.prod(shape) * np.dtype(DATATYPES[TYPES[name]]).itemsize
        data = labels if name == LABEL_NAMES_OUTPUT else InParts(self.parts(name))
        content = {"parameters": {"binary_data_size": size}} if binary else {"data": data}
        return {"name": name, "datatype": TYPES[name], "shape": shape, **content}

    def document(self) -> Iterator[bytes]:
        return json_pieces(
            {
                "model_name": self.exchange.settings.model_name,
                "model_version": self.model.version,
                **({} if self.id is None else {"id": self.id}),
                "outputs": starmap(self._tensor, self.wanted.items()),
            }
        )


# The routes.


def _check_path(exchange: Exchange) -> None:
    """Raise a 404 error if the request's path names another model or version."""
    name, version = exchange.settings.model_name, exchange.served.model.version
    if exchange.path_params["name"] != name:
        raise RefusalError(404, "unknown_model", f"The model here is called {name}.")
    if exchange.path_params.get("version", version) not in (version, version[1:]):
        raise RefusalError(404, "unknown_version", "That version is not the one being served.")


@router.get("")
@Interface("ServerMetadata")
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
async def model_ready(exchange: Exchange) -> Response:
    """Report that the named model is loaded and ready for requests."""
    _check_path(exchange)
    return json_response({"name": exchange.path_params["name"], "ready": True})


def _input_tensors(model: Model) -> list[JsonObject]:
    """Return the name, datatype and shape of each input tensor that a model takes."""
    if model.schema.plain_numbers:
        return [{"name": "input", "datatype": "FP64", "shape": [-1, len(model.schema.features)]}]
    return [
        {"name": f.name, "datatype": INPUT_TYPES.get(f.type, "BYTES"), "shape": [-1, f.width] if f.width else [-1]}
        for f in model.schema.features
    ]


def _metadata(exchange: Exchange) -> JsonObject:
    model = exchange.served.model
    shape = [-1, len(model.label_names)]
    return {
        "name": exchange.settings.model_name,
        "versions": [model.version],
        "platform": "jmllc",
        "inputs": _input_tensors(model),
        "outputs": [{"name": name, "datatype": datatype, "shape": shape} for name, datatype in OUTPUTS.items()],
        "label_names": model.label_names,
    }


@router.get("/models/{name}")
@router.get("/models/{name}/versions/{version}")
@Interface("ModelMetadata")
async def model_metadata(exchange: Exchange) -> Response:
    """Describe the model's input and output tensors, and list its labels."""
    _check_path(exchange)
    return await respond_with_document(exchange, _metadata)


def _example(model: Model) -> JsonObject:
    typical = [feature.typical for feature in model.schema.features]
    contents = [typical] if model.schema.plain_numbers else [v if isinstance(v, list) else [v] for v in typical]
    tensors = zip(_input_tensors(model), contents, strict=True)
    return {"inputs": [tensor | {"shape": [1, *tensor["shape"][1:]], "data": data} for tensor, data in tensors]}


@router.post("/models/{name}/infer")
@router.post("/models/{name}/versions/{version}/infer")
@Interface("InferResponse", body="InferRequest", also_gives=("application/octet-stream",), example=_example)
async def infer(exchange: Exchange) -> Response:
    """Score the input rows, and return the outputs `vector`, `scores` and `probabilities`, each rows × labels.

    The parameter `precision`, with any `promise`, adds `accepted` (rows × labels) and `needs_review` (rows × 1).
    `label_names` comes only if `outputs` names it.
    """
    _check_path(exchange)
    body = await read_body(exchange)
    inference = await exchange.pool().run(Inference, exchange, body)
    del body  # or it would stay in memory while the rows are scored
    pool = exchange.pool(len(inference.instances))
    exchange.hold(inference.instances.size_in_bytes + 8 * min(inference.cells, KEPT_CELLS))
    binary = [name for name, as_binary in inference.wanted.items() if as_binary]
    if not binary:
        return await respond(exchange, pool, inference.document())
    # The JSON's length goes in a header, so it is written twice: first only to be measured.
    length = await pool.run(sum, map(len, inference.document()))
    pieces = chain(inference.document(), *map(inference.binary, binary))
    return await respond(exchange, pool, pieces, "application/octet-stream", {HEADER_LENGTH: str(length)})
