"""Read a file for a model that is already trained, the way its training data was read."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np

from jmllc.data.columns.conversion import Notation, RowReader, string_column
from jmllc.data.columns.roles import is_index
from jmllc.data.columns.selection import label_columns, label_file, present_columns
from jmllc.data.dataset import Batch
from jmllc.data.files.file import File
from jmllc.data.files.source import Source
from jmllc.data.formats.headers import LaidOutTable
from jmllc.data.formats.opening import open_tables
from jmllc.data.formats.table import OWN_NAMES, Chunk, Purpose, Table, first_chunk, notes_of
from jmllc.data.labels.census import OTHER_COLUMNS, LabelCensus
from jmllc.data.labels.flags import is_label_column
from jmllc.data.labels.label_set import row_notes
from jmllc.data.labels.layouts import label_reader
from jmllc.data.options import ReadOptions
from jmllc.data.reading.remembered import for_later_file, open_as_trained
from jmllc.data.rows.labelled import LabelledSource, Lines
from jmllc.data.rows.repeats import settled
from jmllc.data.rows.sources import labelled_source, with_blanks_settled, with_label_file
from jmllc.errors import NoTagsError, listed, nearest
from jmllc.model.inputs.layout import Expecting
from jmllc.model.inputs.lists import names_in
from jmllc.model.inputs.reading import Dialect, LabelLayout
from jmllc.model.inputs.schema import Feature, Schema, cut_text_warnings, matched_columns
from jmllc.model.inputs.spelling import likeness
from jmllc.problems import Cure, Message, quoted, use


def open_for(model: Expecting, file: File, given: Dialect, labels: str | None = None) -> Table:
    schema = model.schema
    purpose = Purpose("test", schema, paths=(*schema.paths, *schema.other_names, *names_in(labels or "")))
    return open_as_trained(file, given, model.reading.dialect, purpose, partial(_feature_columns, schema))


def _likely_column(feature: Feature, table: Table, spare: set[str]) -> str | None:
    """A text is known better by its length than by its name."""
    if feature.type == "text" and (chunk := next(table.chunks(), None)):
        lengths = {
            name: len("".join(string_column(chunk.head(100), name))) for name in spare.intersection(chunk.columns)
        }
        longest = max(sorted(lengths), key=lengths.__getitem__, default=None)
        return (
            nearest(feature.name, (name for name in lengths if 2 * lengths[name] >= lengths[longest or name]))
            or longest
        )
    return nearest(feature.name, spare)


def _feature_columns(schema: Schema, table: Table) -> dict[str, str]:
    columns = matched_columns(schema.names, table.names)
    if repeated := sorted(table.shared.intersection(columns.values())):
        raise table.error(f"duplicate column names: {listed(repeated)}.", OWN_NAMES)
    if table.nameless and len(columns) < len(schema.names):
        places = table.names if table.dialect.no_header else table.matrix_names
        positional = [name for name in places if name not in table.own_labels]
        if len(positional) != len(schema.names) or not (schema.plain_numbers or table.dialect.no_header):
            raise table.error(f"it has {len(positional):,} features, but the model takes {len(schema.names):,}.")
        return dict(zip(schema.names, positional, strict=True))
    absent = [f.name for f in schema.features if f.name not in columns and not (columns and schema.may_omit(f))]
    if absent:
        alike = _likely_column(schema.places[absent[0]][0], table, set(table.names) - set(columns.values()))
        cures: list[Cure | str] = (
            [f"if the column {quoted(alike)} is meant, rename it to {quoted(absent[0])}"] if alike else []
        )
        if not columns and isinstance(table, LaidOutTable) and not matched_columns(schema.other_names, table.names):
            fits, when = len(table.names) == len(schema.names), "if the first row is data"
            cures.append(use(when, no_header=True) if fits else f"{when}, add a header above it")
        raise table.error(f"the model needs columns that are missing: {listed(absent)}.", *cures)
    return columns


@dataclass(frozen=True)
class ModelInput:
    """Tables whose columns have been matched to a model's."""

    tables: list[Table]
    reader: RowReader
    id_column: str | None
    unknown: list[str]  # columns that the model has never met

    @classmethod
    def of(cls, model: Expecting, tables: list[Table]) -> Self:
        table, schema = tables[0], model.schema
        columns, others = _feature_columns(schema, table), matched_columns(schema.other_names, table.names)
        dialect = table.dialect
        notation = Notation(dialect.decimal, dialect.date_order, dialect.delimiter, model.reading.dialect)
        others = {name: column for name, column in others.items() if column not in columns.values()}
        known = {*columns.values(), *others.values(), *table.paths.values(), *table.added}
        unknown = [name for name in table.names if name not in known]
        return cls(tables, RowReader(schema, columns, notation), others.get(schema.id_column or ""), unknown)

    @classmethod
    def at(cls, model: Expecting, source: Source, dialect: Dialect, labels: str | None = None) -> Self:
        return cls.of(model, open_tables(source, lambda file: open_for(model, file, dialect, labels)))

    @property
    def notes(self) -> list[Message]:
        ignored = [f"Ignored columns that the model does not use: {listed(self.unknown)}."] if self.unknown else []
        return [*notes_of(self.tables), *ignored]

    def ids(self, chunk: Chunk) -> list[Any] | None:
        return chunk.column(self.id_column).to_pylist() if self.id_column else None


def own_label_columns(model: Expecting, table: Table) -> list[str]:
    """The model's own, with any more that the globs of its training find here."""
    if table.download:
        return table.own_labels
    before, spec = model.reading.labels, model.reading.options.get("labels") or ""
    globs = present_columns(table, ",".join(item for item in spec.split(",") if "*" in item))
    lists = {*matched_columns(before.list_columns, table.names).values()}
    # Beside a list, a column that happens to be named like one of its labels is not read.
    catalogue = model.reading.catalogue
    wanted = [*before.flags, *catalogue.applied(before.flags)] if lists else model.label_names
    old = (name for name in catalogue.changed(table.names) if not set(wanted).isdisjoint(catalogue.current(name)))
    flags = [*matched_columns(dict.fromkeys(wanted), table.names).values(), *old]
    found = {*lists, *flags, *(globs if lists else ())}
    return [name for name in table.names if name in found and name not in model.schema.places] or label_columns(
        table, None
    )


class LabelledInput:
    """A file with true labels, to judge a model by."""

    def __init__(self, model: Expecting, source: Source, options: ReadOptions) -> None:
        self.source, self.label_names = ModelInput.at(model, source, options.dialect, options.labels), model.label_names
        self.options, self.census = for_later_file(options, model.reading), LabelCensus()
        self._long_texts = 0
        self._key = likeness if self.options.merge_labels else str
        sources = with_blanks_settled(self._sources(model))
        self._repeats = settled(sources, list(self.source.reader.columns), id_is_sure=False)
        self._rows, before = self._repeats.sources[0], model.reading.labels
        self._apart = set(before.apart) if before.lists else set()
        if self._apart:  # this file's lists may name them after all
            for _ in self._lines(sources[-1], census := LabelCensus()):
                self._apart -= census.in_lists

    def _sources(self, model: Expecting) -> list[LabelledSource]:
        tables, options, before = self.source.tables, self.options, model.reading.labels
        table, chunk = tables[0], first_chunk(tables)
        path = label_file(table, options.labels)
        columns = (
            [] if path else label_columns(table, options.labels) if options.labels else own_label_columns(model, table)
        )
        if not columns and not path and not (path := label_file(table, model.reading.options.get("labels"))):
            wanted = listed(before.columns or model.label_names)
            raise table.error(f"the label columns are missing: {wanted}.", OTHER_COLUMNS)
        reader = label_reader(table, chunk, columns, options, before, model.label_names)
        if columns and not reader.layout.lists:
            present = set(map(self._key, reader.flag_names))
            absent = [name for name in model.label_names if self._key(name) not in present]
            if absent and not (reader.layout.has_unknowns or before.partial or before.apart):
                cure = use("if nobody has checked them here", blank_labels="unknown")
                raise table.error(f"there is no column for the labels {listed(absent)}.", cure)
            extra = [name for name in self.source.unknown if name not in columns and is_label_column(chunk, name)]
            reader = label_reader(table, chunk, columns + extra, options, before, model.label_names)
        rows = labelled_source(tables, reader, options)
        id_column = None if is_index(self.source.id_column or "") else self.source.id_column
        rows = replace(rows, columns=self.source.reader.columns, id_column=id_column)
        return with_label_file(rows, path, options, before, model.label_names) if path else [rows]

    @property
    def layout(self) -> LabelLayout:
        return self._rows.reader.layout

    @staticmethod
    def _lines(source: LabelledSource, census: LabelCensus) -> Iterator[Lines]:
        return (lines for section in source.sections for lines in source.lines(section, census))

    def batches(self) -> Iterator[Batch]:
        """Rows and their true labels. `census` is complete once these are exhausted."""
        self.census, self._long_texts = LabelCensus(), 0
        for section in self._rows.sections:
            for lines in self._rows.rows(section, self.census):
                ids = np.array(self.source.ids(lines.chunk), object) if self.source.id_column else None
                targets = lines.said.targets(self.label_names, self._apart, self._key)
                rows = self.source.reader.read(lines.chunk)
                self._long_texts += self.source.reader.schema.long_texts(rows)
                yield Batch(rows, targets, lines.positions, ids)
        self.census.check()
        if not self.census.rows:
            table = self.source.tables[0]
            raise NoTagsError("no rows are left to evaluate.", place=table.place(), notes=table.notes)

    @property
    def unknown_labels(self) -> dict[str, int]:
        """The labels that the file has and the model lacks, with their numbers of rows."""
        known, names = set(map(self._key, self.label_names)), {**self.census.flagged, **self.census.positives}
        return {name: self.census.positives[name] for name in names if self._key(name) not in known}

    @property
    def notes(self) -> list[Message]:
        repeats, cut = self._repeats, cut_text_warnings(self._long_texts)
        return [*self.source.notes, *repeats.notes, *repeats.warnings, *row_notes(self.census, self.options), *cut]
