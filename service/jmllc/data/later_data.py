"""Read a file for a model that is already trained, the way its training data was read."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Protocol, Self

import numpy as np

from jmllc.core.targets import Targets
from jmllc.data.columns.conversion import Notation, RowReader
from jmllc.data.columns.selection import label_columns
from jmllc.data.dataset import Batch
from jmllc.data.files import File
from jmllc.data.labels.label_set import label_layout, row_notes
from jmllc.data.labels.reader import LabelCensus, flag, holds_flags, read_labels
from jmllc.data.options import ReadOptions
from jmllc.data.source import ENDINGS, Source, ending, open_table, open_tables
from jmllc.data.table import Chunk, Purpose, Table, first_chunk, notes_of, sections_of
from jmllc.errors import InputError, listed, nearest, quoted
from jmllc.model.inputs.reading import Dialect, Reading
from jmllc.model.inputs.schema import Schema, matched_columns


class Expecting(Protocol):
    """A model, or the dataset that one is about to be trained on."""

    @property
    def schema(self) -> Schema: ...

    @property
    def reading(self) -> Reading: ...

    @property
    def label_names(self) -> list[str]: ...


def open_for(model: Expecting, file: File, given: Dialect) -> Table:
    """A file speaks for itself where it can. Where it cannot, it is read as the training file was."""
    trained, errors = model.reading.dialect, []

    def taking(*names: str) -> Dialect:
        return replace(given, **{name: getattr(trained, name) for name in names if getattr(given, name) is None})

    same_format = (given.format or ENDINGS.get(ending(file.name), trained.format)) == trained.format
    fixed = ["index_base", "width", *(["no_quotes"] if same_format else [])]
    as_trained = taking(*fixed, "sheet", "format", "encoding", "delimiter", "header_row")
    for dialect in dict.fromkeys([taking(*fixed, "sheet"), taking(*fixed), taking(*fixed, "encoding"), as_trained]):
        try:
            table = open_table(file, dialect, Purpose("test", model.schema))
            _feature_columns(model.schema, table)
            if dialect.encoding != as_trained.encoding and table.unit == "line":  # the first odd byte can lie anywhere
                for section in sections_of([table]):
                    deque(section.chunks(), maxlen=0)
            return table
        except InputError as error:
            errors.append(error)
    raise errors[0]


def _feature_columns(schema: Schema, table: Table) -> dict[str, str]:
    columns = matched_columns(schema.names, table.names)
    if repeated := sorted(table.shared.intersection(columns.values())):
        raise table.error(f"duplicate column names: {listed(repeated)}. Give each column its own name.")
    if table.nameless and len(columns) < len(schema.names):
        positional = [name for name in table.matrix_names if name not in table.own_labels]
        if len(positional) != len(schema.names) or not schema.plain_numbers:
            raise table.error(f"it has {len(positional):,} features, but the model takes {len(schema.names):,}.")
        return dict(zip(schema.names, positional, strict=True))
    absent = [f.name for f in schema.features if f.name not in columns and not (columns and schema.may_omit(f))]
    if absent:
        alike = nearest(absent[0], set(table.names) - set(columns.values()))
        cure = f" If the column {quoted(alike)} is meant, rename it to {quoted(absent[0])}." if alike else ""
        raise table.error(f"the model needs columns that are missing: {listed(absent)}.{cure}")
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
        notation = Notation(
            table.dialect.decimal, table.dialect.date_order, table.dialect.delimiter, model.reading.dialect
        )
        known = {*columns.values(), *others.values()}
        unknown = [name for name in table.names if name not in known]
        return cls(tables, RowReader(schema, columns, notation), others.get(schema.id_column or ""), unknown)

    @classmethod
    def at(cls, model: Expecting, source: Source, dialect: Dialect) -> Self:
        return cls.of(model, open_tables(source, lambda file: open_for(model, file, dialect)))

    @property
    def notes(self) -> list[str]:
        ignored = [f"Ignored columns that the model does not use: {listed(self.unknown)}."] if self.unknown else []
        return [*notes_of(self.tables), *ignored]

    def ids(self, chunk: Chunk) -> list[Any] | None:
        return chunk.column(self.id_column).to_pylist() if self.id_column else None


def _is_label(chunk: Chunk, name: str) -> bool:
    return holds_flags(chunk, name) and any(flag(cell) >= 0 for cell in chunk.column(name).unique().to_pylist())


class LabelledInput:
    """A file with true labels, to judge a model by."""

    def __init__(self, model: Expecting, source: Source, options: ReadOptions) -> None:
        self.source, self.label_names = ModelInput.at(model, source, options.dialect), model.label_names
        table, before = self.source.tables[0], model.reading.labels
        chunk = first_chunk(self.source.tables)
        columns = label_columns(table, options.labels) if options.labels else []
        for names in (before.columns if before.lists else [], model.label_names):
            columns = columns or list(matched_columns(names, table.names).values())
        columns = columns or label_columns(table, None)
        if not columns:
            wanted = listed(before.columns or model.label_names)
            raise table.error(f"the label columns are missing: {wanted}. If they are called otherwise, use --labels.")
        self.layout = label_layout(table, chunk, columns, options, before)
        if before.lists and len(columns) == 1:
            self.layout = replace(self.layout, lists=True)
        if not self.layout.lists:
            found = matched_columns(model.label_names, columns)
            if absent := [name for name in model.label_names if name not in found]:
                raise table.error(f"there is no column for the labels {listed(absent)}.")
            extra = [name for name in self.source.unknown if name not in columns and _is_label(chunk, name)]
            self.label_names, self.layout = list(found.values()), replace(self.layout, columns=columns + extra)
        # A separator that the user names is final; otherwise the model's own labels help to find the file's.
        self.whole_names = frozenset(() if options.label_separator else self.label_names)
        self.census = LabelCensus()

    def batches(self) -> Iterator[Batch]:
        """Rows and their true labels. `census` is complete once these are exhausted."""
        self.census = LabelCensus()
        for section in sections_of(self.source.tables):
            for chunk, positions in section.chunks():
                labelled = read_labels(chunk, self.layout, self.census, self.whole_names)
                if labelled.kept.any():
                    chunk = chunk.take(np.flatnonzero(labelled.kept))
                    ids = np.array(self.source.ids(chunk), object) if self.source.id_column else None
                    targets = Targets.of(labelled.matrix(self.label_names))
                    yield Batch(self.source.reader.read(chunk), targets, positions[labelled.kept], ids)
        self.census.check(self.layout)
        if not self.census.rows:
            raise self.source.tables[0].error("no rows are left to evaluate.")

    @property
    def unknown_labels(self) -> dict[str, int]:
        """The labels that the file has and the model lacks, with their numbers of rows."""
        known = set(self.label_names)
        return {name: count for name, count in self.census.positives.items() if name not in known}

    @property
    def notes(self) -> list[str]:
        return [*self.source.notes, *row_notes(self.census, self.layout)]
