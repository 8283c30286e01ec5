"""Read a user's file for training: find its labels, type its columns, and say what was done."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import accumulate
from pathlib import Path
from typing import Literal

import numpy as np

from jmllc.core.arrays import Array, is_sparse
from jmllc.data.columns import Notation, RowReader, numeric_column, string_column
from jmllc.data.dataset import Batch, Dataset
from jmllc.data.formats.headers import UNNAMED
from jmllc.data.inference import SetAside, guess
from jmllc.data.labels import LabelCensus, holds_flags, read_labels
from jmllc.data.selection import label_columns, named_column, named_columns, unnamed_labels
from jmllc.data.source import Map, digest_of, open_table, open_tables
from jmllc.data.survey import Section, Survey, sample_size, sections_of, survey_section
from jmllc.data.table import Chunk, Purpose, Table
from jmllc.errors import InputError, listed, quoted
from jmllc.model.model import Model
from jmllc.model.reading import Dialect, LabelLayout, Reading
from jmllc.model.schema import MOST_LABELS, Feature, FeatureType, Schema, matched_columns

FEW_POSITIVES = 5


@dataclass(frozen=True)
class ReadOptions:
    """What the user said about the file. Column options are comma-separated names or globs."""

    dialect: Dialect = field(default_factory=Dialect)
    labels: str | None = None
    label_separator: str | None = None
    blank_labels: Literal["no", "drop"] | None = None
    unlabelled: Literal["keep", "drop"] | None = None
    min_label_count: int = 0
    id: str | None = None
    ignore: str | None = None
    numeric: str | None = None
    categorical: str | None = None
    text: str | None = None
    group: str | None = None
    time: str | None = None


def label_layout(
    table: Table, chunk: Chunk, columns: list[str], options: ReadOptions, before: LabelLayout
) -> LabelLayout:
    """The layout of `columns`, by the options or else as it was `before`."""
    libsvm = table.dialect.format == "libsvm"
    separator = "," if libsvm else options.label_separator or before.separator
    lists = len(columns) == 1 and (separator is not None or not holds_flags(chunk, columns[0]))
    if (
        lists
        and not separator
        and sum(1 for value in chunk.column(columns[0]).to_pylist() if value in ("0", "1")) > (0.9 * len(chunk))
    ):
        lists = False  # a stray cell among 0s and 1s is an error, not a third label
    return LabelLayout(
        columns, lists, separator, options.blank_labels or before.blank, options.unlabelled or before.unlabelled
    )


def first_chunk(tables: list[Table]) -> Chunk:
    for section in sections_of(tables):
        for chunk, _ in section.chunks():
            return chunk
    raise tables[0].error("the file is empty: it has a header but no rows.")


@dataclass(frozen=True)
class BatchReader:
    rows: RowReader
    layout: LabelLayout
    label_names: list[str]
    group: str | None
    time: tuple[str, FeatureType] | None

    def read(self, chunk: Chunk, positions: Array) -> Batch:
        labelled = read_labels(chunk, self.layout, LabelCensus())
        if not labelled.kept.all():
            chunk, positions = chunk.take(np.flatnonzero(labelled.kept)), positions[labelled.kept]
        id_column, times = self.rows.schema.id_column, None
        if self.time:
            self.rows.notation.settle(chunk, dict([self.time]))
            times = numeric_column(chunk, *self.time, self.rows.notation)
            if np.isnan(times).any():
                raise chunk.error(int(np.argmax(np.isnan(times))), self.time[0], "is no time, which --time needs.")
        ids = np.array(chunk.column(id_column).to_pylist(), object) if id_column else None
        groups = string_column(chunk, self.group) if self.group else None
        return Batch(self.rows.read(chunk), labelled.matrix(self.label_names), positions, ids, groups, times)

    def batches(self, section: Section) -> Iterator[Batch]:
        return (batch for chunk, positions in section.chunks() if len(batch := self.read(chunk, positions)))


def read_dataset(
    path: Path, options: ReadOptions, seed: int = 0, previous: Model | None = None, map: Map = map
) -> Dataset:
    """`previous` is the model being replaced. If it had the same columns, they keep their types."""
    tables = open_tables(path, lambda file: open_table(file, options.dialect, Purpose()))
    table, chunk = tables[0], first_chunk(tables)
    if previous and not _same_columns(previous.schema, table):
        previous = None
    before = previous.reading if previous else Reading()
    columns = label_columns(table, options.labels)
    if not columns and options.labels is None:
        columns = list(matched_columns(before.labels.columns, table.names).values())
    if not columns:
        raise unnamed_labels(table, chunk)
    if len(columns) > MOST_LABELS and not options.min_label_count:
        raise _too_many_labels(len(columns))
    same_labels = columns == before.labels.columns
    layout = label_layout(
        table, chunk, columns, options, LabelLayout(blank=before.labels.blank if same_labels else None)
    )

    sections, survey = sections_of(tables), Survey(sample_size(chunk), seed)
    file_rows = [0] * len(tables)
    surveys = map(partial(survey_section, layout=layout, size=survey.size, seed=seed), sections)
    for section, found in zip(sections, surveys, strict=True):
        file_rows[section.file_number] += found.rows_read
        survey += found
    census = survey.census
    census.check(layout)
    if census.rows < 2:
        raise table.error(f"training needs at least 2 rows, but there are {census.rows}.")
    layout = replace(layout, separator=layout.separator or next(iter(census.separators), None))
    notes, warnings = [*dict.fromkeys(note for part in tables for note in part.notes), *row_notes(census, layout)], []
    label_names = _label_names(table, layout, census, options.min_label_count, notes, warnings)

    sample, positions = survey.sample()
    group, time = named_column(table, options.group, "--group"), named_column(table, options.time, "--time")
    schema, aside = _schema(table, sample, positions, options, previous, [*columns, *filter(None, [group, time])])
    notes += [f"Set aside {quoted(name)}: {reason}." for name, reason in aside.items()]
    notation = Notation(table.dialect.decimal, table.dialect.date_order, table.dialect.delimiter, before.dialect)
    timing: tuple[str, FeatureType] | None = None
    if time:
        timing = time, "date" if time in sample.columns and guess(sample, time, positions) == "date" else "number"
    reader = BatchReader(
        RowReader(schema, {name: name for name in schema.names}, notation), layout, label_names, group, timing
    )
    batch = reader.read(sample, positions)
    description = {
        "name": path.absolute().name,
        "digest": digest_of([part.file for part in tables], map),
        "unlabelled_rows": census.unlabelled,
        "group_column": group,
        "time_column": time,
    }
    return Dataset(
        schema=schema,
        label_names=label_names,
        sample=batch,
        size=census.rows,
        parts=[partial(reader.batches, section) for section in sections],
        reading=Reading(replace(table.dialect, decimal=notation.decimal, date_order=notation.date_order), layout),
        file_starts=list(accumulate(file_rows, initial=0)),
        description=description,
        notes=notes,
        warnings=warnings,
    )


def _same_columns(schema: Schema, table: Table) -> bool:
    known = schema.other_names.union(schema.names)
    return len(known) == len(table.names) == len(matched_columns(known, table.names))


def _too_many_labels(count: int) -> InputError:
    return InputError(f"there are {count:,} labels, and the limit is {MOST_LABELS:,}. Use --min-label-count.")


def row_notes(census: LabelCensus, layout: LabelLayout) -> list[str]:
    notes = [f"Left out {census.blank_rows:,} rows with a blank label."] if census.blank_rows else []
    if census.unlabelled and layout.unlabelled == "drop":
        notes.append(f"Left out {census.unlabelled:,} rows with no labels.")
    elif census.unlabelled:
        notes.append(
            f"{census.unlabelled:,} rows have no labels. If nobody has tagged them yet, use --unlabelled drop."
        )
    return notes


def _label_names(
    table: Table, layout: LabelLayout, census: LabelCensus, least: int, notes: list[str], warnings: list[str]
) -> list[str]:
    positives, names = census.positives, layout.columns
    if layout.lists:
        by_number = table.dialect.format == "libsvm"
        names = sorted((name for name in positives if positives[name]), key=lambda n: (by_number * len(n), n))
    if dropped := [name for name in names if positives[name] < least]:
        notes.append(f"Dropped {len(dropped):,} labels with under {least} positive rows: {listed(dropped)}.")
        names = [name for name in names if positives[name] >= least]
    if not any(positives[name] for name in names):
        raise table.error(
            f"no row has any label left in {listed(layout.columns)}. Check --labels and --min-label-count."
        )
    if len(names) > MOST_LABELS:
        raise _too_many_labels(len(names))
    spellings = defaultdict(list)
    for name in names:
        spellings[name.casefold()].append(name)
    if twins := [name for alike in spellings.values() if len(alike) > 1 for name in alike]:
        warnings.append(f"These labels differ only in letter case, and are kept apart: {listed(twins)}.")
    if rare := [name for name in names if positives[name] < FEW_POSITIVES]:
        warnings.append(
            f"{len(rare):,} labels have under {FEW_POSITIVES} positive rows, too few to learn: {listed(rare)}. "
            "--min-label-count drops such labels."
        )
    return names


def _schema(
    table: Table, sample: Chunk, positions: Array, options: ReadOptions, previous: Model | None, reserved: list[str]
) -> tuple[Schema, dict[str, str]]:
    """The schema, and why each column that the user did not mention is not in it."""
    types: dict[str, FeatureType] = dict.fromkeys(table.matrix_names, "number") | table.declared
    id_column = named_column(table, options.id, "--id")
    if previous:
        kept = matched_columns(previous.schema.names, table.names)
        types |= {column: previous.schema.places[name][0].type for name, column in kept.items()}
    forced: dict[FeatureType, list[str]] = {
        "number": named_columns(table, options.numeric, "--numeric"),
        "category": named_columns(table, options.categorical, "--categorical"),
        "text": named_columns(table, options.text, "--text"),
    }
    types |= {name: kind for kind, names in forced.items() for name in names}
    excluded = {*reserved, *named_columns(table, options.ignore, "--ignore"), id_column}
    features, aside, identifiers = [], {}, []
    for name in (name for name in table.names if name not in excluded):
        kind = types.get(name) or guess(sample, name, positions)
        if not isinstance(kind, SetAside):
            features.append(Feature(name, kind))
        elif kind.identifies_rows:
            identifiers.append(name)
            aside[name] = f"an identifier ({kind.reason}); --numeric, --categorical or --text makes it a feature"
        elif not name.startswith(UNNAMED):
            aside[name] = kind.reason
    if not features:
        reasons = "".join(f" {quoted(name)} was set aside: {reason}." for name, reason in aside.items())
        raise table.error(f"no column is left to be a feature.{reasons}")
    id_column = id_column or min(identifiers, key=lambda name: name.startswith((UNNAMED, "__")), default=None)
    used = {id_column, *(feature.name for feature in features)}
    sparse = sample.matrix is not None and is_sparse(sample.matrix)
    return Schema(features, sparse, id_column, [name for name in table.names if name not in used]), aside
