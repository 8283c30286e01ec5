"""Line up the files of a training job: which columns of each are labels, ids and features."""

import re
import shlex
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from itertools import islice, zip_longest
from pathlib import Path

import numpy as np

from jmllc.data import tools
from jmllc.data.column_types import SetAside, is_index, likeliest_id, unusable_columns
from jmllc.data.columns import is_positional, label_columns, label_file, named_column, present_columns, string_column
from jmllc.data.data_checks import too_many_labels
from jmllc.data.files import File, Map, Source, ending, is_file, path_of
from jmllc.data.formats import open_table, open_tables
from jmllc.data.label_cells import LabelValues
from jmllc.data.label_layouts import (
    LABEL_WORDS,
    header_is_data,
    label_reader,
    lacks_header,
    missing_header,
    unnamed_labels,
)
from jmllc.data.label_readers import LabelReader, holds_flags
from jmllc.data.labelled import LabelledSource, sheet_label_columns
from jmllc.data.read_options import ReadOptions, is_suggestion
from jmllc.data.repeats import BY_MAJORITY, MEANINGS_OF_A_REPEAT, Raters, Repeats, resolve_repeats
from jmllc.data.statements import LabelCensus
from jmllc.data.table import Chunk, Purpose, Table, first_chunk
from jmllc.data.values import literal
from jmllc.errors import InputError, WarningNote, listed, quoted, use
from jmllc.model.catalogue import NO_CATALOGUE
from jmllc.model.reading import Dialect, LabelLayout, Repeated
from jmllc.model.schema import MOST_LABELS, matched_columns

ROWS_CONSULTED = 300


def _label_file_columns(table: Table, chunk: Chunk, id_column: str, options: ReadOptions) -> tuple[str, list[str]]:
    """Return the id column and the label columns of a separate file of labels."""
    own_id = matched_columns([id_column], table.names).get(id_column)
    raters = Raters.of(chunk, table.names, own_id, options.repeated)
    names = [name for name in table.names if not raters or name not in raters.columns] or table.names
    if raters and not options.repeated:
        cause = f"{table.file.name} seems to have a line for each rater, and a label counts if any of them gave it."
        table.notes.append(WarningNote(cause, BY_MAJORITY, use(repeated="merge")))
    pointers = [
        name
        for name in names
        if name != own_id and re.search(r"(?i:[\W_]id)$|[a-z]I[dD]$", name) and not LABEL_WORDS.search(name)
    ]
    if own_id and own_id.casefold() == "id" and pointers and len(chunk.column(own_id).unique()) == len(chunk):
        raise table.error(f"either {quoted(own_id)} or {quoted(pointers[0])} could name the row. Delete the other one.")
    own_id = own_id or next(iter(pointers), min(names, key=lambda name: bool(LABEL_WORDS.search(name))))
    rest = [name for name in names if name != own_id and not is_index(name)]
    named = [name for name in rest if LABEL_WORDS.search(name)]
    if rest and (len(rest) == 1 or all(holds_flags(chunk, name, LabelValues.of(options)) for name in rest)):
        return own_id, rest
    if not named:
        hint = use("to name them, with this file given after the data", repeated="merge", labels=None)
        raise table.error(f"it is not clear which of {listed(rest) or 'its columns'} hold the labels.", hint)
    named = [name for name in named if not re.search("(?i)id$", name)] or named
    table.notes.append(WarningNote(f"Took the labels in {table.file.name} from {listed(named)}."))
    return own_id, named


def refuse_joining_by_line(data: Sequence[Source], options: ReadOptions) -> None:
    """Refuse a text file and a label file that match only by line, since a line out of step would go unseen."""
    paths = [
        path
        for path in map(path_of, [*data, options.labels])
        if path and ending(path.name) == "txt" and is_file(str(path))
    ]
    if len(paths) != 2 or len(data) != 1 or options.id:
        return
    with (
        File.at(paths[0]).text(options.dialect.encoding) as texts,
        File.at(paths[1]).text(options.dialect.encoding) as tags,
    ):
        pairs = list(islice(zip_longest(texts, tags), ROWS_CONSULTED))
    starts = [
        [re.split(r"[,;|\t]", line or "", maxsplit=1)[0].strip() for line in lines]
        for lines in zip(*pairs, strict=True)
    ]
    if pairs and None not in pairs[-1] and set(starts[0]).isdisjoint(starts[1]):
        joined = f"paste {shlex.join(map(str, paths))} > joined.tsv"
        hint = use(
            f"for the file that `{joined}` makes, if their lines are in step",
            no_header=True,
            no_quotes=True,
            labels="last:1",
        )
        raise InputError(f"{paths[0]} and {paths[1]} have no id to join on.", hint)


def with_label_file(
    rows: LabelledSource,
    path: Path,
    options: ReadOptions,
    trained: LabelLayout | None = None,
    names: Sequence[str] = (),
) -> list[LabelledSource]:
    """Return the source of the rows, and a second source for the file at `path`, whose lines label them by id."""
    if not rows.id_column:
        raise rows.tables[0].error(f"the labels in {path} need an id to join on.", use("to name its column", id=None))
    dialect = Dialect(encoding=options.dialect.encoding, no_header=options.dialect.no_header)
    tables = open_tables(path, lambda file: open_table(file, dialect, Purpose()))
    if header_is_data(tables[0], first_chunk(tables), tables[0].names[:2]):
        tables = open_tables(path, lambda file: open_table(file, replace(dialect, no_header=True), Purpose()))
        tables[0].notes.append(WarningNote(f"Took the first line of {path} for data, and not for a header."))
    chunk = first_chunk(tables)
    own_id, columns = _label_file_columns(tables[0], chunk, rows.id_column, options)
    reader = label_reader(tables[0], chunk, columns, replace(options, repeated="merge"), trained, names)
    repeated: Repeated = "merge"
    if options.repeated == "vote":
        repeated = "vote"
    elif reader.asks or options.repeated == "last":
        repeated = "last"
    labels = LabelledSource(tables, reader, rows.first_number + len(rows.tables), {}, own_id, repeated, False)
    has_none = bool(reader.lists) and not reader.asks and options.blank_labels != "unknown"
    return [replace(rows, unmentioned_have_none=has_none), labels]


def labelled_source(
    tables: list[Table], reader: LabelReader, options: ReadOptions, first_number: int = 0
) -> LabelledSource:
    """Return the source for some tables and their label reader.

    Lines that each accept or reject one label only make sense together, so they are always combined.
    """
    repeated = "last" if reader.asks and options.repeated != "vote" else options.repeated
    return LabelledSource(
        tables, reader, first_number, repeated=repeated, drops_unlabelled=options.unlabelled == "drop"
    )


def with_blanks_resolved(sources: list[LabelledSource]) -> list[LabelledSource]:
    """Return the sources with the meaning of an empty list decided, and marked if they do not set every label.

    An empty list means no labels, unless blanks are said to be unknown and no source has columns of flags.
    """
    if any(source.reader.flags for source in sources):
        everything = {name for source in sources for name in source.reader.flag_names}
        has_lists = any(source.reader.lists for source in sources)
        return [replace(s, complete=not has_lists and everything <= set(s.reader.flag_names)) for s in sources]
    return [replace(source, reader=source.reader.with_blank_lists_resolved()) for source in sources]


def _with_labels(
    groups: list[list[Table]], chunk: Chunk, options: ReadOptions, earlier_labels: Sequence[str]
) -> list[LabelledSource]:
    """Find the label columns of each group of tables, and return a source for each group."""
    firsts = [tables[0] for tables in groups]
    sources: list[LabelledSource] = []
    names: list[str] = []
    in_second_file = label_file(firsts[0], options.labels)
    for tables in groups:
        table = tables[0]
        head = first_chunk(tables) if sources else chunk
        elsewhere = in_second_file or (table.added and is_positional(options.labels))
        try:
            columns = [] if elsewhere else label_columns(table, options.labels, firsts)
        except InputError as error:
            raise missing_header(table, head) if lacks_header(table, head) else error from None
        columns = [name for name in columns if not is_suggestion(name)]
        if not columns:
            columns = table.own_labels if table.download else sheet_label_columns(table, head, LabelValues.of(options))
        if not columns and options.labels is None:
            raise unnamed_labels(table, head)
        if len(columns) > MOST_LABELS and not options.min_label_count:
            raise too_many_labels(len(columns))
        if is_positional(options.labels) and header_is_data(table, head, columns):
            hints = use("if it is", no_header=True), use("if it is not", header_row=1)
            raise table.error("the first row looks like data.", *hints)
        if not columns and sources and not in_second_file:
            hint = use(f"with its own too: it has {listed(table.names)}", labels=None)
            raise table.error("it has none of the label columns.", hint)
        reader = label_reader(table, head, columns, options, label_names=names, earlier_labels=earlier_labels)
        names += [name for name in reader.flag_names if name not in names]
        sources.append(labelled_source(tables, reader, options, sum(len(source.tables) for source in sources)))
    return sources


@dataclass(frozen=True)
class LinedUp:
    """The sources of a training job, ready to read, with their id column and the columns that are not features."""

    repeats: Repeats
    id_column: str | None
    excluded: set[str]  # the columns of the first source that the user or the layout has given another job
    aside: dict[str, SetAside]


def _matched(
    source: LabelledSource, first: Table, id_column: str | None, content: list[str], known: set[str]
) -> LabelledSource:
    """Return a source with its columns matched to those of the `first` table.

    If it lacks any of the `content` columns, it only gives labels, and so needs an id.
    """
    table = source.tables[0]
    columns = matched_columns(first.names, table.names)
    own_id = columns.get(id_column or "")
    absent = [name for name in content if name not in columns]
    if absent and not own_id:
        hint = use("if it only gives labels for earlier rows", id=None)
        raise table.error(f"its columns differ from those of {first.file.name}: it lacks {listed(absent)}.", hint)
    if absent and len(absent) < len(content):
        table.notes.append(WarningNote(f"{table.file.name} lacks {listed(absent)}, so only its labels are used."))
    used = {*columns.values(), *source.reader.columns, *known}
    if extra := [name for name in table.names if name not in used and name not in table.added]:
        table.notes.append(f"Ignored the columns of {table.file.name} that {first.file.name} lacks: {listed(extra)}.")
        if id_column and not own_id and not is_index(id_column):
            cause = f"{table.file.name} lacks {quoted(id_column)}, so none of its rows replaces an earlier one."
            table.notes.append(WarningNote(cause, "if its ids have another header, rename it"))
    return replace(source, columns=columns, id_column=own_id, has_features=not absent)


def _per_tag_columns(chunk: Chunk, reader: LabelReader, names: list[str]) -> dict[str, SetAside]:
    """Set aside lists with an entry for each of a row's tags, such as weights, which give away how many it has."""
    chunk = chunk.head(ROWS_CONSULTED)
    lists = [name for name in names if name in chunk.columns and str(chunk.column(name)[0]).startswith("[")]
    if not lists or not reader.lists:
        return {}
    tags = replace(reader, catalogue=NO_CATALOGUE).read(chunk, LabelCensus()).tag_counts

    def lengths(name: str) -> list[int]:
        return [len(found) if isinstance(found := literal(text), list) else 0 for text in string_column(chunk, name)]

    varies = np.mean(tags != np.median(tags)) >= 0.05
    return {
        name: SetAside("it has an entry for each tag")
        for name in lists
        if varies and np.mean(lengths(name) == tags) >= 0.98
    }


def _with_label_file_before_sheets(
    sources: list[LabelledSource], path: Path, options: ReadOptions
) -> list[LabelledSource]:
    """Insert a label file's source before any tagging sheets, whose labels are later and so replace its own."""
    after = 1 + max((at for at, source in enumerate(sources) if not source.reader.columns), default=0)
    last, labels = with_label_file(sources[after - 1], path, options)
    rows = [replace(s, unmentioned_have_none=last.unmentioned_have_none and not s.reader.columns) for s in sources]
    sheets = [replace(sheet, first_number=sheet.first_number + len(labels.tables)) for sheet in rows[after:]]
    return [*rows[:after], labels, *sheets]


def lined_up(
    groups: list[list[Table]],
    chunk: Chunk,
    options: ReadOptions,
    typed: Collection[str],
    previous_id: str | None,
    earlier_labels: Sequence[str],
    map: Map,
) -> LinedUp:
    """Find the labels and the id in each group of tables, match their columns, and resolve repeated rows.

    `chunk` has the first rows of the first group. `typed` columns are known to be features, unless an option says
    otherwise. `previous_id` and `earlier_labels` come from the model that is being replaced.
    """
    table = groups[0][0]
    sources = _with_labels(groups, chunk, options, earlier_labels)
    reader = sources[0].reader
    given_id = named_column(table, options.id, "id") or table.own_id
    ignored = {name for tables in groups for name in present_columns(tables[0], options.ignore)}
    splitting = {*present_columns(table, options.group), *present_columns(table, options.time)}
    excluded = {*reader.columns, *ignored, *splitting, *table.added, *filter(None, [given_id])}
    content = [name for name in table.names if name not in excluded]
    aside = {
        name: SetAside(f"{tool.name}'s own", name == tool.id_column)
        for name, tool in tools.own_columns(table.names).items()
        if name in content and name not in typed
    }
    aside |= _per_tag_columns(chunk, reader, [name for name in content if name not in typed])
    without_labels = [name for name in table.names if name not in reader.columns]
    raters = Raters.of(chunk, without_labels, given_id, options.repeated)
    if raters:
        aside |= {name: SetAside("about a rater, and not the row") for name in raters.columns if name not in typed}
        given_id = given_id or raters.id_column
        excluded.update(filter(None, [given_id]))
    unusable = unusable_columns(chunk, [name for name in content if name not in aside], typed) | aside
    former_id = matched_columns([previous_id], content).get(previous_id) if previous_id else None
    if former_id in typed:
        former_id = None
    id_column = given_id or former_id or likeliest_id(aside) or likeliest_id(unusable)
    if id_column and not given_id:
        aside[id_column] = unusable.get(id_column) or SetAside("the id of the last model", True)
    key = None if id_column and not given_id and is_index(id_column) else id_column
    content = [name for name in content if name not in unusable and name != id_column]
    sources = [_matched(source, table, key, content, ignored) for source in sources]
    if path := label_file(table, options.labels):
        sources = _with_label_file_before_sheets(sources, path, options)
    id_is_sure = bool(given_id) and not any(tools.may_number_tasks(tables[0].names) for tables in groups)
    repeats = resolve_repeats(with_blanks_resolved(sources), content, id_is_sure, map)
    if raters and not options.repeated:
        cause = f"There seems to be a line for each rater in {quoted(raters.columns[0])}, and each is taken as a row."
        repeats.warnings = [
            WarningNote(cause, BY_MAJORITY, use(repeated="keep")),
            *(warning for warning in repeats.warnings if getattr(warning, "hints", ()) != MEANINGS_OF_A_REPEAT),
        ]
    aside |= {
        name: SetAside("it differs between the lines of one row") for name in repeats.varying if name not in typed
    }
    return LinedUp(repeats, id_column, excluded, aside)
