"""A request's typed rows with the caller's options, and how a JSON body gives them."""

from dataclasses import dataclass, field
from typing import Any

from jmllc.api.decoding.json_bodies import parse_json
from jmllc.api.decoding.number_rows import number_rows
from jmllc.api.decoding.options import checked_options
from jmllc.api.options import Options, PerRow
from jmllc.api.responses import RefusalError, too_many_rows
from jmllc.core.arrays import Array, size_in_bytes, slices
from jmllc.errors import RowError
from jmllc.model.inputs.layout import Expecting
from jmllc.model.inputs.records import from_records, ids_of
from jmllc.model.inputs.schema import Rows

PART_BYTES = 2**18
STRING_BYTES = 64  # that Python takes for a string, beyond the text that the body had


@dataclass(slots=True)
class Instances:
    rows: Rows
    ids: list[Any] | None = None
    options: dict[str, Any] = field(default_factory=dict)
    per_row: dict[str, Any] = field(default_factory=dict)  # lists or arrays, which are sliced with the rows

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, part: slice) -> "Instances":
        per_row = {name: values[part] for name, values in self.per_row.items()}
        return Instances(self.rows[part], self.ids and self.ids[part], self.options, per_row)

    @property
    def size_in_bytes(self) -> int:
        vectors = 0 if self.rows.vectors is None else self.rows.vectors.nbytes
        return size_in_bytes(self.rows.numbers) + vectors + STRING_BYTES * self.rows.strings.size


def typed_rows(model: Expecting, records: list[Any] | Array, body_bytes: int) -> Rows:
    """A part of the body at a time, since checking makes a Python object of every cell."""
    parts = []
    for part in slices(len(records), len(records) * PART_BYTES // body_bytes):
        some = records[part] if isinstance(records, list) else records[part].tolist()
        try:
            parts.append(from_records(model.schema, some, model.reading.dialect.date_order))
        except RowError as error:
            raise RowError(error.kind, error.cause, part.start + error.row, error.feature) from None
    return parts[0] if len(parts) == 1 else Rows.joined(parts)


def _with_options(rows: Rows, ids: list[Any] | None, options: dict[str, Any], allowed: Options) -> Instances:
    per_row = {name: options.pop(name) for name in list(options) if isinstance(allowed[name], PerRow)}
    for name, values in per_row.items():
        if len(values) != len(rows):
            problem = f"{name} needs an entry for each row: it has {len(values):,}, and instances has {len(rows):,}."
            raise RefusalError(422, "invalid_option", problem, ["body", name])
    return Instances(rows, ids, options, per_row)


def from_numbers(body: bytes, model: Expecting, most_rows: int, allowed: Options) -> Instances | None:
    """Much quicker than the general decoder, but None unless every row is an array of ordinary numbers."""
    if not model.schema.plain_numbers or not (plain := number_rows(body, len(model.schema.features))):
        return None
    numbers, fields = plain
    if len(numbers) > most_rows:
        raise too_many_rows(most_rows)
    return _with_options(Rows.of_numbers(numbers), None, checked_options(fields, allowed, "body"), allowed)


def from_json(body: bytes, model: Expecting, most_rows: int, allowed: Options) -> Instances:
    if instances := from_numbers(body, model, most_rows, allowed):
        return instances
    return from_document(parse_json(body), len(body), model, most_rows, allowed)


def from_document(document: Any, body_bytes: int, model: Expecting, most_rows: int, allowed: Options) -> Instances:
    records = document.pop("instances", None) if isinstance(document, dict) else None
    if not isinstance(records, list):
        problem = (
            'The body must be an object with a list of rows: {"instances": [row, ...]}. GET /model has an example.'
        )
        raise RefusalError(422, "missing_instances", problem, ["body", "instances"])
    if not records:
        raise RefusalError(422, "empty_instances", "instances is empty: send at least one row.", ["body", "instances"])
    if len(records) > most_rows:
        raise too_many_rows(most_rows)
    options = checked_options(document, allowed, "body") if document else document
    try:
        rows, ids = typed_rows(model, records, body_bytes), ids_of(model.schema, records)
    except RowError as error:
        raise RefusalError.of_row(error) from None
    return _with_options(rows, ids, options, allowed) if options else Instances(rows, ids)
