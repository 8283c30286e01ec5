"""Convert Python values to Arrow columns of numbers or strings, the form in which every format gives its cells."""

import ast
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
from jmllc.model import cells
from jmllc.model.cells import QUOTED

_NUMPY = re.compile(rf"\[\s*(?:{QUOTED}|-?\d+)(?:\s+(?:{QUOTED}|-?\d+))+\s*\]")
_DECIMAL_COMMA = re.compile(r"\s*[-+]?[\d.]+,(\d\d?|\d{4,})\s*")


def blank(column: pa.Array) -> Array:
    """Return a mask of the cells that are null or hold only white space."""
    if pa.types.is_string(column.type):
        column = pc.if_else(pc.equal(pc.utf8_trim_whitespace(column), ""), None, column)
    return np.asarray(column.is_null())


def joined_column(parts: list[pa.Array]) -> pa.Array:
    """Concatenate the parts of a column. If their types differ, the values are converted to one type."""
    if len({part.type for part in parts}) == 1:
        return pa.concat_arrays(parts)
    return column_of([value for part in parts for value in part.to_pylist()])


def _for_json(value: Any) -> Any:
    if isinstance(value, set):
        return sorted(value, key=str)
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else str(value)


def spelt(value: Any) -> str:
    """Return a value as text: JSON for a collection, and ISO 8601 for a date."""
    if isinstance(value, list | tuple | set | dict | np.ndarray):
        return json.dumps(value, ensure_ascii=False, default=_for_json)
    return value.isoformat() if isinstance(value, date) else cells.string(value)


def literal(text: str) -> Any:
    """Parse a JSON value, a Python literal or a printed NumPy array. Return None if the text is none of these."""
    if _NUMPY.fullmatch(text):
        text = f"[{','.join(re.findall(QUOTED + '|-?[0-9]+', text))}]"
    for parse in (json.loads, ast.literal_eval):
        try:
            return parse(text)
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            continue
    return None


def json_cell(value: Any) -> Any:
    """Return the value itself if JSON can hold it, and otherwise the value as text."""
    try:
        orjson.dumps(value)
    except orjson.JSONEncodeError:
        return spelt(value)
    return value


def _unambiguous(value: Any) -> str:
    """Return a value as text, with a fourth decimal for a float that has three.

    Without it, 1.234 would be read as thousands if other cells have decimal commas.
    """
    text = spelt(value)
    return text + "0" if isinstance(value, float) and re.search(r"\.\d{3}$", text) else text


def _without_mark(value: float) -> str | float:
    """Write 2.5 as 25e-1, which is the same number whatever decimal mark the other cells have."""
    whole, mark, fraction = repr(value).partition(".")
    if mark and fraction.isdigit() and not value.is_integer():
        return f"{int(whole + fraction)}e-{len(fraction)}"
    return value


def column_of(values: Sequence[Any]) -> pa.Array:
    """Convert Python values to a column of numbers, or of lists of floats, if they all are, and otherwise of text."""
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


def typed_column(values: Sequence[Any]) -> pa.Array:
    """Convert the values of a format that tells numbers from text, such as JSON or Excel, to a column.

    A float keeps its value, whatever decimal mark the text cells beside it have.
    """
    kinds = set(map(type, values)) - {type(None)}
    if {float, str} <= kinds <= {int, float, str} and any(type(v) is float and not v.is_integer() for v in values):
        texts = {value for value in values if isinstance(value, str)}
        if all(map(cells.is_missing, texts)):
            values = [None if value in texts else value for value in values]
        elif any(map(_DECIMAL_COMMA.fullmatch, texts)):
            values = [_without_mark(value) if isinstance(value, float) else value for value in values]
    return column_of(values)


def spelt_column(values: Sequence[Any]) -> pa.Array:
    """Convert Python values of any type to a column of text."""
    return pa.array([_unambiguous(value) for value in values], pa.string())
