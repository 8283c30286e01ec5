"""Parse JSON bodies."""

import codecs
import json
import math
import re
import sys
from typing import Any

import numpy as np
import orjson

from jmllc.core.arrays import Array
from jmllc.model.records import all_ordinary
from jmllc.server.responses import RefusalError

# An empty list takes 3 bytes in a body and 64 in memory, so a body may have only so many lists and objects.
FREE_CONTAINERS = 500_000
CONTAINER_BYTES = 32  # of the body, for each one beyond those
_STRING = re.compile(rb'"(?:[^"\\]++|\\.)*+"?', re.DOTALL)

LEAST_BYTES = 2**13
MOST_NUMBERS = 1_500_000  # the parser takes 40 bytes for each, and holds the GIL until it has read them all
MOST_FIELDS = 32  # the parser finds each field by a search from the first


def _containers(text: bytes) -> int:
    """Count the `[` and `{` in a text, including those inside strings. The two characters differ in one bit."""
    return int(np.count_nonzero((np.frombuffer(text, np.uint8) | 0x20) == ord("{")))


def parse_json(body: bytes) -> Any:
    """Parse a JSON body, or raise an HTTP error.

    NaN and numbers that overflow come back as infinity, so that a later error can name their row and feature.
    """
    most = max(FREE_CONTAINERS, len(body) // CONTAINER_BYTES)
    if len(body) > most and _containers(body) > most and _containers(_STRING.sub(b"", body)) > most:
        raise RefusalError(413, "too_many_rows", f"The body has over {most:,} lists and objects. Send fewer rows.")
    try:
        return _loads(body.removeprefix(codecs.BOM_UTF8))
    except json.JSONDecodeError as error:
        if "depth" in error.msg or "recursion" in error.msg:
            problem = "The JSON is nested too deeply: a row is a flat object or array."
            raise RefusalError(422, "json_too_deep", problem) from None
        problem = f"The body is not valid JSON: {error.msg} (line {error.lineno}, column {error.colno})."
        hint = "Only /predict takes CSV, as the whole body and not in a form, with Content-Type: text/csv."
        raise RefusalError(422, "json_invalid", f"{problem} {hint}") from None


def _loads(text: bytes) -> Any:
    try:
        return orjson.loads(text)
    except orjson.JSONDecodeError as error:
        at_number = re.match(r"[-+]?(NaN|Infinity|[0-9.eE+-]+)", error.doc[error.pos : error.pos + 9])
        if at_number and b"\\ud" not in text.lower():
            try:
                return json.loads(text, parse_constant=lambda _: math.inf, parse_int=_whole_number)
            except (ValueError, RecursionError):
                pass
        raise


def _whole_number(digits: str) -> float:
    return int(digits) if len(digits) < 19 else float(digits)


def number_rows(body: bytes, width: int) -> tuple[Array, dict[str, Any]] | None:
    """Return a body's rows as a matrix of `width` columns, with its other fields.

    Return None for a small body, anything unusual and every error, which are left to the general decoder.
    """
    if len(body) < LEAST_BYTES or sys.version_info >= (3, 14):  # pysimdjson has no wheel for that yet
        return None
    if len(body) > 2 * MOST_NUMBERS and body.count(b",") > MOST_NUMBERS:
        return None
    import simdjson

    try:
        document: Any = simdjson.Parser().parse(body)
        if len(document) > MOST_FIELDS:
            return None
        rows, names = document["instances"], list(document.keys())
        numbers = np.frombuffer(rows.as_buffer(of_type="d"))
        # The buffer is flattened, so the shape is checked apart.
        if _containers(body) != len(rows) + 2 or set(map(len, rows)) != {width} or len(set(names)) < len(names):
            return None
    except (AttributeError, KeyError, RuntimeError, TypeError, ValueError):
        return None
    if not all_ordinary(numbers):
        return None
    return numbers.reshape(-1, width), {name: document[name] for name in names if name != "instances"}
