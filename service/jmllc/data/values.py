"""Python values as Arrow columns of numbers or strings, which is how every format gives its cells."""

import json
import re
from collections.abc import Sequence
from datetime import date, timedelta
from typing import Any

import numpy as np
import orjson
import pyarrow as pa
import pyarrow.compute as pc

from jmllc.core.arrays import Array
from jmllc.model.inputs import cells


def blank(column: pa.Array) -> Array:
    if pa.types.is_string(column.type):
        column = pc.if_else(pc.equal(pc.binary_length(pc.utf8_trim_whitespace(column)), 0), None, column)
    return np.asarray(column.is_null().to_numpy(zero_copy_only=False))


def joined_column(parts: list[pa.Array]) -> pa.Array:
    if len({part.type for part in parts}) == 1:
        return pa.concat_arrays(parts)
    return column_of([value for part in parts for value in part.to_pylist()])


def _for_json(value: Any) -> Any:
    if isinstance(value, set):
        return sorted(value, key=str)
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else str(value)


def spelt(value: Any) -> str:
    if isinstance(value, list | tuple | set | dict | np.ndarray):
        return json.dumps(value, ensure_ascii=False, default=_for_json)
    return value.isoformat() if isinstance(value, date) else cells.string(value)


def json_cell(value: Any) -> Any:
    """The value itself if JSON can hold it, and otherwise its spelling."""
    try:
        orjson.dumps(value)
    except orjson.JSONEncodeError:
        return spelt(value)
    return value


def _unambiguous(value: Any) -> str:
    """A fourth decimal keeps a real number from looking like thousands, should its neighbours have decimal commas."""
    text = spelt(value)
    return text + "0" if isinstance(value, float) and re.search(r"\.\d{3}$", text) else text


def column_of(values: Sequence[Any]) -> pa.Array:
    """Python values as a column: of numbers if they all are, and otherwise of their spellings."""
    kinds = set(map(type, values)) - {type(None)}
    if timedelta in kinds:
        return column_of([value.total_seconds() if isinstance(value, timedelta) else value for value in values])
    try:
        if kinds and kinds <= {int, float}:
            return pa.array(values, pa.int64() if kinds == {int} else pa.float64(), from_pandas=True)
        if kinds == {list} and all(set(map(type, value)) == {float} for value in values if value):
            return pa.array(values, pa.list_(pa.float64())) if any(values) else spelt_column(values)
    except (OverflowError, pa.ArrowInvalid):
        pass  # too long for 64 bits, and so a code
    return pa.array(values, pa.string()) if kinds <= {str} else spelt_column(values)


def spelt_column(values: Sequence[Any]) -> pa.Array:
    return pa.array([_unambiguous(value) for value in values], pa.string())
