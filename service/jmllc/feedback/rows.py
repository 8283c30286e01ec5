"""From a row as a caller sent it, and a model's scores for it, to what is stored."""

import math
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

import numpy as np

from jmllc.feedback.corrections import Answer, Row
from jmllc.model.inputs import cells, lists
from jmllc.model.inputs.identity import content_keys
from jmllc.model.inputs.paths import flattened
from jmllc.model.inputs.reading import DateOrder
from jmllc.model.inputs.records import enclosed
from jmllc.model.inputs.schema import STRING_TYPES, Feature, Rows
from jmllc.model.model import Model
from jmllc.model.promise import CARD_TARGETS
from jmllc.model.scorer import Scores


def _plain(feature: Feature, cell: Any, date_order: DateOrder | None) -> Any:
    if feature.type == "vector":
        return [None if math.isnan(value) else value + 0.0 for value in lists.numbers(cell).tolist()] or None
    if feature.type in STRING_TYPES:
        return feature.json_cell(feature.string(cell))
    if cells.is_missing(cell):
        return None
    if feature.type == "boolean":
        return bool(cells.boolean(cell))
    if feature.type == "date":
        return datetime.fromtimestamp(cells.seconds(cell, date_order), UTC).isoformat()
    return cell if isinstance(cell, str) else cell + 0.0  # 7 is 7.0, and -0.0 is 0.0


def stored_row(model: Model, record: Any) -> Row:
    """`record` has passed the checks of /predict. Columns that training does not read are not kept."""
    schema, date_order = model.schema, model.reading.dialect.date_order
    if not isinstance(record, Mapping):
        record = dict(zip(schema.names, enclosed(schema, record), strict=True))
    splitting = [name for name in (model.reading.group_column, model.reading.time_column) if name]
    record, features = flattened(record, [*schema.paths, *splitting]), {}
    for name, cell in record.items():
        if name in schema.places:
            feature = schema.places[name][0]
            if (value := _plain(feature, cell, date_order)) != 0 or not schema.may_omit(feature):
                features[name] = value
    others = {name: record[name] for name in splitting if isinstance(record.get(name), str | int | float)}
    return Row(
        features, cells.string(record.get(schema.id_column or "")) or None, schema.id_column, others, schema.sparse
    )


def answers(model: Model, model_id: str, rows: Rows, scores: Scores) -> list[Answer]:
    """What /predict says of these rows, with no options and at each of the card's precisions."""
    decisions, names = model.decide(scores), np.array(model.label_names, object)
    targets = CARD_TARGETS if model.postprocessing.promise else ()
    accepted = {str(target): decisions.named(decisions.at_precision(target).accepted, names) for target in targets}
    trained_on = model.was_trained_on(content_keys(rows, loose=True)).tolist()
    return [
        Answer(model.version, model_id, labels, {target: tags[at] for target, tags in accepted.items()}, trained_on[at])
        for at, labels in enumerate(model.labels(decisions))
    ]
