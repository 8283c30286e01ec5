"""A body of rows for the queue: JSON or a table, each row with its own columns."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import orjson

from jmllc.api.decoding.instances import from_document
from jmllc.api.decoding.json_bodies import parse_json
from jmllc.api.decoding.tables import TABLE_TYPES, check_size, dialect_of
from jmllc.api.options import PREDICT_OPTIONS
from jmllc.api.responses import RefusalError
from jmllc.api.runtime.feedback_client import refusal
from jmllc.api.settings import Settings
from jmllc.data.options import ReadOptions
from jmllc.errors import InputError
from jmllc.feedback.corrections import RefusedError
from jmllc.feedback.rows import Line, Sheet, stored_row
from jmllc.model.inputs.layout import Expecting, Layout
from jmllc.model.inputs.paths import flattened
from jmllc.model.inputs.reading import Reading
from jmllc.model.inputs.records import enclosed
from jmllc.model.inputs.schema import Schema
from jmllc.options import declared
from jmllc.problems import Message

if TYPE_CHECKING:
    from jmllc.data.files.file import File
    from jmllc.feedback.intake import Intake


def _own_columns(schema: Schema, record: Any) -> Any:
    row = enclosed(schema, record)
    return dict(zip(schema.names, row, strict=True)) if isinstance(row, list) and len(row) == len(schema.names) else row


def _read_columns(schema: Schema, record: Any) -> Any:
    """In sparse rows a misspelt feature would be taken for a 0, so there /predict's rules hold."""
    if not isinstance(record, Mapping) or schema.sparse:
        return record
    named = flattened(record, schema.paths)
    return {name: cell for name, cell in named.items() if name in schema.places or schema.passes_over(name)}


@dataclass(frozen=True)
class Body:
    """All of it is read on a lane."""

    content: bytes
    content_type: str
    options: dict[str, Any]  # of the query string
    settings: Settings

    @property
    def is_table(self) -> bool:
        return self.content_type.lower().startswith(TABLE_TYPES)

    def _file(self, expecting: Expecting) -> tuple["File", ReadOptions]:
        from jmllc.data.files.file import File

        dialect = dialect_of(self.content, self.content_type, self.options)
        check_size(self.content, dialect, expecting, self.settings)
        given = {name: self.options[name] for name in declared(ReadOptions) if name in self.options}
        return File("the upload", self.content), ReadOptions(**given, dialect=dialect)

    def _json_file(self) -> tuple["File", ReadOptions]:
        from jmllc.data.files.file import File

        records = self._document().get("instances")
        records = [{"text": one} if isinstance(one, str) else one for one in records] if type(records) is list else []
        if not records or not all(isinstance(one, dict) for one in records):
            problem = 'With no model yet, send texts or objects by column name: {"instances": [row, ...]}.'
            raise RefusalError(422, "missing_instances", problem, ["body", "instances"])
        is_text = all(list(one) == ["text"] for one in records)
        return File("the upload", _dumped(records), "json"), ReadOptions(text="text" if is_text else None)

    def _document(self) -> dict[str, Any]:
        return document if isinstance(document := parse_json(self.content), dict) else {}

    def guessed_layout(self) -> tuple[Layout, list[Message]]:
        from jmllc.feedback.guessing import guessed_layout

        try:
            return guessed_layout(*(self._file(Layout(Schema([]), Reading())) if self.is_table else self._json_file()))
        except InputError as error:
            raise RefusalError(422, "csv_invalid" if self.is_table else "unreadable_rows", error.problem) from None

    def intake(self, expecting: Expecting, beside_predictions: bool = False) -> "Intake":
        from jmllc.feedback.intake import Intake, read_file

        if not self.is_table:
            return Intake(*self._json_lines(expecting, beside_predictions))
        try:
            file, options = self._file(expecting)
            return read_file(file, expecting, options, self.settings.max_rows, with_tags=bool(options.labels))
        except RefusedError as error:
            raise refusal(error) from None
        except InputError as error:
            raise RefusalError(422, "csv_invalid", error.problem) from None

    def _json_lines(self, expecting: Expecting, beside_predictions: bool) -> tuple[Sheet, list[Line]]:
        document, schema = self._document(), expecting.schema
        own = [_own_columns(schema, one) for one in sent] if type(sent := document.get("instances")) is list else None
        if own:
            document["instances"] = [_read_columns(schema, one) for one in own]
        records = document.get("instances", [])
        from_document(
            document,
            len(self.content),
            expecting,
            self.settings.max_rows,
            PREDICT_OPTIONS if beside_predictions else {},
        )
        _dumped(own)
        lines = [Line(stored_row(expecting, record), cells) for record, cells in zip(records, own or [], strict=True)]
        return Sheet({name: name for line in lines for name in line.cells}), lines

    def chosen(self, expecting: Expecting, doubtful: list[bool], sampled: list[bool]) -> tuple[Sheet, list[Line]]:
        """Return the rows of a request to /predict that need review, or were drawn for a random check."""
        intake = self.intake(expecting, beside_predictions=True)
        lines = [
            replace(line, is_of_file=False, is_doubtful=is_doubtful, is_sampled=is_sampled)
            for line, is_doubtful, is_sampled in zip(intake.lines, doubtful, sampled, strict=False)
            if is_doubtful or is_sampled
        ]
        return replace(intake.sheet, files=[]), lines


def _dumped(records: Any) -> bytes:
    try:
        return orjson.dumps(records)
    except orjson.JSONEncodeError:
        raise RefusalError(422, "value_type", "A row has a number beyond 64 bits, or is nested too deeply.") from None
