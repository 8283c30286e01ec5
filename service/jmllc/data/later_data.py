"""Read a file for a model that is already trained, in the way that its training data was read."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Self

import numpy as np

from jmllc.core.targets import Targets
from jmllc.data.column_types import forced_types, is_index
from jmllc.data.columns import (
    Notation,
    RowReader,
    is_positional,
    label_columns,
    label_file,
    named_columns,
    present_columns,
    string_column,
)
from jmllc.data.data_checks import row_notes
from jmllc.data.dataset import Batch
from jmllc.data.files import ENDINGS, File, Source, ending
from jmllc.data.formats import open_table, open_tables
from jmllc.data.label_layouts import label_reader
from jmllc.data.label_readers import LabelReader, is_label_column
from jmllc.data.labelled import LabelledSource, opened_sheet
from jmllc.data.lineup import labelled_source, with_blanks_resolved, with_label_file
from jmllc.data.read_options import ReadOptions
from jmllc.data.repeats import resolve_repeats
from jmllc.data.statements import OTHER_COLUMNS, LabelCensus
from jmllc.data.table import OWN_NAMES, Chunk, LaidOutTable, Purpose, Table, first_chunk, notes_of, sections_of
from jmllc.errors import (
    Hint,
    InputError,
    Message,
    NoTagsError,
    WarningNote,
    listed,
    nearest,
    option,
    quoted,
    suggestion,
    use,
)
from jmllc.model.catalogue import Catalogue
from jmllc.model.cells import likeness, names_in
from jmllc.model.predictor import Model, Predictor, weak_warnings
from jmllc.model.reading import BlankLabels, Dialect, Reading
from jmllc.model.records import InputSpec
from jmllc.model.schema import Feature, Rows, Schema, cut_text_warnings, matched_columns
from jmllc.options import declared, joined_specs, spec_of

COLUMN_OPTIONS = ("id", "ignore", "group", "time")  # the types of features are in the schema
VALUE_OPTIONS = ("blank_labels", "unknown_label", "true_value", "false_value", "label_cut", "merge_labels")
LABEL_OPTIONS = ("label_separator", "label_names", "label_levels", *VALUE_OPTIONS)
LATER_OPTIONS = (*VALUE_OPTIONS, "repeated")
ROW_OPTIONS = ("unlabelled", "min_label_count", "repeated")


# What a model remembers of how its data was read, for later files and for retraining.


def open_as_trained(
    file: File, given: Dialect, trained: Dialect, purpose: Purpose, check: Callable[[Table], Any]
) -> Table:
    """Open a file in the dialect that is detected or, if `check` refuses that, in the training file's."""
    errors = []

    def taking(*names: str) -> Dialect:
        return replace(given, **{name: getattr(trained, name) for name in names if getattr(given, name) is None})

    same_format = (given.format or ENDINGS.get(ending(file.name), trained.format)) == trained.format
    fixed = ["index_base", "width"] if purpose.schema else []
    if same_format:
        fixed += ["no_quotes", "backslash_quotes"]
    header = [] if given.header_row or given.no_header else ["header_row", "no_header"]
    as_trained = taking(*fixed, *header, "sheet", "format", "encoding", "delimiter")
    tries = [taking(*fixed, "sheet"), taking(*fixed), taking(*fixed, "encoding")]
    if trained.no_header:
        tries.append(taking(*fixed, *header, *(["delimiter"] if same_format else [])))
    for dialect in dict.fromkeys([*tries, as_trained]):
        try:
            table = open_table(file, dialect, purpose)
            check(table)
            if dialect.encoding != as_trained.encoding and table.unit == "line":  # the first odd byte can lie anywhere
                for section in sections_of([table]):
                    deque(section.chunks(), maxlen=0)
        except InputError as error:
            errors.append(error)
            continue
        if dialect.no_header and not given.no_header:
            guess = f"Took {file.name} to have no header, as in training."
            table.notes.append(WarningNote(guess, use("if it has one", header_row=1)))
        return table
    raise errors[0]


def is_same_data(previous: Model, table: Table) -> bool:
    """Return whether a table is a newer export of the model's training data, perhaps with a column more or fewer."""
    return 2 * len(matched_columns(previous.schema.names, table.names)) >= len(previous.schema.names)


def open_for_training(file: File, options: ReadOptions, previous: Model | None, purpose: Purpose) -> Table:
    """Open a training file, in the dialect of the `previous` model's data if it is that data again."""
    if sheet := opened_sheet(file, options.dialect):
        return sheet
    if previous is None:
        return open_table(file, options.dialect, purpose)
    trained = previous.reading.dialect
    if options.labels and not is_positional(options.labels) and not options.labels.startswith("column "):
        trained = replace(trained, no_header=None)

    def check(table: Table) -> None:
        if not is_same_data(previous, table):
            raise table.error("it has other columns.")

    given = options.dialect
    if given.index_base is None:
        given = replace(given, index_base=previous.reading.options.get("index_base"))
    try:
        return open_as_trained(file, given, trained, purpose, check)
    except InputError:
        return open_table(file, options.dialect, purpose)


def saved_options(options: ReadOptions) -> dict[str, Any]:
    """Return the reading options that were given, as a model stores them."""
    given = {name: getattr(options, name) for name in declared(ReadOptions)}
    given["index_base"] = options.dialect.index_base
    return {name: value for name, value in given.items() if value is not None}


def for_later_file(options: ReadOptions, reading: Reading) -> ReadOptions:
    """Complete the options with how training's labels were spelt, but not with which rows it kept."""
    return replace(
        options.or_else({name: reading.options.get(name) for name in LATER_OPTIONS}), catalogue=reading.catalogue
    )


def _remembered_labels(previous: Model, tables: list[Table], catalogue: Catalogue) -> str | None:
    spec: str = previous.reading.options.get("labels") or ""
    if label_file(tables[0], spec):
        return spec
    layout = previous.reading.labels
    columns = layout.columns
    flags = set(catalogue.applied(layout.flags if layout.lists else columns))
    if flags:  # Their columns may have other names now.
        names = (name for table in tables for name in table.names if name not in previous.schema.places)
        columns = [*columns, *(name for name in names if not flags.isdisjoint(catalogue.current(name)))]
    found = {name: None for table in tables for name in matched_columns(columns, table.names).values()}
    globs = [item for item in spec.split(",") if "*" in item and any(present_columns(t, item) for t in tables)]
    covered = {name for table in tables for name in present_columns(table, ",".join(globs))}
    return joined_specs(*globs, spec_of(name for name in found if name not in covered))


def remembered_reading(options: ReadOptions, previous: Model, tables: list[Table]) -> dict[str, Any]:
    """Return the options that the previous model's data was read with, where they apply here and were not given."""
    table, saved, before = tables[0], previous.reading.options, previous.reading.labels
    own_labels = options.labels is None and label_columns(table, None)
    spec = options.labels or (None if own_labels else _remembered_labels(previous, tables, options.catalogue))
    in_second_file = label_file(table, spec)
    labels = [] if in_second_file else label_columns(table, spec, tables)
    same_labels = in_second_file or matched_columns(before.columns, labels)
    taken = {name: saved.get(name) for name in (*LABEL_OPTIONS, *ROW_OPTIONS) if same_labels}
    claimed = {*labels, *forced_types(table, options)}
    claimed.update(name for option in COLUMN_OPTIONS for name in present_columns(table, getattr(options, option)))
    for name in COLUMN_OPTIONS:
        columns = present_columns(table, saved.get(name))
        free = [column for column in columns if column not in claimed]
        # An ignored column that this export lacks may be back in the next, so the option is kept whole.
        taken[name] = saved.get(name) if name == "ignore" and free == columns else spec_of(free)
    taken = {name: value for name, value in ({"labels": spec} | taken).items() if value}
    if saved.get("time") == "":  # The user has said that no column is the time.
        taken["time"] = ""
    return {name: value for name, value in taken.items() if not options.was_given(name)}


# Read a file for a model that is already trained, the way its training data was read.


def open_for(model: InputSpec, file: File, given: Dialect, labels: str | None = None) -> Table:
    """Open a file for a trained model, or raise InputError if it lacks the model's features."""
    schema = model.schema
    purpose = Purpose("test", schema, paths=(*schema.paths, *schema.other_names, *names_in(labels)))
    return open_as_trained(file, given, model.reading.dialect, purpose, partial(_feature_columns, schema))


def _likely_column(feature: Feature, table: Table, spare: set[str]) -> str | None:
    """Return the spare column that is most likely a missing feature. A text is known best by its length."""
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
        hints: list[Hint | str] = (
            [f"if the column {quoted(alike)} is meant, rename it to {quoted(absent[0])}"] if alike else []
        )
        if not columns and isinstance(table, LaidOutTable) and not matched_columns(schema.other_names, table.names):
            fits = len(table.names) == len(schema.names)
            when = "if the first row is data"
            hints.append(use(when, no_header=True) if fits else f"{when}, add a header above it")
        raise table.error(f"the model needs columns that are missing: {listed(absent)}.", *hints)
    return columns


@dataclass(frozen=True)
class ModelInput:
    """Tables whose columns have been matched to a model's."""

    tables: list[Table]
    reader: RowReader
    id_column: str | None
    unknown: list[str]  # columns that the model has never met
    weak: "KnownColumns | None" = None  # the reader of the rows' own weak labels
    weak_census: LabelCensus = field(default_factory=LabelCensus)

    @classmethod
    def of(cls, model: InputSpec, tables: list[Table]) -> Self:
        """Match open tables to a model's features, or raise InputError if some are missing."""
        table, schema = tables[0], model.schema
        columns, others = _feature_columns(schema, table), matched_columns(schema.other_names, table.names)
        dialect = table.dialect
        notation = Notation(dialect.decimal, dialect.date_order, dialect.delimiter, model.reading.dialect)
        others = {name: column for name, column in others.items() if column not in columns.values()}
        known = {*columns.values(), *others.values(), *table.paths.values(), *table.added}
        unknown = [name for name in table.names if name not in known]
        return cls(tables, RowReader(schema, columns, notation), others.get(schema.id_column or ""), unknown)

    @classmethod
    def at(cls, model: InputSpec, source: Source, dialect: Dialect, labels: str | None = None) -> Self:
        """Open a file, a folder or a frame, and match it to a model's features."""
        return cls.of(model, open_tables(source, lambda file: open_for(model, file, dialect, labels)))

    def with_weak_labels(self, model: InputSpec, options: ReadOptions) -> Self:
        """Return the input with a reader of any `weak_labels` columns. A row that is blank in them has none."""
        if not (columns := named_columns(self.tables[0], options.weak_labels, "weak_labels")):
            return self
        if features := [name for name in columns if name in self.reader.columns.values()]:
            raise self.tables[0].error(
                f"{quoted(features[0])} is a column that the model reads, so it holds no labels."
            )
        weak = KnownColumns.of(model, self, replace(options, labels=spec_of(columns))).with_whole_lists()
        return replace(self, weak=weak, unknown=[name for name in self.unknown if name not in columns])

    def read(self, chunk: Chunk) -> Rows:
        """Return a chunk's rows, typed, with any weak labels of theirs."""
        rows = self.reader.read(chunk)
        return replace(rows, weak=self.weak.read(chunk, self.weak_census)) if self.weak and len(chunk) else rows

    def weak_warnings(self, model: Predictor) -> list[WarningNote]:
        """Return any warning about the weak labels that have been read."""
        return weak_warnings(model, self.weak.strange(self.weak_census)) if self.weak else []

    @property
    def notes(self) -> list[Message]:
        """The notes on how the tables were read, and on the columns that were ignored."""
        ignored = [f"Ignored columns that the model does not use: {listed(self.unknown)}."] if self.unknown else []
        return [*notes_of(self.tables), *ignored]

    def ids(self, chunk: Chunk) -> list[Any] | None:
        """Return the id of each row of a chunk, or None if there is no id column."""
        return chunk.column(self.id_column).to_pylist() if self.id_column else None


def own_label_columns(model: InputSpec, table: Table) -> list[str]:
    """Return a table's columns that hold the model's labels, with any more that training's globs match."""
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


def label_columns_in(table: Table, model: InputSpec, options: ReadOptions) -> list[str]:
    """Return the columns of a later file that hold its checked labels."""
    if options.labels:
        return label_columns(table, options.labels)
    weak = present_columns(table, options.weak_labels)
    return [name for name in own_label_columns(model, table) if name not in weak]


class LabelledInput:
    """A file with true labels, to judge a model by."""

    def __init__(self, model: InputSpec, source: Source, options: ReadOptions) -> None:
        self.source = ModelInput.at(model, source, options.dialect, options.labels).with_weak_labels(model, options)
        self.label_names = model.label_names
        self.options = for_later_file(options, model.reading)
        self.census = LabelCensus()
        self._long_texts = 0
        self._key = likeness if self.options.merge_labels else str
        sources = with_blanks_resolved(self._sources(model))
        self._repeats = resolve_repeats(sources, list(self.source.reader.columns), id_is_sure=False)
        before = model.reading.labels
        self._apart = set(before.apart) if before.lists else set()
        if self._apart:  # this file's lists may name them after all
            census = LabelCensus()
            deque(sources[-1].lines(census), maxlen=0)
            self._apart -= census.in_lists

    def _sources(self, model: InputSpec) -> list[LabelledSource]:
        tables, options, before = self.source.tables, self.options, model.reading.labels
        table, chunk = tables[0], first_chunk(tables)
        path = label_file(table, options.labels)
        columns = [] if path else label_columns_in(table, model, options)
        if not columns and not path:
            path = label_file(table, model.reading.options.get("labels"))
            if not path:
                wanted = listed(before.columns or model.label_names)
                raise table.error(f"the label columns are missing: {wanted}.", OTHER_COLUMNS)
        reader = label_reader(table, chunk, columns, options, before, model.label_names)
        if columns and not reader.layout.lists:
            present = set(map(self._key, reader.flag_names))
            absent = [name for name in model.label_names if self._key(name) not in present]
            if absent and not (reader.layout.has_unknowns or before.partial or before.apart):
                hint = use("if nobody has checked them here", blank_labels="unknown")
                raise table.error(f"there is no column for the labels {listed(absent)}.", hint)
            extra = [name for name in self.source.unknown if name not in columns and is_label_column(chunk, name)]
            reader = label_reader(table, chunk, columns + extra, options, before, model.label_names)
        rows = labelled_source(tables, reader, options)
        id_column = None if is_index(self.source.id_column or "") else self.source.id_column
        rows = replace(rows, columns=self.source.reader.columns, id_column=id_column)
        return with_label_file(rows, path, options, before, model.label_names) if path else [rows]

    def batches(self) -> Iterator[Batch]:
        """Yield the rows with their true labels. `census` is complete once these are exhausted."""
        self.census = LabelCensus()
        self._long_texts = 0
        for lines in self._repeats.sources[0].rows(self.census):
            ids = np.array(self.source.ids(lines.chunk), object) if self.source.id_column else None
            targets = lines.said.targets(self.label_names, self._apart, self._key)
            rows = self.source.read(lines.chunk)
            self._long_texts += self.source.reader.schema.long_texts(rows)
            yield Batch(rows, targets, lines.positions, ids)
        self.census.check()
        if not self.census.rows:
            table = self.source.tables[0]
            raise NoTagsError("no rows are left to evaluate.", place=table.place(), notes=table.notes)

    @property
    def unknown_labels(self) -> dict[str, int]:
        """The labels that the file has and the model lacks, with their numbers of rows."""
        known = set(map(self._key, self.label_names))
        names = {**self.census.flagged, **self.census.positives}
        return {name: self.census.positives[name] for name in names if self._key(name) not in known}

    @property
    def notes(self) -> list[Message]:
        """The notes and warnings on how the file was read. They are complete once the batches are exhausted."""
        repeats, cut = self._repeats, cut_text_warnings(self._long_texts)
        return [*self.source.notes, *repeats.notes, *repeats.warnings, *row_notes(self.census, self.options), *cut]


# What a file's own label columns say is known of its rows, for `predict` with `known`.


@dataclass(frozen=True)
class KnownColumns:
    """Reads what a file's label columns already say. A blank is unknown, and so is a label that a list omits."""

    reader: LabelReader
    label_names: list[str]
    open_labels: set[str]  # those of which a list says nothing when it omits them
    key: Callable[[str], str]  # for matching names: `Billing` is `billing`, unless the model tells them apart

    @classmethod
    def of(cls, model: InputSpec, source: ModelInput, options: ReadOptions, blank: BlankLabels = "unknown") -> Self:
        """Find a file's label columns, or raise InputError if it has none."""
        table, before = source.tables[0], model.reading.labels
        columns = label_columns_in(table, model, options)
        if not columns:
            wanted = listed(before.columns or model.label_names)
            raise table.error(option("known") + f" finds no label column: {wanted}.", OTHER_COLUMNS)
        options = replace(for_later_file(options, model.reading), blank_labels=blank)
        reader = label_reader(table, first_chunk(source.tables), columns, options, before, model.label_names)
        names = model.label_names
        return cls(reader, names, set(names), likeness if len(set(map(likeness, names))) == len(names) else str)

    def with_whole_lists(self, apart: Sequence[str] = ()) -> Self:
        """Return a reader to which a list also denies the labels that it omits, except those that are `apart`."""
        return replace(self, reader=self.reader.with_blank_lists_resolved(), open_labels=set(apart))

    def read(self, chunk: Chunk, census: LabelCensus) -> Targets:
        """Return the labels that are known of a chunk's rows, and count them in `census`."""
        said = self.reader.read(chunk, census)
        census.count(said)
        census.check()
        return said.targets(self.label_names, self.open_labels, self.key)

    def strange(self, census: LabelCensus) -> list[str]:
        """Return the tags that the file has and the model lacks."""
        own = set(map(self.key, self.label_names))
        return [name for name in census.positives if self.key(name) not in own]

    def warnings(self, census: LabelCensus) -> list[Message]:
        """Return a warning if the file has known tags that the model lacks."""
        if not (strange := self.strange(census)):
            return []
        hint = suggestion(strange[0], self.label_names)
        return [
            WarningNote(f"The model lacks these known tags, so they are not among its labels: {listed(strange)}.{hint}")
        ]
