"""Typed rows as a JSON request would give them: the way back from `records`."""

import math
from itertools import pairwise
from typing import Any

from jmllc.core.arrays import as_sparse
from jmllc.model.inputs.cells import date_text
from jmllc.model.inputs.schema import Feature, Rows, Schema


def _cell(feature: Feature, value: float) -> Any:
    if math.isnan(value):
        return None
    if feature.type == "date":
        return date_text(value)
    return bool(value) if feature.type == "boolean" else value


def as_instances(schema: Schema, rows: Rows) -> list[dict[str, Any]]:
    """Zeros are left out where they may be, so a wide sparse row costs only its entries."""
    blank = {feature.name: _cell(feature, 0.0) for feature in schema.features if not schema.may_omit(feature)}
    numbers, instances = as_sparse(rows.numbers), []
    for (start, stop), strings in zip(pairwise(numbers.indptr), rows.strings, strict=True):
        entries = zip(numbers.indices[start:stop].tolist(), numbers.data[start:stop].tolist(), strict=True)
        instances.append(
            blank
            | {schema.numeric[at].name: _cell(schema.numeric[at], value) for at, value in entries}
            | {feature.name: feature.json_cell(text) for feature, text in zip(schema.textual, strings, strict=True)}
        )
    for feature, span in schema.vectors:
        for instance, vector in zip(instances, rows.vector(span.start, feature.width or 0).tolist(), strict=True):
            instance[feature.name] = [_cell(feature, value) for value in vector]
    return instances
