"""Read a user's file for training: find its labels, type its columns, and say what was done."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate

import numpy as np

from jmllc.core.arrays import Array, is_sparse
from jmllc.core.targets import Targets
from jmllc.data.columns.conversion import Notation, RowReader, numeric_column, string_column
from jmllc.data.columns.inference import guess
from jmllc.data.columns.roles import chosen_schema
from jmllc.data.columns.selection import label_columns, named_column, unnamed_labels
from jmllc.data.dataset import Batch, Dataset
from jmllc.data.labels.label_set import kept_labels, label_layout, row_notes, too_many_labels
from jmllc.data.labels.reader import LabelCensus, read_labels
from jmllc.data.lookalikes import lookalike_warning
from jmllc.data.options import ReadOptions
from jmllc.data.source import Map, Source, digest_of, name_of, open_table, open_tables
from jmllc.data.survey import Survey, sample_size, survey_section
from jmllc.data.table import Chunk, Purpose, Section, Table, first_chunk, sections_of
from jmllc.errors import InputError, quoted
from jmllc.model.inputs.reading import LabelLayout, Reading
from jmllc.model.inputs.schema import MOST_LABELS, FeatureType, Schema, matched_columns
from jmllc.model.model import Model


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
        targets = Targets.of(labelled.matrix(self.label_names))
        return Batch(self.rows.read(chunk), targets, positions, ids, groups, times)

    def batches(self, section: Section) -> Iterator[Batch]:
        return (batch for chunk, positions in section.chunks() if len(batch := self.read(chunk, positions)))


def read_dataset(
    sources: Sequence[Source], options: ReadOptions, seed: int = 0, previous: Model | None = None, map: Map = map
) -> Dataset:
    """`previous` is the model being replaced. If it had the same columns, they keep their types."""
    open_one = partial(open_table, dialect=options.dialect, purpose=Purpose())
    tables = [table for source in sources for table in open_tables(source, open_one)]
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
        raise too_many_labels(len(columns))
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
    notes = [*dict.fromkeys(note for part in tables for note in part.notes), *row_notes(census, layout)]
    warnings: list[str] = []
    label_names = kept_labels(table, layout, census, options.min_label_count, notes, warnings)

    sample, positions = survey.sample()
    group, time = named_column(table, options.group, "--group"), named_column(table, options.time, "--time")
    if group in columns or time in columns:
        raise table.error("--group and --time cannot name a label column.")
    reserved = [*columns, *filter(None, [group, time])]
    schema, aside = chosen_schema(table, sample, positions, options, previous.schema if previous else None, reserved)
    notes += [f"Set aside {quoted(name)}: {reason}." for name, reason in aside.items()]
    notation = Notation(table.dialect.decimal, table.dialect.date_order, table.dialect.delimiter, before.dialect)
    timing: tuple[str, FeatureType] | None = None
    if time:
        kind = guess(sample, time, positions) if time in sample.columns else "number"
        if kind in ("category", "text", "boolean"):
            raise table.error(f"--time needs a column of dates or numbers, and {quoted(time)} holds neither.")
        timing = time, "date" if kind == "date" else "number"
    reader = BatchReader(
        RowReader(schema, {name: name for name in schema.names}, notation), layout, label_names, group, timing
    )
    batch = reader.read(sample, positions)
    if len(batch) == census.rows and _ends_in_totals(batch):
        raise InputError(f"{sample.place(len(sample) - 1)}: this row holds the totals of those above. Delete it.")
    for feature, values in zip(schema.textual, batch.rows.strings.T, strict=True):
        if feature.type == "category":
            warnings += lookalike_warning(f"categories of {quoted(feature.name)}", sorted(set(values)))
    description = {
        "name": ", ".join(name_of(source) for source in sources),
        "digest": digest_of(sources, map),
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


def _ends_in_totals(batch: Batch) -> bool:
    """Whether the last row has no labels, and over a third of its numbers are the sums of their columns."""
    numbers = batch.rows.numbers
    if is_sparse(numbers) or batch.Y[-1].any():
        return False
    above, last = numbers[:-1], numbers[-1]
    sums = np.isclose(np.nansum(above, axis=0), last, rtol=1e-4) & (np.sum(np.abs(above) > 0, axis=0) >= 5)
    return bool(
        np.sum(sums & (np.abs(last) > np.nanmax(np.abs(above), axis=0, initial=0))) > np.sum(~np.isnan(last)) / 3
    )
