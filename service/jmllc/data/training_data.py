"""Read a user's files for training: find their labels, type their columns, and say what was done."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate

import numpy as np
import pyarrow as pa

from jmllc.core.arrays import Array, is_sparse
from jmllc.data.column_types import (
    chosen_schema,
    forced_types,
    guess,
    known_types,
    set_notes,
    tool_warnings,
    without_arrival_time,
)
from jmllc.data.columns import (
    Notation,
    RowReader,
    label_file,
    named_column,
    named_columns,
    numeric_column,
    string_column,
)
from jmllc.data.data_checks import ends_in_totals, label_set, pattern_warnings, row_notes, row_warnings
from jmllc.data.dataset import Batch, Dataset
from jmllc.data.files import Map, Source, digest_of, name_of
from jmllc.data.formats import open_table, open_tables
from jmllc.data.labelled import LabelledSource, Lines, Survey, chosen_rows, labels_apart, surveyed
from jmllc.data.later_data import is_same_data, open_for_training, saved_options
from jmllc.data.lineup import LinedUp, lined_up, refuse_joining_by_line
from jmllc.data.read_options import ReadOptions
from jmllc.data.research_formats import Libsvm
from jmllc.data.statements import LabelCensus
from jmllc.data.table import Chunk, Purpose, Section, Table, first_chunk, notes_of
from jmllc.errors import InputError, Problem, listed, option, quoted, use
from jmllc.model.card import Origin
from jmllc.model.cells import likeness, names_in
from jmllc.model.predictor import Model
from jmllc.model.reading import Dialect, LabelLayout, Reading
from jmllc.model.schema import FeatureType, Schema, matched_columns


@dataclass(frozen=True)
class Timing:
    """The column that puts the rows in order. Where the user did not name it, a row without a time counts as oldest."""

    name: str
    type: FeatureType
    was_named: bool

    def read(self, chunk: Chunk, column: str, notation: Notation) -> Array:
        """Return the time of each row of a chunk, as a number."""
        notation.infer(chunk, {column: self.type})
        times = numeric_column(chunk, column, self.type, notation)
        missing = np.isnan(times)
        if missing.any() and self.was_named:
            raise chunk.error(int(missing.argmax()), column, "is no time, and every row needs one to be put in order.")
        return np.where(missing, -np.inf, times)


@dataclass(frozen=True)
class BatchReader:
    """Turns one source's lines into batches of typed rows and labels. It can be sent to a Dask worker."""

    source: LabelledSource
    rows: RowReader
    label_names: list[str]
    apart: frozenset[str]
    key: Callable[[str], str]
    group: str | None
    time: Timing | None

    def read(self, lines: Lines) -> Batch:
        """Return some lines as a batch."""
        chunk, columns = lines.chunk, self.source.columns
        ids = None
        times = self.time.read(chunk, columns[self.time.name], self.rows.notation) if self.time else None
        if id_column := self.rows.schema.id_column:
            ids = np.array(
                chunk.column(columns[id_column]).to_pylist() if id_column in columns else [None] * len(chunk), object
            )
        groups = string_column(chunk, columns[self.group]) if self.group else None
        targets = lines.said.targets(self.label_names, self.apart, self.key)
        return Batch(self.rows.read(chunk), targets, lines.positions, ids, groups, times)

    def batches(self, section: Section) -> Iterator[Batch]:
        """Yield the batches of one section."""
        return map(self.read, self.source.rows(LabelCensus(), section))


def named_paths(options: ReadOptions, previous: Model | None = None) -> tuple[str, ...]:
    """Return all the column names in the options and the previous model, since any may lead into objects."""
    specs = [getattr(options, name) for name in ("labels", "text", "numeric", "categorical", "id", "group", "time")]
    former = (*previous.schema.paths, *previous.schema.other_names) if previous else ()
    return (*(name for spec in specs for name in names_in(spec)), *former)


def _opened(
    sources: Sequence[Source], options: ReadOptions, previous: Model | None, purpose: Purpose
) -> list[list[Table]]:
    open_one = partial(open_for_training, options=options, previous=previous, purpose=purpose)
    groups = [open_tables(source, open_one) for source in sources]
    sparse = [tables[0] for tables in groups if isinstance(tables[0], Libsvm)]
    if not len(sparse) == len(groups) > 1:
        return groups
    # Each knows only the indices that it uses.
    base = min(table.dialect.index_base or 0 for table in sparse)
    width = max((table.dialect.index_base or 0) + (table.dialect.width or 0) for table in sparse) - base
    purpose = replace(purpose, indices=np.unique(np.concatenate([table.used for table in sparse])))
    return [[open_table(t.file, replace(t.dialect, index_base=base, width=width), purpose)] for t in sparse]


def _as_one(sources: list[LabelledSource], sample: dict[int, Lines], names: list[str]) -> tuple[Chunk, Array]:
    """Return all the sources' sampled cells under the first one's names, to guess types from, and their positions."""
    if list(sample) == [0]:
        return sample[0].chunk, sample[0].positions

    def cells(at: int, name: str) -> pa.Array:
        own, chunk = sources[at].columns.get(name), sample[at].chunk
        return chunk.columns.get(own) or chunk.column(own) if own else pa.nulls(len(chunk), pa.string())

    chunks = [
        replace(lines.chunk, columns={name: cells(at, name) for name in names}, matrix=None, matrix_places={})
        for at, lines in sample.items()
    ]
    return Chunk.joined(chunks), np.concatenate([lines.positions for lines in sample.values()])


def _layout(sources: list[LabelledSource], survey: Survey, options: ReadOptions) -> LabelLayout:
    """Return the layout of the labels in all the sources together."""
    layouts = [source.reader.layout for source in sources if source.reader.columns]
    census = survey.census
    main = next((layout for layout in layouts if layout.lists), layouts[0])
    columns = list(dict.fromkeys(name for layout in layouts for name in layout.columns))
    lists = {name for layout in layouts for name in layout.list_columns}
    return replace(
        main,
        columns=columns,
        flags=[name for name in columns if name not in lists] if lists else [],
        separator=main.separator or next(iter(census.separators), None),
        unlabelled=options.unlabelled or "keep",
        apart=labels_apart(sources, survey.censuses, list(census.flagged)),
    )


def _row_reader(source: LabelledSource, schema: Schema, also: Sequence[str | None], before: Dialect) -> RowReader:
    table, dialect = source.tables[0], source.tables[0].dialect
    if absent := [name for name in (*schema.names, *also) if name and name not in source.columns]:
        raise table.error(f"it lacks columns that the first file has: {listed(absent)}.", "add them", use(ignore=None))
    notation = Notation(dialect.decimal, dialect.date_order, dialect.delimiter, before)
    return RowReader(schema, {name: source.columns[name] for name in schema.names}, notation, for_training=True)


def _schema(
    lineup: LinedUp,
    survey: Survey,
    layout: LabelLayout,
    chunk: Chunk,
    types: dict[str, FeatureType],
    options: ReadOptions,
    former: Schema | None,
) -> tuple[Schema, Timing | None, list[Problem]]:
    """Return the features, the time column with its type, and notes on the guesses."""
    sources = lineup.repeats.sources
    table = sources[0].tables[0]
    sample, positions = _as_one(sources, survey.sample, [name for name in chunk.columns if name not in layout.columns])
    schema, notes = chosen_schema(
        table, sample, positions, types, lineup.id_column, lineup.excluded, lineup.aside, former
    )
    schema = replace(
        schema,
        sparse=chunk.matrix is not None and is_sparse(chunk.matrix),
        index_range=table.index_range,
        passed_over=list(dict.fromkeys([*schema.passed_over, *(n for n in layout.columns if n not in schema.places)])),
    )
    time = named_column(table, options.time, "time")
    if options.time is None:
        forced = forced_types(table, options)
        usable = [name for name in table.names if name not in lineup.excluded and name not in forced]
        relied_on = matched_columns(former.names if former else [], table.names).values()
        schema, time, time_notes = without_arrival_time(schema, sample, usable, relied_on)
        notes += time_notes
    timing = None
    if time:
        kind = guess(sample, time, positions) if time in sample.columns else "number"
        if isinstance(kind, str) and kind not in ("date", "number"):
            raise table.error(
                option("time") + f" needs a column of dates or numbers, and {quoted(time)} holds neither."
            )
        timing = Timing(time, "date" if kind == "date" else "number", bool(options.time))
    return schema, timing, notes + set_notes(schema, types)


def _typed_sample(readers: dict[int, BatchReader], survey: Survey, before: Dialect) -> tuple[Batch, Dialect]:
    """Return the typed sample and the first file's dialect, whose notation holds where later files are ambiguous."""
    batches = []
    for at, reader in readers.items():
        if lines := survey.sample.get(at):
            batches.append(reader.read(lines))
            if len(lines) == survey.censuses[at].rows and ends_in_totals(batches[-1]):
                last = lines.chunk.place(len(lines) - 1)
                raise InputError("this row holds the totals of those above.", "delete it", place=last)
        if at == 0:
            notation, own = reader.rows.notation, reader.source.tables[0].dialect
            decimal = notation.decimal or (before.decimal if before.delimiter == notation.delimiter else None)
            dialect = replace(own, decimal=decimal, date_order=notation.date_order or before.date_order)
            for later in list(readers.values())[1:]:
                later.rows.notation.remembered = dialect
    return batches[0] if len(batches) == 1 else Batch.joined(batches), dialect


@dataclass(frozen=True)
class OpenData:
    """A training job's files, opened as far as their headers."""

    sources: Sequence[Source]
    groups: list[list[Table]]  # each source's tables
    previous: Model | None  # the model that is being replaced, if this is its kind of data

    @property
    def firsts(self) -> list[Table]:
        """The first table of each source."""
        return [tables[0] for tables in self.groups]


def open_data(
    data: Sequence[Source], options: ReadOptions, previous: Model | None = None, memory_limit: int | None = None
) -> OpenData:
    """Open the files, in the dialect of the `previous` model's if they are its data again."""
    refuse_joining_by_line(data, options)
    groups = _opened(data, options, previous, Purpose(memory_limit=memory_limit, paths=named_paths(options, previous)))
    opened = OpenData(data, groups, previous if previous and is_same_data(previous, groups[0][0]) else None)
    first_chunk(groups[0])  # An empty file is a plainer cause than any column that it lacks.
    named_columns(groups[0][0], options.ignore, "ignore", opened.firsts)
    return opened


def read_dataset(
    opened: OpenData,
    options: ReadOptions,
    seed: int = 0,
    map: Map = map,
    memory_limit: int | None = None,
    former: Schema | None = None,
) -> Dataset:
    """Find the labels and the features of the files, and read a sample of their rows.

    Columns keep the types that they had in the previous model or, if there is none, in the `former` features.
    """
    data, groups, previous = opened.sources, opened.groups, opened.previous
    table, chunk = groups[0][0], first_chunk(groups[0])
    options = replace(options, catalogue=replace(options.catalogue, levels=options.label_levels or None))
    former, before = (previous.schema, previous.reading.dialect) if previous else (former, Dialect())
    group, time = named_column(table, options.group, "group"), named_column(table, options.time, "time")
    types = known_types(table, options, former)

    # Find the labels and the ids, and go through all the rows once.
    earlier_labels = previous.label_names if previous else []
    lineup = lined_up(groups, chunk, options, types, former.id_column if former else None, earlier_labels, map)
    repeats = lineup.repeats
    sources = repeats.sources
    if {group, time} & set(sources[0].reader.columns):
        raise table.error(option("group") + " and " + option("time") + " cannot name a label column.")
    survey = surveyed(sources, chunk, seed, map, memory_limit)
    census, layout = survey.census, _layout(sources, survey, options)
    catalogue = options.catalogue.with_labels_named(census.changed)
    if catalogue is not options.catalogue:
        # An old name that was taken for a glob has turned out to be a label's own.
        return read_dataset(opened, replace(options, catalogue=catalogue), seed, map, memory_limit, former)
    if census.rows < 2:
        raise table.error(f"training needs at least 2 rows, but there are {census.rows}.")
    labels = label_set(table, layout, census, options, earlier_labels)

    # Type the features from a sample.
    schema, timing, guesses = _schema(lineup, survey, layout, chunk, types, options, former)
    time = timing.name if timing else None
    key = likeness if options.merge_labels else str
    readers = {}
    for at, source in enumerate(sources):
        if source.has_features:
            rows = _row_reader(source, schema, [group, time], before)
            readers[at] = BatchReader(source, rows, labels.names, frozenset(layout.apart), key, group, timing)
    batch, dialect = _typed_sample(readers, survey, before)

    tables = [part for source in sources for part in source.tables]
    census.agreement += repeats.agreement
    agreement = census.agreement.report(labels.names)
    unknown = f"{1 - batch.targets.known.mean():.0%} of the label cells are unknown, and are not learned from."
    may_be_long = not options.repeated and not sources[0].id_column
    dataset = Dataset(
        schema=schema,
        label_names=labels.names,
        dropped_labels=labels.dropped,
        sample=batch,
        size=census.rows,
        parts=[partial(reader.batches, section) for reader in readers.values() for section in reader.source.sections],
        reading=Reading(
            dialect,
            replace(layout, partial=not batch.targets.complete),
            saved_options(options),
            group,
            time,
            options.catalogue,
        ),
        file_starts=list(accumulate((survey.file_rows[number] for number in range(len(tables))), initial=0)),
        origin=Origin(
            name=", ".join(name_of(source) for source in data),
            digest=digest_of([*data, *filter(None, [label_file(table, options.labels)])], map),
            unlabelled_rows=census.unlabelled,
            chosen_rows=chosen_rows(survey.sample.values(), census.rows),
        ),
        notes=[
            *notes_of(tables),
            *repeats.notes,
            *row_notes(census, options),
            *labels.notes,
            *guesses,
            *([] if batch.targets.complete else [unknown]),
        ],
        warnings=[
            *repeats.warnings,
            *labels.warnings,
            *tool_warnings(table, [name for name in schema.names if name not in types]),
            *pattern_warnings(labels.names, batch.targets, layout.separator, catalogue),
            *row_warnings(schema, labels.names, batch, may_be_long),
        ],
    )
    if agreement:
        dataset.origin["agreement"] = agreement
    return dataset
