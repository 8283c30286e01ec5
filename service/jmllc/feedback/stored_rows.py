"""Rows as the database stores them, and the digests that it keeps of forgotten ones."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, date, datetime
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import orjson

from jmllc.core.arrays import Array
from jmllc.errors import RowError
from jmllc.feedback.corrections import NO_ANSWER, Answer, CheckedLabels, Correction, Row, last_learned
from jmllc.model import cells
from jmllc.model.card import is_unmeasured
from jmllc.model.cells import DateOrder, flattened
from jmllc.model.decisions import CARD_TARGETS
from jmllc.model.predictor import Model
from jmllc.model.records import InputSpec, as_instances, enclosed, from_records
from jmllc.model.results import PLAIN, CsvStyle, OutputFormat
from jmllc.model.schema import (
    STRING_TYPES,
    Feature,
    Rows,
    Schema,
    digest,
    id_key,
    matched_columns,
    stored_key,
)
from jmllc.model.scorer import Scores
from jmllc.model.words import word_count

if TYPE_CHECKING:
    from jmllc.data.dataset import Batch
    from jmllc.feedback.database import Snapshot

REMEMBERED_FILES = 100
LONG_TEXT = 5  # words, from which a text is taken to be one row's own


# From a row as a caller sent it, and a model's scores for it, to what is stored, and back.


@dataclass(frozen=True)
class Line:
    """A row for the queue."""

    row: Row
    cells: dict[str, Any]  # its own columns
    is_of_file: bool = False  # a file comes back whole, so its repeated lines are kept
    is_sampled: bool = False  # whether it was drawn at random from traffic, to be a random check
    needs_review: bool = False  # whether it was picked from traffic because it needs review

    def with_values(self, columns: Mapping[str, str]) -> "Line":
        """Return the line with its row's value in place of the text in each of these columns, given by feature."""
        values = {
            column: self.row.features.get(name)
            for name, column in columns.items()
            if isinstance(cell := self.cells.get(column), str) and not cell.isdigit() and not cells.is_missing(cell)
        }
        return replace(self, cells=self.cells | values)


@dataclass(frozen=True)
class Sheet:
    """How the queue's rows are written back: with all their columns, in the dialect of the first file."""

    headers: dict[str, str] = field(default_factory=dict)  # by the names in `Line.cells`, which are distinct
    format: OutputFormat | None = None
    style: CsvStyle = PLAIN
    moments: list[str] = field(default_factory=list)  # the columns whose texts were a workbook's dates and times
    files: list[str] = field(default_factory=list)  # digests, so that none is taken in twice
    weak_labels: str | None = None  # the columns that held them
    names: list[str] = field(default_factory=list)  # of the files, for reports
    notation: dict[str, str] = field(default_factory=dict)  # by feature, its decimal mark or its order of dates

    def joined(self, later: "Sheet") -> "Sheet":
        """Return this sheet with a later one's columns and files added. The first file's dialect stays."""
        first = self if self.format else later
        return replace(
            first,
            headers=self.headers | later.headers,
            moments=list(dict.fromkeys(self.moments + later.moments)),
            files=(self.files + later.files)[-REMEMBERED_FILES:],
            weak_labels=later.weak_labels or self.weak_labels,
            names=list(dict.fromkeys(self.names + later.names))[-REMEMBERED_FILES:],
        )

    def spelt_as(self, earlier: "Sheet", lines: Sequence[Line]) -> tuple["Sheet", Sequence[Line]]:
        """Return this sheet and its lines with the earlier spelling of each header that differs in case or spacing.

        Numbers and dates in another notation are replaced by their values, so that the download has only one.
        """
        if earlier.format and (foreign := dict(self.notation.items() - earlier.notation.items())):
            columns = matched_columns(foreign, self.headers)
            lines = [line.with_values(columns) for line in lines]
        names = {own: name for name, own in matched_columns(earlier.headers, self.headers).items() if own != name}
        if not names:
            return self, lines

        def respelt(by_name: dict[str, Any]) -> dict[str, Any]:
            return {names.get(key, key): value for key, value in by_name.items()}

        headers = respelt(self.headers) | {name: earlier.headers[name] for name in names.values()}
        sheet = replace(self, headers=headers, moments=[names.get(key, key) for key in self.moments])
        return sheet, [replace(line, cells=respelt(line.cells)) for line in lines]

    def with_room_for(self, values: Iterable[Any]) -> "Sheet":
        """Return this sheet in UTF-8 with a byte-order mark if its own character set cannot spell these values."""
        try:
            for value in () if self.style.encoding.startswith("utf") else values:
                orjson.dumps(value).decode().encode(self.style.encoding)
        except UnicodeError:
            return replace(self, style=replace(self.style, encoding="utf-8-sig"))
        return self


def _plain(feature: Feature, cell: Any, date_order: DateOrder | None) -> Any:
    if type(cell) is float and feature.type == "number" and cell == cell:  # the usual cell, spared the tests below
        return cell + 0.0
    if feature.type == "vector":
        return [None if math.isnan(value) else value + 0.0 for value in cells.numbers(cell).tolist()] or None
    if feature.type in STRING_TYPES:
        return feature.json_cell(feature.string(cell))
    if cells.is_missing(cell):
        return None
    if feature.type == "boolean":
        return bool(cells.boolean(cell))
    if feature.type == "date":
        return datetime.fromtimestamp(cells.seconds(cell, date_order), UTC).isoformat()
    return cell if isinstance(cell, str) else cell + 0.0  # 7 is 7.0, and -0.0 is 0.0


def stored_row(model: InputSpec, record: Any) -> Row:
    """Return a record that /predict would take as a Row, without the columns that training does not read."""
    schema, date_order = model.schema, model.reading.dialect.date_order
    if not isinstance(record, Mapping):
        record = dict(zip(schema.names, enclosed(schema, record), strict=True))
    splitting = [name for name in (model.reading.group_column, model.reading.time_column) if name]
    record = flattened(record, [*schema.paths, *splitting])
    features = {}
    for name, cell in record.items():
        if name in schema.places:
            feature = schema.places[name][0]
            value = _plain(feature, cell, date_order)
            if value != 0 or not schema.may_omit(feature):
                features[name] = value
    others = {name: record.get(name) for name in splitting}
    others = {name: cell.isoformat() if isinstance(cell, date) else cell for name, cell in others.items()}
    others = {name: cell for name, cell in others.items() if isinstance(cell, str | int | float)}
    return Row(
        features, cells.string(record.get(schema.id_column or "")) or None, schema.id_column, others, schema.sparse
    )


def stored_rows(model: InputSpec, rows: Rows, ids: Any, others: Mapping[Any, Sequence[Any] | None]) -> Iterator[Row]:
    """Yield typed rows as they are stored, with any `ids` and the cells of the group and time columns, by name."""
    columns = {
        name: some for name, some in {model.schema.id_column: ids, **others}.items() if name and some is not None
    }
    for at, instance in enumerate(as_instances(model.schema, rows)):
        yield stored_row(model, instance | {name: some[at] for name, some in columns.items()})


def corrections_of(model: InputSpec, batch: "Batch", source: str | None) -> Iterator[Correction]:
    """Yield a correction for each row of a file's batch that has any label known."""
    reading, names = model.reading, model.label_names
    others = {reading.group_column: batch.groups, reading.time_column: batch.times}
    rows = stored_rows(
        model, batch.rows, batch.ids, {name: c if c is None else c.tolist() for name, c in others.items()}
    )
    for row, true, known in zip(rows, batch.Y, batch.targets.known, strict=True):
        if known.any():
            said = {names[at]: bool(true[at]) for at in np.flatnonzero(true if known.all() else known)}
            yield Correction(row, CheckedLabels(dict(sorted(said.items())), bool(known.all()), source), NO_ANSWER)


def _record(schema: Schema, row: Row) -> dict[str, Any] | None:
    """Return a stored row as a record for features that may have changed since, or None if it lacks too much.

    That is all the features, or all the texts.
    """
    features = row.features
    if features.keys() == schema.places.keys():
        return features
    found = matched_columns(schema.names, features) if features.keys() - schema.places else {n: n for n in features}
    if (not found and (features or not schema.sparse)) or not schema.has_text_among(found):
        return None
    absent = () if schema.sparse and schema.plain_numbers else schema.features
    blank = {feature.name: None for feature in absent if not schema.may_omit(feature)}
    return blank | {name: features[stored] for name, stored in found.items()}


def readable(schema: Schema, rows: Iterable[Row]) -> tuple[dict[int, dict[str, Any]], Rows]:
    """Return the rows that fit a schema's features: as records by their places among `rows`, and typed."""
    records = {at: record for at, row in enumerate(rows) if (record := _record(schema, row)) is not None}
    with suppress(RowError):
        return records, from_records(schema, list(records.values()))
    for at in list(records):
        try:
            from_records(schema, [records[at]])
        except RowError:
            del records[at]
    return records, from_records(schema, list(records.values()))


def answers(model: Model, model_id: str, rows: Rows, scores: Scores) -> list[Answer]:
    """Return what /predict says of each row, with no options and at each of the card's precisions."""
    decisions = model.decide(scores)
    names = np.array(model.label_names, object)
    targets = CARD_TARGETS if model.postprocessing.promise else ()
    accepted = {str(target): decisions.named(decisions.at_precision(target).accepted, names) for target in targets}
    trained_on = model.recognises(rows).tolist()
    return [
        Answer(model.version, model_id, labels, {target: tags[at] for target, tags in accepted.items()}, trained_on[at])
        for at, labels in enumerate(model.labels(decisions))
    ]


# What is kept of forgotten rows: digests, which keep them out of training and find the models that hold them.


def _id_digest(given: Any) -> str:
    return stored_key(id_key(given))


@dataclass(frozen=True)
class ForgottenRow:
    """One row that `jmllc feedback forget` has deleted."""

    ids: list[str]  # digests
    contents: list[str]  # digests of all its cells and of each long text, where it was sent without an id
    first_number: int | None  # of its corrections. It is 0 if a model had learned the row before any of them.
    revision: int  # of the database, from which it is gone

    @classmethod
    def of(cls, rows: Sequence[Row], corrections: Sequence[Correction], revision: int) -> Self:
        """Describe a row from each of its stored copies, and from its corrections."""
        first_number = None
        if first := min(corrections, key=lambda one: one.number, default=None):
            first_number = 0 if first.answer.trained_on else first.number
        nameless = [row for row in rows if row.id is None]
        texts = (cell for row in nameless for cell in row.features.values() if isinstance(cell, str))
        long_texts = {digest(text) for text in texts if word_count(text) >= LONG_TEXT}
        return cls(
            sorted({_id_digest(row.id) for row in rows if row.id is not None}),
            sorted({row.content_key for row in nameless} | long_texts),
            first_number,
            revision,
        )


@dataclass(frozen=True)
class Forgotten:
    """All the rows that one database has forgotten."""

    rows: list[ForgottenRow] = field(default_factory=list)
    database: str | None = None  # its identity

    @classmethod
    def of(cls, snapshot: "Snapshot") -> Self:
        """Read them from the database."""
        return cls([ForgottenRow(**row) for row in snapshot.note("forgotten", [])], snapshot.note("identity"))

    @cached_property
    def _ids(self) -> set[str]:
        return {key for row in self.rows for key in row.ids}

    @cached_property
    def _contents(self) -> set[str]:
        return {key for row in self.rows for key in row.contents}

    def has(self, row: Row) -> bool:
        """Return whether a row that has been sent is one of these."""
        return row.content_key in self._contents or (row.id is not None and _id_digest(row.id) in self._ids)

    def has_ids(self, ids: Iterable[Any]) -> Array:
        """Return, for each id, whether a row that had it has been forgotten."""
        return np.array([bool(self._ids) and _id_digest(given) in self._ids for given in ids], bool)

    def among(self, input_spec: InputSpec, rows: Rows, ids: Iterable[Any] | None) -> Array:
        """Return, for each row of a training file, whether it has been forgotten."""
        found = np.zeros(len(rows), bool) if ids is None else self.has_ids(ids)
        if self._contents:
            instances = as_instances(input_spec.schema, rows)
            found |= [stored_row(input_spec, one).content_key in self._contents for one in instances]
            for texts in rows.strings[:, input_spec.schema.text_columns].T:  # The other columns may have changed.
                found |= [digest(text) in self._contents for text in texts]
        return found

    def are_in(self, model: Model) -> bool:
        """Return whether the model was trained on one of these rows."""
        learned = model.card["data"].get("feedback")
        revision = learned.get("revision", 0) if learned and learned.get("database") in (None, self.database) else 0
        if not (later := [row for row in self.rows if row.revision > revision]):
            return False
        # It may have the words of rows that have no correction: the queue's, or those of a weak file.
        if is_unmeasured(model.card) or ("weak" in model.card and model.card["weak"]["files"]):
            return True
        last_number = last_learned(model, self.database)
        if any(row.first_number is not None and row.first_number <= last_number for row in later):
            return True
        ids = {key for row in later for key in row.ids}
        return bool(model.schema.id_column) and not ids.isdisjoint(map(_id_digest, model.support_ids))
