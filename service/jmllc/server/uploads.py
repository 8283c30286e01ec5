"""Read rows that come as a table, from another program's webhook, or for the queue."""

import io
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from email import message_from_bytes, policy
from email.message import Message as EmailMessage
from typing import TYPE_CHECKING, Any
from urllib.parse import parse_qsl

import numpy as np
import orjson

from jmllc.data.read_options import ReadOptions
from jmllc.errors import InputError, Message, Problem, quoted, use
from jmllc.feedback.corrections import RefusedError
from jmllc.feedback.stored_rows import Line, Sheet, stored_row
from jmllc.model import cells
from jmllc.model.cells import attempt, flattened
from jmllc.model.predictor import Model
from jmllc.model.reading import Dialect, Reading
from jmllc.model.records import InputSpec, Layout, enclosed, ids_of
from jmllc.model.schema import Schema
from jmllc.options import declared
from jmllc.server.feedback_client import refusal
from jmllc.server.instances import STRING_BYTES, Instances, from_document
from jmllc.server.json_bodies import parse_json
from jmllc.server.request_options import PREDICT_OPTIONS, READING_OPTIONS, Options
from jmllc.server.responses import CSV, XLSX, JsonObject, RefusalError, refusing, too_many_rows
from jmllc.server.settings import Settings

if TYPE_CHECKING:
    from jmllc.data.files import File
    from jmllc.data.kept_columns import KeptInput, Untagged
    from jmllc.loop.intake import Intake

SPARE_COLUMNS = 10_000
SPARE_LINES = 2**20  # empty ones, or within cells. A spreadsheet may export all of its rows.

TABLE_TYPES = (CSV, "text/tab-separated-values", XLSX)
ZIP, OLD_EXCEL = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
MOST_KEPT_CELLS = 2_000_000
WORKBOOK_EXPANSION = 4  # times the limit on a body

MOST_FORM_FIELDS = 10_000
ID = "id"


# Refuse a table that is far too wide, before a reader spends time and memory on each column.


def _cells(line: str, delimiters: str, starts_quoted: bool) -> int:
    codes = np.frombuffer(line.encode("latin-1"), np.uint8)
    unquoted = np.logical_xor.accumulate(codes == ord('"')) == starts_quoted
    return 1 + max(int(np.count_nonzero((codes == mark.encode()[-1]) & unquoted)) for mark in delimiters)


def check_width(body: bytes, model: InputSpec, delimiters: str) -> None:
    """Raise a 413 error if any line of a CSV body has far more cells than the model has columns."""
    most = len(model.schema.features) + len(model.schema.other_names) + SPARE_COLUMNS
    in_quotes = False
    for number, line in enumerate(io.TextIOWrapper(io.BytesIO(body), "latin-1"), 1):
        if len(line) >= most and _cells(line, delimiters, in_quotes) > most:
            problem = f"Line {number} has over {SPARE_COLUMNS:,} more cells than the model has columns."
            raise RefusalError(413, "too_many_columns", f"{problem} Leave out those that it does not use.")
        in_quotes ^= line.count('"') % 2 == 1


# Read a CSV file or a workbook in a request's body, as `jmllc predict` reads a file.


@dataclass(slots=True, kw_only=True)
class Upload(Instances):
    """The rows of an uploaded table, with the cells that are to be copied beside their predictions."""

    source: "KeptInput"
    lines: "Untagged"
    kept_bytes: int  # counted while the table is read, since it takes too long for the event loop

    @property
    def size_in_bytes(self) -> int:
        return Instances(self.rows).size_in_bytes + self.kept_bytes


def from_table(body: "Body", model: Model) -> Upload:
    """Read a CSV or workbook body into rows for the model, or raise an HTTP error if it is invalid or too large."""
    # Imported here, so that a service that is only sent JSON never loads Arrow.
    from jmllc.data.files import File
    from jmllc.data.kept_columns import KeptInput, Untagged
    from jmllc.data.later_data import ModelInput, open_for

    options, most_rows = body.options, body.settings.max_rows
    parts = []
    with refusing(422, "csv_invalid"):
        table = open_for(model, File("the file", body.content), body.checked_dialect(model))
        source = KeptInput(
            ModelInput.of(model, [table]).with_weak_labels(model, ReadOptions(weak_labels=options.get("weak_labels"))),
            options.get("keep"),
        )
        rows = copied = 0
        for part in source:
            rows += len(part.rows)
            if rows > most_rows:
                raise too_many_rows(most_rows)
            copied += len(part) * len(source.headers)
            if copied > MOST_KEPT_CELLS:
                cause = f"At most {MOST_KEPT_CELLS:,} cells can be copied beside the predictions."
                problem = Problem(cause, "send fewer rows", use("with fewer columns", keep=None))
                raise RefusalError(413, "too_many_columns", problem, ["query", "keep"])
            parts.append(part)
    if not rows:
        raise RefusalError(422, "empty_instances", "The file has a header but no rows.")
    lines = Untagged.joined(parts)
    kept_bytes = sum(STRING_BYTES + (len(cell) if type(cell) is str else 0) for row in lines.kept for cell in row)
    return Upload(
        lines.rows,
        lines.ids,
        warnings=source.source.weak_warnings(model),
        source=source,
        lines=lines,
        kept_bytes=kept_bytes,
    )


# Make one row out of another program's webhook: any JSON or form, and the paths that `pick` names in it.


def _form_fields(body: bytes, content_type: str) -> list[tuple[str, str]]:
    if not content_type.lower().startswith("multipart/form-data"):
        return parse_qsl(body.decode(), keep_blank_values=True, errors="strict", max_num_fields=MOST_FORM_FIELDS)
    if body.lower().count(b"content-disposition") > MOST_FORM_FIELDS:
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
    """Parse a body as JSON or a form. JSON is also recognised by its start, since curl calls any body a form."""
    if "json" in content_type.lower() or re.match(rb"(\xef\xbb\xbf)?\s*[\[{]", body):
        return parse_json(body)
    values: dict[str, list[str]] = {}
    try:
        for name, value in _form_fields(body, content_type):
            values.setdefault(name.replace("[]", "").replace("[", ".").replace("]", ""), []).append(value)
    except (ValueError, LookupError):
        raise RefusalError(
            422, "form_invalid", f"Send JSON, or a form in UTF-8 with up to {MOST_FORM_FIELDS:,} fields."
        ) from None
    return {name: some[0] if len(some) == 1 else some for name, some in values.items()}


def _value_at(holder: Any, path: str) -> Any:
    """Return the value at a dotted path, or raise LookupError.

    A number picks from a list, and a path goes on into a string that is itself JSON.
    """
    if isinstance(holder, str):
        with suppress(RefusalError):
            holder = parse_json(holder.encode())
    if isinstance(holder, list):
        holder = {str(at): item for at, item in enumerate(holder[:MOST_FORM_FIELDS])}
    if isinstance(holder, dict):
        if path in holder:
            return holder[path]
        for at, character in enumerate(path):
            if character == "." and path[:at] in holder:
                return None if holder[path[:at]] is None else _value_at(holder[path[:at]], path[at + 1 :])
    raise LookupError(path)


def typed_cell(model: InputSpec, name: str, value: Any) -> Any:
    """Convert a string to the number or boolean that its feature takes, and return any other value unchanged.

    Forms and templates send everything as text. A number may be written as programs write it, or as the training file
    did. One that these read differently stays a string, and so is refused.
    """
    places, mark = model.schema.places, model.reading.dialect.decimal
    kind = places[name][0].type if name in places and isinstance(value, str) else None
    if kind not in ("number", "boolean"):
        return value
    if cells.is_missing(value):
        return None
    if kind == "boolean":
        flag = attempt(cells.boolean, value)
        return value if flag is None else bool(flag)
    readings = {attempt(float, value), attempt(cells.number, value, mark) if mark else None} - {None}
    return readings.pop() if len(readings) == 1 else value


def from_webhook(body: "Body", model: Model) -> tuple[Instances, bytes]:
    """Return the one row that the option `pick` names in a webhook's body, and that row as a JSON body for /predict."""
    document = _document(body.content, body.content_type)
    schema = model.schema
    row = {}
    for name, path in body.options["pick"].items():
        try:
            row[name] = typed_cell(model, name, _value_at(document, path))
        except LookupError:
            problem = f"The body has nothing at {quoted(path)}, which pick names for {quoted(name)}."
            raise RefusalError(422, "missing_path", problem, ["body", path]) from None
    given_id = row.pop(ID, None) if ID not in schema.places else None
    if given_id is not None and schema.id_column:
        row[schema.id_column] = given_id
    instances = from_document({"instances": [row]}, len(body.content) or 1, model, 1, {})
    if given_id is not None and not schema.id_column:
        row[ID] = given_id
        instances.ids = ids_of(Schema([], id_column=ID), [row])
    return instances, orjson.dumps({"instances": [row]})


# A body of rows, as JSON or a table. In the queue, each row keeps its own columns.


def _own_columns(schema: Schema, record: Any) -> Any:
    row = enclosed(schema, record)
    return dict(zip(schema.names, row, strict=True)) if isinstance(row, list) and len(row) == len(schema.names) else row


def _read_columns(schema: Schema, record: Any) -> Any:
    """Return a record without the columns that the model does not know.

    A sparse row is left whole for /predict's rules to check, since a misspelt feature would be taken for a 0.
    """
    if not isinstance(record, Mapping) or schema.sparse:
        return record
    named = flattened(record, schema.paths)
    return {name: cell for name, cell in named.items() if name in schema.places or schema.passes_over(name)}


@dataclass(frozen=True)
class Body:
    """An unparsed body of rows, as JSON or a table. Call the methods that parse it on a worker pool."""

    content: bytes
    settings: Settings
    content_type: str
    options: JsonObject  # of the query string

    @property
    def is_table(self) -> bool:
        """Whether the Content-Type says that the body is CSV or a workbook."""
        return self.content_type.lower().startswith(TABLE_TYPES)

    def checked_dialect(self, spec: InputSpec) -> Dialect:
        """Return how to read the table, from its first bytes, its Content-Type and the options.

        A table that is far too large is refused here, before it is parsed.
        """
        from jmllc.data.delimited import DELIMITERS
        from jmllc.data.spreadsheet import check_upload

        content, settings = self.content, self.settings
        header = EmailMessage()
        header["Content-Type"] = self.content_type
        given = {option.name: self.options[name] for name, option in READING_OPTIONS.items() if name in self.options}
        is_workbook = content.startswith((ZIP, OLD_EXCEL))
        dialect = replace(
            Dialect(format="xlsx" if is_workbook else "csv", encoding=header.get_content_charset()), **given
        )
        if is_workbook:
            check_upload(content, WORKBOOK_EXPANSION * settings.max_body_bytes)
        elif max(content.count(b"\n"), content.count(b"\r")) > settings.max_rows + SPARE_LINES:
            raise too_many_rows(settings.max_rows)
        else:
            check_width(content, spec, dialect.delimiter or DELIMITERS)
        return dialect

    def _file(self, spec: InputSpec) -> tuple["File", ReadOptions]:
        """Return the rows as a file, and how to read it."""
        from jmllc.data.files import File

        if self.is_table:
            given = {name: self.options[name] for name in declared(ReadOptions) if name in self.options}
            return File("the upload", self.content), ReadOptions(**given, dialect=self.checked_dialect(spec))
        records = self._document().get("instances")
        records = [{"text": one} if isinstance(one, str) else one for one in records] if type(records) is list else []
        if not records or not all(isinstance(one, dict) for one in records):
            problem = 'With no model yet, send texts or objects by column name: {"instances": [row, ...]}.'
            raise RefusalError(422, "missing_instances", problem, ["body", "instances"])
        is_text = all(list(one) == ["text"] for one in records)
        return File("the upload", dumped_rows(records), "json"), ReadOptions(text="text" if is_text else None)

    def _document(self) -> JsonObject:
        document = parse_json(self.content)
        return document if isinstance(document, dict) else {}

    def guessed_layout(self) -> tuple[Layout, list[Message]]:
        """Infer from these rows how a loop with no model should read all rows. Return that, with any notes."""
        from jmllc.loop.intake import guessed_layout

        with refusing(422, "csv_invalid" if self.is_table else "unreadable_rows"):
            return guessed_layout(*self._file(Layout(Schema([]), Reading())))

    def intake(self, spec: InputSpec, allowed: Options) -> "Intake":
        """Parse the rows for the queue. A JSON body may have the `allowed` options beside them."""
        from jmllc.loop.intake import Intake, read_file

        if not self.is_table:
            return Intake(*self._json_lines(spec, allowed))
        try:
            file, options = self._file(spec)
            name = self.options.get("name", "")
            return read_file(file, spec, options, self.settings.max_rows, with_tags=bool(options.labels), name=name)
        except RefusedError as error:
            raise refusal(error) from None
        except InputError as error:
            raise RefusalError(422, "csv_invalid", error.problem) from None

    def _json_lines(self, spec: InputSpec, allowed: Options) -> tuple[Sheet, list[Line]]:
        document = self._document()
        schema = spec.schema
        sent = document.get("instances")
        own = [_own_columns(schema, one) for one in sent] if type(sent) is list else None
        if own:
            document["instances"] = [_read_columns(schema, one) for one in own]
        records = document.get("instances", [])
        # These two calls only check that the rows can be read and stored.
        from_document(document, len(self.content), spec, self.settings.max_rows, allowed)
        dumped_rows(own)
        lines = [Line(stored_row(spec, record), cells) for record, cells in zip(records, own or [], strict=True)]
        return Sheet({name: name for line in lines for name in line.cells}), lines

    def chosen(self, spec: InputSpec, needs_review: list[bool], sampled: list[bool]) -> tuple[Sheet, list[Line]]:
        """Return the rows of a request to /predict that need review, or were drawn for a random check."""
        intake = self.intake(spec, PREDICT_OPTIONS)
        lines = [
            replace(line, is_of_file=False, needs_review=is_flagged, is_sampled=is_sampled)
            for line, is_flagged, is_sampled in zip(intake.lines, needs_review, sampled, strict=False)
            if is_flagged or is_sampled
        ]
        return replace(intake.sheet, files=[]), lines


def dumped_rows(records: Any) -> bytes:
    """Return users' rows as JSON, or raise a 422 error if they cannot be written so."""
    try:
        return orjson.dumps(records)
    except orjson.JSONEncodeError:
        raise RefusalError(422, "value_type", "A row has a number beyond 64 bits, or is nested too deeply.") from None
