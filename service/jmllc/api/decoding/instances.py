"""Thin decoders from a JSON or CSV body to typed rows and the caller's options."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from email.message import Message
from typing import Any
from urllib.parse import parse_qsl

import orjson

from jmllc.api.decoding.bodies import parse_json
from jmllc.api.decoding.number_rows import number_rows
from jmllc.api.responses import RefusalError, too_many_rows
from jmllc.errors import CellError, InputError, RowError, quoted, suggestion
from jmllc.model.inputs.reading import Dialect
from jmllc.model.inputs.records import from_records, ids_of
from jmllc.model.inputs.schema import Rows
from jmllc.model.model import Model

Rule = tuple[str, Callable[[Any], bool]]  # what an option must be, and the test of it


def whole_number(least: int, most: float = 2**31) -> Rule:
    text = f"a whole number, {least} or more" if most == 2**31 else f"a whole number from {least} to {most}"
    return text, lambda value: type(value) in (int, float) and least <= value <= most and value == int(value)


@dataclass(frozen=True)
class Decoded:
    rows: Rows
    ids: list[Any] | None
    options: dict[str, Any]


def checked_options(options: dict[str, Any], rules: dict[str, Rule], place: str) -> dict[str, Any]:
    for name, value in options.items():
        if name not in rules:
            problem = f"There is no field {quoted(name)}.{suggestion(name, ['instances', *rules])}"
            raise RefusalError(422, "unknown_field", problem, [place, name[:200]])
        if value is not None and not rules[name][1](value):
            raise RefusalError(422, "invalid_option", f"{name} must be {rules[name][0]}.", [place, name])
    return {name: value for name, value in options.items() if value is not None}


def query_options(query: bytes, rules: dict[str, Rule]) -> dict[str, Any]:
    options: dict[str, Any] = dict(parse_qsl(query.decode("latin-1"), keep_blank_values=True))
    for name, text in options.items():
        with suppress(orjson.JSONDecodeError):
            options[name] = orjson.loads(text)
    return checked_options(options, rules, "query")


def from_json(body: bytes, model: Model, most_rows: int, rules: dict[str, Rule]) -> Decoded:
    if model.schema.plain_numbers and (plain := number_rows(body, len(model.schema.features))):
        if len(plain[0]) > most_rows:
            raise too_many_rows(most_rows)
        return Decoded(Rows.of_numbers(plain[0]), None, checked_options(plain[1], rules, "body"))
    document = parse_json(body)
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
    options = checked_options(document, rules, "body") if document else document
    try:
        rows = from_records(model.schema, records, model.reading.dialect.date_order)
        return Decoded(rows, ids_of(model.schema, records), options)
    except RowError as error:
        raise RefusalError.of_row(error) from None


def from_csv(body: bytes, model: Model, most_rows: int, content_type: str) -> Decoded:
    # Imported here, so that a service that is only sent JSON never loads Arrow.
    from jmllc.data.files import File
    from jmllc.data.later_data import ModelInput, open_for
    from jmllc.data.survey import sections_of

    header = Message()
    header["Content-Type"] = content_type
    parts, ids = [], []
    try:
        dialect = Dialect("csv", header.get_content_charset())
        source = ModelInput.of(model, [open_for(model, File("the body", body), dialect)])
        for chunk, positions in sections_of(source.tables)[0].chunks():
            if positions[-1] >= most_rows:
                raise too_many_rows(most_rows)
            parts.append(source.reader.read(chunk))
            ids += source.ids(chunk) or []
    except InputError as error:
        problem = error.discreet if isinstance(error, CellError) else str(error)
        raise RefusalError(
            422, "csv_invalid", problem.replace("--encoding ", "Content-Type: text/csv; charset=")
        ) from None
    if not parts:
        raise RefusalError(422, "empty_instances", "The CSV has a header but no rows.")
    return Decoded(Rows.joined(parts), ids or None, {})
