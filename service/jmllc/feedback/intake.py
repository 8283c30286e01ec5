"""Read a file for the queue: each line with its own columns, and the tags that some have already."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field, replace
from datetime import date, time
from functools import partial
from itertools import islice
from typing import Any

import numpy as np

from jmllc.data.columns.conversion import string_column
from jmllc.data.columns.selection import label_columns, label_file, named_column, present_columns
from jmllc.data.files.source import Source, digest_of, name_of
from jmllc.data.formats.opening import open_table, open_tables
from jmllc.data.formats.table import Chunk, Purpose, Table, first_chunk, notes_of, sections_of
from jmllc.data.labels.likely import lacks_header, likely_labels, missing_header
from jmllc.data.options import ReadOptions
from jmllc.data.reading.later import LabelledInput, ModelInput, own_label_columns
from jmllc.data.reading.pool import guessed_input
from jmllc.data.reading.remembered import saved_options
from jmllc.data.reading.training import named_paths
from jmllc.data.results.kept import KeptInput
from jmllc.data.values import json_cell
from jmllc.errors import listed
from jmllc.feedback import queue, storing
from jmllc.feedback.corrections import NO_ANSWER, CheckedLabels, Correction, RefusedError
from jmllc.feedback.database import Snapshot
from jmllc.feedback.rows import Line, Sheet, stored_row
from jmllc.feedback.tagged_file import ADDED_COLUMNS
from jmllc.model.blocks.words import word_count
from jmllc.model.catalogue import NO_CATALOGUE
from jmllc.model.inputs import cells
from jmllc.model.inputs.identity import digest
from jmllc.model.inputs.instances import as_instances
from jmllc.model.inputs.layout import Expecting, Layout
from jmllc.model.inputs.lists import names_in
from jmllc.model.inputs.reading import LabelLayout, Reading
from jmllc.model.inputs.schema import Rows, Schema, header_key
from jmllc.model.results import LABEL_JOINER, OutputFormat
from jmllc.options import spec_of
from jmllc.problems import Doubt, Message, Problem, use

MOST_CELLS = 20_000_000
OWN_FORMATS: dict[str | None, OutputFormat] = {"xlsx": "xlsx", "json": "jsonl", "jsonl": "jsonl"}  # others get CSV
ROWS_TO_GUESS = 30
_TAG_HEADER, _ID_HEADER = re.compile(r"(label|tag)s?"), re.compile(r"(.*\W)?id")
_EXPORTED_LABELS = LabelLayout([ADDED_COLUMNS[0]], lists=True, separator=LABEL_JOINER)


@dataclass(frozen=True)
class Intake:
    sheet: Sheet
    lines: list[Line]
    tags: list[Correction] = field(default_factory=list)
    notes: list[Message] = field(default_factory=list)
    columns: list[dict[str, Any]] = field(default_factory=list)  # a table's, each with its role and some cells

    def preview(self) -> dict[str, Any]:
        rows, tagged = {line.row.key for line in self.lines}, {one.row.key: one.checked.known for one in self.tags}
        tags = Counter(name for known in tagged.values() for name, true in known.items() if true)
        return {"rows": len(rows), "checked": len(tagged), "columns": self.columns, "tags": dict(tags.most_common())}

    def store(self, snapshot: Snapshot, offered: list[str], limit: int) -> tuple[int, int]:
        """Gives how many more rows wait, and how many were tagged. Tags that a row has had before undo nothing."""
        if set(self.sheet.files).intersection(queue.sheet_of(snapshot).files):
            return 0, 0
        rows = queue.with_stored_ids(snapshot, [one.row for one in self.tags])
        histories = snapshot.histories([(row.key, row.content_key) for row in rows])
        new = [
            one
            for one, history in zip(self.tags, histories, strict=True)
            if all(earlier.checked.known != one.checked.known for earlier in history)
        ]
        stored = storing.add(snapshot, new, offered).corrections if new else []
        return queue.add(snapshot, self.sheet, self.lines, limit), len(stored)


def _is_export(table: Table) -> bool:
    """Its `labels` are people's only where the row is `checked`."""
    return set(ADDED_COLUMNS) <= set(table.names)


def _tag_columns(table: Table, options: ReadOptions, expecting: Expecting | None) -> list[str]:
    if options.labels:
        return [] if label_file(table, options.labels) else label_columns(table, options.labels)
    if _is_export(table):
        return _EXPORTED_LABELS.columns
    features = (
        expecting.schema.places if expecting else names_in(",".join(filter(None, [options.text, options.categorical])))
    )
    named = [name for name in table.names if _TAG_HEADER.fullmatch(header_key(name)) and name not in features]
    found = (own_label_columns(expecting, table) if expecting else table.own_labels) or named[:1]
    others = present_columns(table, ",".join(filter(None, [options.ignore, options.id, options.numeric])))
    return [name for name in found if name not in others]


def _for_few_rows(schema: Schema, chunk: Chunk, options: ReadOptions) -> ReadOptions:
    """A few ids or sentences look like categories, and all later rows would be read so."""
    told = names_in(",".join(filter(None, [options.text, options.numeric, options.categorical])))
    guessed = [feature for feature in schema.features if feature.name not in told]
    ids = [one.name for one in guessed if _ID_HEADER.fullmatch(header_key(one.name)) and len(schema.features) > 1]
    categories = (one.name for one in guessed if one.type == "category")
    texts = [name for name in categories if np.mean(list(map(word_count, string_column(chunk, name)))) > 2]
    text = ",".join(filter(None, [options.text, spec_of(texts)])) or None
    return replace(options, id=options.id or spec_of(ids[:1]) or None, text=text)


def guessed_layout(source: Source, options: ReadOptions) -> tuple[Layout, list[Message]]:
    """Of the first rows of a loop that has no model."""
    opened = partial(open_table, dialect=options.dialect, purpose=Purpose(paths=named_paths(options)))
    tables = open_tables(source, opened)
    table, chunk = tables[0], first_chunk(tables)
    tags = _tag_columns(table, options, None)
    if not tags and lacks_header(table, chunk):
        raise missing_header(table, chunk)
    group, moment = (named_column(table, getattr(options, name), name) for name in ("group", "time"))
    others = [*tags, *filter(None, [group, moment]), *(ADDED_COLUMNS if _is_export(table) else ())]
    schema = guessed_input(source, options, others).reader.schema
    if len(chunk) < ROWS_TO_GUESS:
        schema = guessed_input(source, _for_few_rows(schema, chunk, options), others).reader.schema
    likely = [] if tags or options.labels else likely_labels(table, chunk)
    notes: list[Message] = [
        Doubt("No column was taken for tags.", use("if that has them", labels=spec))
        for spec in likely[:1]
        if all(schema.places[name][0].type != "text" for name in names_in(spec) if name in schema.places)
    ]
    schema = replace(schema, passed_over=list(dict.fromkeys([*schema.passed_over, *_EXPORTED_LABELS.columns])))
    labels = LabelLayout(tags, lists=True) if len(tags) == 1 else LabelLayout(tags) if tags else _EXPORTED_LABELS
    return Layout(schema, Reading(table.dialect, labels, saved_options(options), group, moment)), notes


def _records(expecting: Expecting, rows: Rows, ids: Any) -> Iterator[dict[str, Any]]:
    for at, instance in enumerate(as_instances(expecting.schema, rows)):
        yield instance if ids is None else instance | {expecting.schema.id_column or "": ids[at]}


def _lines(kept: KeptInput, keys: list[str], expecting: Expecting, most_rows: int) -> list[Line]:
    lines: list[Line] = []
    most_rows = min(most_rows, MOST_CELLS // len(keys))
    splitting = {expecting.reading.group_column, expecting.reading.time_column}.intersection(keys)
    for section in sections_of(kept.source.tables):
        for part in kept.read(section):
            if len(lines) + len(part.rows) > most_rows:
                cause = f"A file of {len(keys):,} columns may bring at most {most_rows:,} rows to the queue."
                raise RefusedError("too_many_rows", cause, "take a sample of it")
            filled = (dict(zip(keys, part.kept[at], strict=True)) for at in np.flatnonzero(part.filled).tolist())
            for record, own in zip(_records(expecting, part.rows, part.ids), filled, strict=True):
                row = stored_row(expecting, record | {name: own[name] for name in splitting if name})
                lines.append(Line(row, own, is_of_file=True))
    return lines


def _tags(
    source: Source, expecting: Expecting, options: ReadOptions, lines: list[Line], columns: list[str]
) -> Iterator[Correction]:
    """A row whose cells for tags are all blank has not been tagged, unless `unlabelled` says so."""
    spoken = {line.row.key for line in lines if any(not cells.is_missing(line.cells.get(name)) for name in columns)}
    if not spoken and set(columns) <= lines[0].cells.keys() and columns and options.unlabelled != "keep":
        return
    blank = options.blank_labels or ("no" if options.unlabelled == "keep" else "unknown")
    options = replace(options, blank_labels=blank, labels=options.labels or spec_of(columns))
    # Names are stored as they are written, and the catalogue is applied to them in training.
    labels = expecting.reading.labels if expecting.label_names else LabelLayout()
    layout = Layout(
        expecting.schema, replace(expecting.reading, labels=labels, catalogue=NO_CATALOGUE), expecting.label_names
    )
    first = LabelledInput(layout, source, options)
    for _ in first.batches():
        pass
    names = [*layout.label_names, *first.unknown_labels]
    rows, origin = {line.row.key: line.row for line in lines}, f"file {name_of(source)}"
    for batch in LabelledInput(replace(layout, label_names=names), source, options).batches():
        for record, true, known in zip(
            _records(layout, batch.rows, batch.ids), batch.Y, batch.targets.known, strict=True
        ):
            row = stored_row(layout, record)
            if known.any() and (true.any() or row.key in spoken or options.unlabelled == "keep"):
                said = {names[at]: bool(true[at]) for at in np.flatnonzero(true if known.all() else known)}
                checked = CheckedLabels(dict(sorted(said.items())), bool(known.all()), origin)
                yield Correction(rows.get(row.key, row), checked, NO_ANSWER)


def _described(source: ModelInput, lines: list[Line], tag_columns: list[str]) -> list[dict[str, Any]]:
    reader = source.reader
    roles: dict[str | None, str] = {
        column: reader.schema.places[name][0].type for name, column in reader.columns.items()
    }
    roles |= {source.id_column: "id"} | dict.fromkeys(tag_columns, "labels")

    def examples(name: str) -> list[str]:
        texts = (cells.string(line.cells.get(name))[:80] for line in lines[:50])
        return list(islice(dict.fromkeys(filter(None, texts)), 2))

    names = source.tables[0].names
    return [{"name": name, "role": roles.get(name, "ignored"), "examples": examples(name)} for name in names]


def read_file(source: Source, expecting: Expecting, options: ReadOptions, most_rows: int, with_tags: bool) -> Intake:
    kept = KeptInput(ModelInput.at(expecting, source, options.dialect, options.labels), "*")
    table, columns = kept.table, kept.columns([], ())
    lines = _lines(kept, columns.kept_keys, expecting, most_rows)
    if not lines:
        raise table.error("the file has a header but no rows.")
    tag_columns, notes = _tag_columns(table, options, expecting), notes_of(kept.source.tables)
    filled = [name for name in tag_columns if any(not cells.is_missing(line.cells.get(name)) for line in lines)]
    tags = (
        list(_tags(source, expecting, options, lines, tag_columns))
        if with_tags and (tag_columns or options.labels)
        else []
    )
    replaced = {ADDED_COLUMNS[0]}.intersection(tag_columns if with_tags or not filled else ())
    if _is_export(table):
        by_people = {line.row.key for line in lines if cells.string(line.cells["checked"]).casefold() in ("true", "1")}
        tags, replaced = [one for one in tags if one.row.key in by_people], set(ADDED_COLUMNS)
    if filled and not with_tags:
        notes.append(
            Doubt(
                f"The tags in {listed(filled)} were not read.", use("to count them as checked", labels=spec_of(filled))
            )
        )
    if tags and (blank := len({line.row.key for line in lines} - {one.row.key for one in tags})):
        cause = f"Took the tags in {listed(tag_columns or [options.labels])}. Rows with none: {blank:,}, which wait."
        notes.append(Problem(cause, use("if they rightly have none", unlabelled="keep")))
    headers = {key: text for key, text in zip(columns.kept_keys, columns.kept, strict=True) if key not in replaced}
    moments = [key for key in headers if any(isinstance(line.cells[key], date | time) for line in lines)]
    sheet = Sheet(headers, OWN_FORMATS.get(table.dialect.format, "csv"), kept.style([]), moments)
    file = digest([digest_of([source]), asdict(options.dialect), saved_options(options), with_tags])
    described = _described(kept.source, lines, tag_columns)
    lines = [replace(line, cells={key: json_cell(line.cells[key]) for key in headers}) for line in lines]
    return Intake(replace(sheet, files=[file]), lines, tags, notes, described)
