"""Make one row out of another program's webhook: any JSON or form, and the paths that `pick` names in it."""

import re
from contextlib import suppress
from email import message_from_bytes, policy
from typing import Any
from urllib.parse import parse_qsl

import orjson

from jmllc.api.decoding.instances import Instances, from_document
from jmllc.api.decoding.json_bodies import parse_json
from jmllc.api.responses import RefusalError
from jmllc.errors import RowError
from jmllc.model.inputs import cells
from jmllc.model.inputs.records import ids_of
from jmllc.model.inputs.schema import Schema
from jmllc.model.model import Model
from jmllc.problems import quoted

MOST_FIELDS = 10_000
ID = "id"


def _form_fields(body: bytes, content_type: str) -> list[tuple[str, str]]:
    if not content_type.lower().startswith("multipart/form-data"):
        return parse_qsl(body.decode(), keep_blank_values=True, errors="strict", max_num_fields=MOST_FIELDS)
    if body.lower().count(b"content-disposition") > MOST_FIELDS:
        raise ValueError
    form = message_from_bytes(f"Content-Type: {content_type}\r\n\r\n".encode("latin-1") + body, policy=policy.HTTP)
    parts: list[Any] = [part for part in form.iter_parts() if not part.get_filename() and not part.is_multipart()]
    return [
        (
            str(part.get_param("name", header="content-disposition")),
            part.get_payload(decode=True).decode(part.get_content_charset("utf-8")),
        )
        for part in parts
    ]


def _document(body: bytes, content_type: str) -> Any:
    """curl calls a body a form unless it is told otherwise, so JSON is known by its start."""
    if "json" in content_type.lower() or re.match(rb"(\xef\xbb\xbf)?\s*[\[{]", body):
        return parse_json(body)
    values: dict[str, list[str]] = {}
    try:
        for name, value in _form_fields(body, content_type):
            values.setdefault(name.replace("[]", "").replace("[", ".").replace("]", ""), []).append(value)
    except (ValueError, LookupError):
        raise RefusalError(
            422, "form_invalid", f"Send JSON, or a form in UTF-8 with up to {MOST_FIELDS:,} fields."
        ) from None
    return {name: some[0] if len(some) == 1 else some for name, some in values.items()}


def _value_at(holder: Any, path: str) -> Any:
    """Raises LookupError. A number picks from a list, and a path goes on into a text that is JSON itself."""
    if isinstance(holder, str):
        with suppress(RefusalError):
            holder = parse_json(holder.encode())
    if isinstance(holder, list):
        holder = {str(at): item for at, item in enumerate(holder[:MOST_FIELDS])}
    if isinstance(holder, dict):
        if path in holder:
            return holder[path]
        for at in (at for at, character in enumerate(path) if character == "." and path[:at] in holder):
            return None if holder[path[:at]] is None else _value_at(holder[path[:at]], path[at + 1 :])
    raise LookupError(path)


def typed_cell(schema: Schema, name: str, value: Any) -> Any:
    """Forms and templates send everything as text."""
    kind = schema.places[name][0].type if name in schema.places and isinstance(value, str) else None
    if kind in ("number", "boolean"):
        with suppress(ValueError):
            if cells.is_missing(value):
                return None
            return float(value) if kind == "number" else bool(cells.boolean(value))
    return value


def from_webhook(body: bytes, content_type: str, model: Model, paths: dict[str, str]) -> tuple[Instances, bytes]:
    """Also the body that /predict would have been sent for that row."""
    document, schema, row = _document(body, content_type), model.schema, {}
    for name, path in paths.items():
        try:
            row[name] = typed_cell(schema, name, _value_at(document, path))
        except LookupError:
            problem = f"The body has nothing at {quoted(path)}, which pick names for {quoted(name)}."
            raise RefusalError(422, "missing_path", problem, ["body", path]) from None
    given_id = row.pop(ID, None) if ID not in schema.places else None
    if given_id is not None and schema.id_column:
        row[schema.id_column] = given_id
    instances = from_document({"instances": [row]}, len(body) or 1, model, 1, {})
    if given_id is not None and not schema.id_column:
        row[ID] = given_id
        try:
            instances.ids = ids_of(Schema([], id_column=ID), [row])
        except RowError as error:
            raise RefusalError.of_row(error) from None
    return instances, orjson.dumps({"instances": [row]})
