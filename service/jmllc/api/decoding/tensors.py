"""The Open Inference Protocol's tensors, as JSON or with its binary extension."""

import math
from typing import Any

import numpy as np

from jmllc.api.responses import RefusalError, too_many_rows
from jmllc.core.arrays import Array
from jmllc.errors import RowError, listed, quoted
from jmllc.model.inputs.records import from_matrix, from_records
from jmllc.model.inputs.schema import Rows
from jmllc.model.model import Model

DATATYPES = {"BOOL": "?", "FP16": "<f2", "FP32": "<f4", "FP64": "<f8"} | {
    f"{sign}INT{8 * size}": f"<{code}{size}" for sign, code in (("", "i"), ("U", "u")) for size in (1, 2, 4, 8)
}


def invalid(problem: str) -> RefusalError:
    return RefusalError(400, "invalid_tensor", problem)


def parameters_of(entry: dict[str, Any]) -> dict[str, Any]:
    parameters = entry.get("parameters") or {}
    if not isinstance(parameters, dict):
        raise invalid("parameters must be an object.")
    return parameters


def _strings(raw: bytes, count: int) -> list[str]:
    """Each is its length in four bytes, then its UTF-8."""
    strings: list[str] = []
    at = 0
    while at < len(raw) and len(strings) <= count:
        start, at = at + 4, at + 4 + int.from_bytes(raw[at : at + 4], "little")
        strings.append(raw[start:at].decode())
    if at != len(raw):
        raise ValueError
    return strings


def _tensor(entry: dict[str, Any], raw: bytes | None, most_rows: int) -> Array:
    name, shape, datatype = quoted(entry["name"]), entry.get("shape"), entry.get("datatype")
    if not isinstance(shape, list) or len(shape) not in (1, 2) or not all(type(n) is int and n > 0 for n in shape):
        raise invalid(f"The input {name} needs a shape of one or two sizes above 0.")
    if datatype not in ["BYTES", *DATATYPES]:
        raise invalid(f"The input {name} needs a datatype: BYTES, {', '.join(DATATYPES)}.")
    if len(shape) == 2 and shape[0] > most_rows:
        raise too_many_rows(most_rows)
    try:
        if raw is None:
            return np.array(entry["data"], object).reshape(shape)
        if datatype == "BYTES":
            return np.array(_strings(raw, math.prod(shape)), object).reshape(shape)
        # A tensor has no null, and NaN is refused here as it is in JSON.
        values = np.frombuffer(raw, DATATYPES[datatype]).reshape(shape)
        return np.where(np.isnan(values), np.inf, values) if values.dtype.kind == "f" else values
    except (KeyError, ValueError):
        raise invalid(f"The data of the input {name} does not fit its shape and datatype.") from None


def input_rows(model: Model, inputs: Any, binary: bytes, most_rows: int) -> Rows:
    """One tensor of rows × features for a numeric model; otherwise one for each feature, by name."""
    if not isinstance(inputs, list) or not all(isinstance(i, dict) and isinstance(i.get("name"), str) for i in inputs):
        raise invalid("The body must be an object whose inputs are a list of named tensors.")
    schema, tensors, at = model.schema, {}, 0
    for entry in inputs:
        size = parameters_of(entry).get("binary_data_size")
        if size is not None and (type(size) is not int or size < 0):
            raise invalid("binary_data_size must be a whole number.")
        tensors[entry["name"]] = _tensor(entry, None if size is None else binary[at : (at := at + size)], most_rows)
    if at != len(binary):
        raise invalid("The binary data is not as long as the inputs say.")
    if len(inputs) == 1 and (not schema.textual or len(schema.features) == 1):
        [table] = tensors.values()
        table = table.reshape(-1, 1) if table.ndim == 1 and len(schema.features) == 1 else np.atleast_2d(table)
    elif len(inputs) == len(schema.names) and set(tensors) == set(schema.names):
        if len({tensor.size for tensor in tensors.values()}) > 1:
            raise invalid("The inputs must all have the same number of rows.")
        table = np.column_stack([tensors[name].astype(object).ravel() for name in schema.names])
    else:
        raise invalid(
            "The model takes one input." if schema.plain_numbers else f"The inputs are {listed(schema.names)}."
        )
    if len(table) > most_rows:
        raise too_many_rows(most_rows)
    try:
        if table.dtype == object:
            return from_records(schema, table.tolist(), model.reading.dialect.date_order)
        return from_matrix(schema, table)
    except RowError as error:
        raise RefusalError.of_row(error) from None
