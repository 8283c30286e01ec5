"""Read a file for the queue: each line with its own columns, and the tags that some have already."""

import re
from collections import Counter, deque
from collections.abc import Iterator, Sequence, Set
from dataclasses import asdict, dataclass, field, replace
from datetime import date, time
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from jmllc.core.arrays import slices
from jmllc.data.columns import label_columns, label_file, named_columns, present_columns, string_column
from jmllc.data.data_checks import combination_warning, name_warnings
from jmllc.data.files import Source, digest_of, name_of
from jmllc.data.formats import open_table, open_tables
from jmllc.data.kept_columns import KeptInput
from jmllc.data.label_layouts import lacks_header, likely_labels, missing_header
from jmllc.data.later_data import LabelledInput, ModelInput, own_label_columns, saved_options
from jmllc.data.pool import guessed_input
from jmllc.data.read_options import TAG_HEADER, ReadOptions
from jmllc.data.table import Chunk, Purpose, Table, first_chunk, notes_of
from jmllc.data.training_data import named_paths
from jmllc.data.values import json_cell
from jmllc.errors import Message, NoTagsError, Problem, WarningNote, having, listed, quoted, use
from jmllc.feedback import queue, storing
from jmllc.feedback.catalogue_edits import loop_catalogue, loop_labels
from jmllc.feedback.corrections import CheckedLabels, Correction, LatestLabels, RefusedError, Row
from jmllc.feedback.database import Snapshot
from jmllc.feedback.stored_rows import Forgotten, Line, Sheet, corrections_of, stored_rows
from jmllc.model import cells
from jmllc.model.catalogue import NO_CATALOGUE, Catalogue
from jmllc.model.cells import names_in
from jmllc.model.predictor import Model
from jmllc.model.reading import LabelLayout
from jmllc.model.records import InputSpec, Layout
from jmllc.model.results import GUESSED, LABEL_JOINER, UNANSWERED, OutputFormat, split_names
from jmllc.model.schema import Schema, digest, header_key
from jmllc.model.words import folded, word_count, words_of
from jmllc.options import joined_specs, spec_of

LONGEST_FILE_NAME = 255
ROWS_TO_GUESS = 30
FILE_SOURCE = "file "  # starts a correction's `source` if it came in a file
_ID_HEADER = re.compile(r"(.*\W)?id")
_EXPORTED_LABELS = LabelLayout(["labels"], lists=True, separator=LABEL_JOINER)

MOST_CELLS = 20_000_000
PART_ROWS = 2000  # in one transaction
OWN_FORMATS: dict[str | None, OutputFormat] = {"xlsx": "xlsx", "json": "jsonl", "jsonl": "jsonl"}  # others get CSV


def _tag_columns(table: Table, options: ReadOptions, input_spec: InputSpec | None) -> list[str]:
    """Return the names of a table's columns that hold tags: those that the options name, or else a guess."""
    if options.labels:
        return [] if label_file(table, options.labels) else label_columns(table, options.labels)
    if table.download:
        return table.own_labels
    features = input_spec.schema.places if input_spec else names_in(joined_specs(options.text, options.categorical))
    named = [name for name in table.names if TAG_HEADER.fullmatch(header_key(name)) and name not in features]
    found = (own_label_columns(input_spec, table) if input_spec else table.own_labels) or named[:1]
    others = present_columns(table, joined_specs(options.ignore, options.id, options.numeric, options.weak_labels))
    return [name for name in found if name not in others]


def _for_few_rows(schema: Schema, chunk: Chunk, options: ReadOptions) -> ReadOptions:
    """Return options that treat id-like columns as ids and wordy categories as texts.

    In a few rows, ids and sentences look like categories, and all later rows would be read so.
    """
    told = names_in(joined_specs(options.text, options.numeric, options.categorical))
    guessed = [feature for feature in schema.features if feature.name not in told]
    ids = [one.name for one in guessed if _ID_HEADER.fullmatch(header_key(one.name)) and len(schema.features) > 1]
    categories = (one.name for one in guessed if one.type == "category")
    texts = [name for name in categories if np.mean(list(map(word_count, string_column(chunk, name)))) > 2]
    text = joined_specs(options.text, spec_of(texts))
    return replace(options, id=options.id or spec_of(ids[:1]) or None, text=text)


def guessed_layout(source: Source, options: ReadOptions) -> tuple[Layout, list[Message]]:
    """Infer from its first file how a loop with no model should read rows. Return that layout, with any warnings."""
    opened = partial(open_table, dialect=options.dialect, purpose=Purpose(paths=named_paths(options)))
    tables = open_tables(source, opened)
    table, chunk = tables[0], first_chunk(tables)
    tags = _tag_columns(table, options, None)
    if not tags and not options.weak_labels and lacks_header(table, chunk):
        raise missing_header(table, chunk)
    others = [*tags, *table.added, *present_columns(table, options.weak_labels)]
    shared = [name for name in table.names if name in table.shared and name not in others]
    others += shared
    guessed, reading = guessed_input(source, options, others)
    schema = guessed.reader.schema
    if len(chunk) < ROWS_TO_GUESS:
        schema = guessed_input(source, _for_few_rows(schema, chunk, options), others)[0].reader.schema
    likely = [] if tags or options.labels or options.weak_labels else likely_labels(table, chunk)
    notes: list[Message] = [
        WarningNote("No column was taken for tags.", use("if that has them", labels=spec))
        for spec in likely[:1]
        if all(schema.places[name][0].type != "text" for name in names_in(spec) if name in schema.places)
    ]
    if set(shared).difference(present_columns(table, options.ignore)):
        notes.append(WarningNote(f"Columns that share a name are not read: {listed(shared)}.", "to use one, rename it"))
    schema = replace(schema, passed_over=list(dict.fromkeys([*schema.passed_over, *_EXPORTED_LABELS.columns])))
    labels = LabelLayout(tags, lists=len(tags) == 1) if tags else _EXPORTED_LABELS
    return Layout(schema, replace(reading, labels=labels)), notes


class Taken(NamedTuple):
    """How many rows were queued and checked by storing a file, with notes for the user."""

    queued: int  # how many more rows wait
    checked: int
    notes: list[Message]


@dataclass(frozen=True)
class Intake:
    """Rows that have been read for the queue, with the tags that came with them, before they are stored."""

    sheet: Sheet
    lines: list[Line]
    tags: list[Correction] = field(default_factory=list)  # that people gave
    weak: list[Correction] = field(default_factory=list)
    notes: list[Message] = field(default_factory=list)
    columns: list[dict[str, Any]] = field(default_factory=list)  # a table's, each with its role and some cells
    guesses_ids: bool = False  # whether the id column was guessed, and not named by the user
    unchecked: Set[str] = frozenset()  # of a download: the keys of the rows that were not checked when it was made
    shown: dict[str, set[str]] | None = None  # of a download: the labels that people had given each answered row
    seen: Counter[str] = field(default_factory=Counter)  # the keys of the lines that earlier parts have stored

    def for_database(self, snapshot: Snapshot, replaces: bool = False) -> "Intake":
        """Return the intake as it is to be stored, beside or in place of the queue's rows, given all that is stored."""
        return self._without_withdrawn(snapshot)._with_distinct_rows(snapshot, replaces)

    def _without_withdrawn(self, snapshot: Snapshot) -> "Intake":
        """Leave out the forgotten rows and the retracted or deleted answers that an old download brings."""
        if self.shown is None:
            return self
        forgotten = Forgotten.of(snapshot)
        gone = {line.row.key for line in self.lines if forgotten.has(line.row)}
        gone.difference_update(queue.with_keys(snapshot, gone))
        undone = {one.row.key for one in storing.selected(snapshot, retracted=True)}.union(snapshot.note("undone", []))
        shown = self.shown
        unedited = [one.row for one in self.tags + self.weak if shown.get(one.row.key) == one.checked.true]
        as_stored = zip(unedited, queue.with_stored_ids(snapshot, unedited), strict=True)
        withdrawn = gone | {row.key for row, stored in as_stored if stored.key in undone}
        notes = [f"Left out forgotten rows: {len(gone):,}."] if gone else []
        return replace(
            self,
            lines=[line for line in self.lines if line.row.key not in gone],
            tags=[one for one in self.tags if one.row.key not in withdrawn],
            weak=[one for one in self.weak if one.row.key not in withdrawn],
            notes=[*self.notes, *notes],
        )

    def _with_distinct_rows(self, snapshot: Snapshot, replaces: bool) -> "Intake":
        """Drop a guessed id from rows that share it with a different row, so that their content identifies them.

        This happens when sheets number their rows anew, or an order has several comments. If only a few rows differ
        from the stored ones, each is taken for an edit, unless it is another row's copy or has mostly other words.
        """
        rows = [line.row for line in self.lines if line.row.id is not None] if self.guesses_ids else []
        firsts = {row.key: row for row in reversed(rows)}
        histories = snapshot.histories([(key, "") for key in firsts])
        stored = {history[-1].row.key: history[-1].row for history in histories if history}
        stored |= {key: line.row for key, line in queue.with_keys(snapshot, () if replaces else firsts).items()}
        texts = [column["feature"] for column in self.columns if column["role"] == "text"]

        def differ(one: Row, other: Row) -> bool:
            return any(one.features.get(name) != other.features.get(name) for name in texts or one.features)

        def is_unlike(*pair: Row) -> bool:
            whole = (" ".join(row.features.get(name) or "" for name in texts) for row in pair)
            one, other = (set(words_of(folded(text))) for text in whole)
            return len(one & other) < min(len(one), len(other)) / 2

        changed = {key for key in firsts.keys() & stored.keys() if differ(firsts[key], stored[key])}
        contents = {row.content_key for row in stored.values()}
        others = {key for key in changed if firsts[key].content_key in contents or is_unlike(firsts[key], stored[key])}
        reused = changed if len(changed) > max(1, len(stored) / 2) else others
        clashing = {(row.key, row.content_key) for row in rows if row.key in reused or differ(row, firsts[row.key])}
        if not clashing:
            return self

        def apart(holders: list[Any]) -> list[Any]:
            """Return lines or corrections, with no id in the rows that clash."""
            return [
                replace(one, row=replace(one.row, id=None)) if (one.row.key, one.row.content_key) in clashing else one
                for one in holders
            ]

        name = next(column["name"] for column in self.columns if column["role"] == "id")
        cause = (
            f"{having(len(clashing), 'row')} the {quoted(name)} of a different row. Each is kept as a row of its own."
        )
        return replace(
            self,
            lines=apart(self.lines),
            tags=apart(self.tags),
            weak=apart(self.weak),
            notes=[*self.notes, WarningNote(cause, use("if they are the same rows, edited", id=spec_of([name])))],
        )

    def preview(self) -> dict[str, Any]:
        """Return what a dry run reports: the numbers of rows and checked rows, the columns, and each tag's count."""
        rows = {line.row.key for line in self.lines}
        tagged = {one.row.key: one.checked.known for one in self.tags}
        tags = Counter(name for known in tagged.values() for name, true in known.items() if true)
        return {"rows": len(rows), "checked": len(tagged), "columns": self.columns, "tags": dict(tags.most_common())}

    def _is_repeat(self, snapshot: Snapshot) -> bool:
        return bool(set(self.sheet.files).intersection(queue.sheet_of(snapshot).files))

    def in_parts(self, snapshot: Snapshot, limit: int) -> list["Intake"]:
        """Divide the intake into parts that are stored in turn, so that other writers need not wait for all of it.

        One that the limit might refuse stays whole. Only the last part marks the file as taken in.
        """
        counts = queue.counts(snapshot)
        most_unchecked = counts.total() - counts["checked"] + len(self.lines) - len({one.row.key for one in self.tags})
        if len(self.lines) <= PART_ROWS or most_unchecked > limit or self._is_repeat(snapshot):
            return [self]
        bare = replace(self, sheet=replace(self.sheet, files=[]), lines=[], tags=[], weak=[])
        # The tags stay together, since each full list denies the labels of the others.
        parts = [replace(bare, tags=self.tags)] if self.tags else []
        parts += [replace(bare, lines=self.lines[part]) for part in slices(len(self.lines), PART_ROWS)]
        parts += [replace(bare, weak=self.weak[part]) for part in slices(len(self.weak), PART_ROWS)]
        return [*parts[:-1], replace(parts[-1], sheet=self.sheet)]

    def store(self, snapshot: Snapshot, model: Model | None, limit: int, named: Sequence[str] = ()) -> Taken:
        """Queue the rows and store their tags. `named` are labels that the database and the model do not know yet.

        Tags that a row has had before are not stored again, unless someone typed them over its current ones. Nor do
        those of a download replace an answer that its author has not seen, unless that came in a file too.
        """
        is_repeat = self._is_repeat(snapshot)
        if is_repeat and self.shown is None:
            return Taken(0, 0, [])
        catalogue = loop_catalogue(snapshot, model)
        offered = [*loop_labels(snapshot, model, catalogue), *named]
        since = snapshot.labels().by(catalogue).since
        if self.weak and not is_repeat:
            storing.add(snapshot, self.weak, offered, catalogue)
        rows = queue.with_stored_ids(snapshot, [one.row for one in self.tags])
        histories = snapshot.histories([(row.key, row.content_key) for row in rows])
        shown = self.shown or {}
        new = []
        outdated = 0
        for one, history in zip(self.tags, histories, strict=True):
            key = one.row.key
            now = set(LatestLabels.of(history, catalogue).true)
            differs = bool(history) and one.checked.by(catalogue).true != now
            is_typed_over = differs and key in shown and set(catalogue.applied(shown[key])) == now
            covered = offered if key in self.unchecked else []
            is_outdated = differs and self.shown is not None
            is_overtaken = is_outdated and not (history[-1].checked.source or "").startswith(FILE_SOURCE)
            is_news = not is_overtaken and not _was_said(one.checked, history, catalogue, since, covered)
            if not is_repeat and (is_typed_over or is_news):
                new.append(one)
            elif is_outdated:
                outdated += 1
        cause = f"{having(outdated, 'row')} had other answers since this file was downloaded, and those stand."
        notes: list[Message] = [Problem(cause, "to change them, edit a new download")] if outdated else []
        stored = storing.add(snapshot, new, offered, catalogue).corrections if new else []
        queued = 0 if is_repeat else queue.add(snapshot, self.sheet, self.lines, limit, self.seen)
        return Taken(queued, len(stored), notes)


def _was_said(
    checked: CheckedLabels, history: list[Correction], catalogue: Catalogue, since: dict[str, int], covered: list[str]
) -> bool:
    """Return whether a row has had these answers at some time. A full list must then have had the `covered` labels."""
    said = checked.by(catalogue) if history else checked
    latest = LatestLabels()
    for earlier in history:
        latest.add(earlier.number, earlier.checked.by(catalogue))
        if not all(latest.truth(name, since) == true for name, true in said.known.items()):
            continue
        answers_all = bool(latest.whole_at) and all(latest.truth(name, since) is not None for name in covered)
        if not said.whole or (answers_all and said.known.keys() >= set(latest.true)):
            return True
    return False


def _lines(kept: KeptInput, keys: list[str], input_spec: InputSpec, most_rows: int) -> list[Line]:
    lines: list[Line] = []
    most_rows = min(most_rows, MOST_CELLS // len(keys))
    splitting = {input_spec.reading.group_column, input_spec.reading.time_column}.intersection(keys)
    for part in kept:
        if len(lines) + len(part.rows) > most_rows:
            cause = f"A file of {len(keys):,} columns may bring at most {most_rows:,} rows to the queue."
            raise RefusedError("too_many_rows", cause, "take a sample of it")
        filled = [dict(zip(keys, part.kept[at], strict=True)) for at in np.flatnonzero(part.filled).tolist()]
        others = {name: [own[name] for own in filled] for name in splitting if name}
        rows = stored_rows(input_spec, part.rows, part.ids, others)
        lines += (Line(row, own, is_of_file=True) for row, own in zip(rows, filled, strict=True))
    return lines


def _tags(
    source: Source, input_spec: InputSpec, options: ReadOptions, lines: list[Line], columns: list[str], is_own: bool
) -> Iterator[Correction]:
    """Yield a correction for each row of a file that has been tagged.

    A row whose tag cells are all blank has not been tagged, unless `unlabelled` says so. In a sheet or a download of
    our own, the reader already knows which rows have been.
    """
    tagged_keys = {
        line.row.key for line in lines if is_own or any(not cells.is_missing(line.cells.get(name)) for name in columns)
    }
    if not tagged_keys and set(columns) <= lines[0].cells.keys() and columns and options.unlabelled != "keep":
        return
    blank = options.blank_labels or ("no" if options.unlabelled == "keep" else "unknown")
    options = replace(options, blank_labels=blank, labels=options.labels or spec_of(columns), weak_labels=None)
    # Names are stored as they are written, and the catalogue is applied to them in training.
    labels = input_spec.reading.labels if input_spec.label_names else LabelLayout()
    layout = Layout(
        input_spec.schema, replace(input_spec.reading, labels=labels, catalogue=NO_CATALOGUE), input_spec.label_names
    )
    first = LabelledInput(layout, source, options)
    try:
        deque(first.batches(), maxlen=0)
    except NoTagsError:
        return
    layout = replace(layout, label_names=[*layout.label_names, *first.unknown_labels])
    rows = {(line.row.key, line.row.content_key): line.row for line in lines}
    for batch in LabelledInput(layout, source, options).batches():
        for one in corrections_of(layout, batch, FILE_SOURCE + name_of(source)):
            if one.checked.true or one.row.key in tagged_keys or options.unlabelled == "keep":
                yield replace(one, row=rows.get((one.row.key, one.row.content_key), one.row))


def _tag_warnings(tags: list[Correction], options: ReadOptions) -> list[WarningNote]:
    """Return the warnings about a file's tags that training would give, since training will not see the file."""
    counts = Counter(name for one in tags for name, true in one.checked.known.items() if true)
    warnings = combination_warning(counts, options.label_separator) + name_warnings(list(counts))
    if partial := sum(not one.checked.whole for one in tags):
        cause = (
            f"{having(partial, 'row')} only some tags filled in. Those are learned, and the rest are left to the model."
        )
        warnings.append(WarningNote(cause))
    return warnings


def _described(source: ModelInput, lines: list[Line], tag_roles: dict[str, str]) -> list[dict[str, Any]]:
    reader = source.reader
    features = {column: name for name, column in reader.columns.items()}
    roles: dict[str | None, str] = {column: reader.schema.places[name][0].type for column, name in features.items()}
    roles |= [(source.id_column, "id"), *tag_roles.items()]

    def examples(name: str) -> list[str]:
        texts = (cells.string(line.cells.get(name))[:80] for line in lines[:50])
        return list(islice(dict.fromkeys(filter(None, texts)), 2))

    names = source.tables[0].names
    return [
        {"name": name, "role": roles.get(name, "ignored"), "feature": features.get(name), "examples": examples(name)}
        for name in names
    ]


def _shown(lines: list[Line], columns: dict[str, str]) -> dict[str, set[str]]:
    """Return the labels that people had given each answered row when a download was made, by the row's key.

    A checked row has no guess, and its `accepted` column repeats its labels. One that is checked in part says which
    labels are unanswered.
    """

    def names(line: Line, field: str) -> set[str]:
        cell = line.cells.get(columns.get(field, ""))
        return set(cell if isinstance(cell, list) else split_names(cells.string(cell)))

    if not columns.keys() >= {GUESSED, "accepted"}:
        return {}
    answered = (line for line in lines if not line.cells.get(columns[GUESSED]) or names(line, UNANSWERED))
    return {line.row.key: names(line, "accepted") - names(line, UNANSWERED) for line in answered}


def read_file(
    source: Source, input_spec: InputSpec, options: ReadOptions, most_rows: int, with_tags: bool, name: str = ""
) -> Intake:
    """Read up to `most_rows` rows of a file for the queue, and refuse a longer one.

    Its tags become corrections if `with_tags` is true, or if the file is a download of the queue.
    """
    kept = KeptInput(ModelInput.at(input_spec, source, options.dialect, options.labels), "*")
    table = kept.table
    columns = kept.columns([], ())
    lines = _lines(kept, columns.kept_keys, input_spec, most_rows)
    if not lines:
        raise table.error("the file has a header but no rows.")
    tag_columns = _tag_columns(table, options, input_spec)
    notes = notes_of(kept.source.tables)
    weak_columns = named_columns(table, options.weak_labels, "weak_labels")
    if set(tag_columns).intersection(weak_columns):
        raise table.error("one column cannot hold both the checked tags and the weak ones.")
    with_tags = with_tags or bool(table.download)
    if features := [name for name in (*tag_columns, *weak_columns) if name in kept.source.reader.columns.values()]:
        raise table.error(f"{quoted(features[0])} is a column that the model reads, so it cannot hold the tags.")
    filled = [name for name in tag_columns if any(not cells.is_missing(line.cells.get(name)) for line in lines)]
    tags = []
    if with_tags and (tag_columns or options.labels):
        tags = list(_tags(source, input_spec, options, lines, tag_columns, bool(table.added)))
    weak = []
    if weak_columns:
        said = _tags(source, input_spec, replace(options, labels=None, unlabelled=None), lines, weak_columns, False)
        weak = [replace(one, checked=replace(one.checked, weak=True)) for one in said]
    replaced = {*table.download.values()} or {"labels"}.intersection(tag_columns if with_tags or not filled else ())
    guesses = table.download.get(GUESSED, "")
    unchecked = {line.row.key for line in lines if line.cells.get(guesses)}
    shown = _shown(lines, table.download) if table.download else None
    if filled and not with_tags:
        hint = use("to count them as checked", labels=spec_of(filled))
        notes.append(WarningNote(f"The tags in {listed(filled)} were not read.", hint))
    if tags and not table.download:
        if blank := len({line.row.key for line in lines} - {one.row.key for one in tags}):
            taken = listed(tag_columns or [options.labels])
            cause = f"Took the tags in {taken}. Rows with none: {blank:,}, which wait."
            notes.append(Problem(cause, use("if they rightly have none", unlabelled="keep")))
        notes += _tag_warnings(tags, options)
    headers = {key: text for key, text in zip(columns.kept_keys, columns.kept, strict=True) if key not in replaced}
    kinds = {key: {type(line.cells[key]) for line in lines} for key in headers}
    moments = [key for key in headers if any(issubclass(kind, date | time) for kind in kinds[key])]
    notation = kept.source.reader.notation
    ways: dict[str, str | None] = {"number": notation.decimal, "date": notation.date_order}
    sheet = Sheet(
        headers,
        OWN_FORMATS.get(table.dialect.format, "csv"),
        kept.style([]),
        moments,
        files=[digest([digest_of([source]), asdict(options.dialect), saved_options(options), with_tags])],
        weak_labels=spec_of(weak_columns) or None,
        names=[name[:LONGEST_FILE_NAME]] if name else [],
        notation={one.name: way for one in input_spec.schema.numeric if (way := ways.get(one.type))},
    )
    described = _described(
        kept.source, lines, dict.fromkeys(tag_columns, "labels") | dict.fromkeys(weak_columns, "weak_labels")
    )
    not_text = [key for key in headers if kinds[key] != {str}]
    for line in lines:
        line.cells.update({key: json_cell(line.cells[key]) for key in not_text})
        for key in replaced:
            line.cells.pop(key, None)
    return Intake(sheet, lines, tags, weak, notes, described, not options.id, unchecked, shown)
