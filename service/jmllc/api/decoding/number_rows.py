"""Large bodies of plain numbers, parsed straight into an array with no Python object for each number."""

import sys
from typing import Any

import numpy as np

from jmllc.api.decoding.outline import commas, containers
from jmllc.core.arrays import Array
from jmllc.model.inputs.records import all_ordinary

LEAST_BYTES = 2**13
MOST_NUMBERS = 1_500_000  # the parser takes 40 bytes for each, and holds the GIL until it has read them all
MOST_FIELDS = 32  # it finds each by a search from the first


def number_rows(body: bytes, width: int) -> tuple[Array, dict[str, Any]] | None:
    """The rows and the other fields. None leaves anything unusual, and every error, to the general decoder."""
    if len(body) < LEAST_BYTES or sys.version_info >= (3, 14):  # pysimdjson has no wheel for that yet
        return None
    if len(body) > 2 * MOST_NUMBERS and commas(body) > MOST_NUMBERS:
        return None
    import simdjson

    try:
        document: Any = simdjson.Parser().parse(body)
        if len(document) > MOST_FIELDS:
            return None
        rows, names = document["instances"], list(document.keys())
        numbers = np.frombuffer(rows.as_buffer(of_type="d"))
        # The buffer is flattened, so the shape is checked apart.
        if containers(body) != len(rows) + 2 or set(map(len, rows)) != {width} or len(set(names)) < len(names):
            return None
    except (AttributeError, KeyError, RuntimeError, TypeError, ValueError):
        return None
    if not all_ordinary(numbers):
        return None
    return numbers.reshape(-1, width), {name: document[name] for name in names if name != "instances"}
