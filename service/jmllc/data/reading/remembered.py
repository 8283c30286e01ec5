"""What a model remembers of how its data was read, for later files and for retraining."""

from collections import deque
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from jmllc.data.columns.roles import forced_types
from jmllc.data.columns.selection import is_positional, label_columns, label_file, present_columns
from jmllc.data.files.file import File
from jmllc.data.files.source import ENDINGS, ending
from jmllc.data.formats.opening import open_table
from jmllc.data.formats.table import Purpose, Table, sections_of
from jmllc.data.options import ReadOptions
from jmllc.data.rows.sheets import opened_sheet
from jmllc.errors import InputError
from jmllc.model.catalogue import Catalogue
from jmllc.model.inputs.reading import Dialect, Reading
from jmllc.model.inputs.schema import matched_columns
from jmllc.model.model import Model
from jmllc.options import declared, spec_of
from jmllc.problems import Doubt, use

COLUMN_OPTIONS = ("id", "ignore", "group", "time")  # the types of features are in the schema
VALUE_OPTIONS = ("blank_labels", "unknown_label", "true_value", "false_value", "label_cut", "merge_labels")
LABEL_OPTIONS = ("label_separator", "label_names", "label_levels", *VALUE_OPTIONS)
LATER_OPTIONS = (*VALUE_OPTIONS, "repeated")
ROW_OPTIONS = ("unlabelled", "min_label_count", "repeated")


def open_as_trained(
    file: File, given: Dialect, trained: Dialect, purpose: Purpose, check: Callable[[Table], Any]
) -> Table:
    """The dialect is detected from the file. If `check` refuses the result, the training file's is used."""
    errors = []

    def taking(*names: str) -> Dialect:
        return replace(given, **{name: getattr(trained, name) for name in names if getattr(given, name) is None})

    same_format = (given.format or ENDINGS.get(ending(file.name), trained.format)) == trained.format
    fixed = [*(["index_base", "width"] if purpose.schema else []), *(["no_quotes", "backslash_quotes"] * same_format)]
    header = [] if given.header_row or given.no_header else ["header_row", "no_header"]
    as_trained = taking(*fixed, *header, "sheet", "format", "encoding", "delimiter")
    tries = [taking(*fixed, "sheet"), taking(*fixed), taking(*fixed, "encoding")]
    if trained.no_header:
        tries.append(taking(*fixed, *header, *(["delimiter"] * same_format)))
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
            table.notes.append(Doubt(guess, use("if it has one", header_row=1)))
        return table
    raise errors[0]


def is_same_data(previous: Model, table: Table) -> bool:
    """Whether this is a newer export of what the model was trained on, perhaps with a column more or fewer."""
    return 2 * len(matched_columns(previous.schema.names, table.names)) >= len(previous.schema.names)


def open_for_training(file: File, options: ReadOptions, previous: Model | None, purpose: Purpose) -> Table:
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
    given = {name: getattr(options, name) for name in declared(ReadOptions)}
    return {
        name: value for name, value in (given | {"index_base": options.dialect.index_base}).items() if value is not None
    }


def for_later_file(options: ReadOptions, reading: Reading) -> ReadOptions:
    """How labels are spelt holds for a test file too. Which rows were worth training on does not."""
    return replace(
        options.or_else({name: reading.options.get(name) for name in LATER_OPTIONS}), catalogue=reading.catalogue
    )


def _remembered_labels(previous: Model, tables: list[Table], catalogue: Catalogue) -> str | None:
    spec, columns = previous.reading.options.get("labels"), previous.reading.labels.columns
    if spec and label_file(tables[0], spec):
        return str(spec)
    layout = previous.reading.labels
    if flags := set(
        catalogue.applied(layout.flags if layout.lists else columns)
    ):  # their columns may have other names now
        names = (name for table in tables for name in table.names if name not in previous.schema.places)
        columns = [*columns, *(name for name in names if not flags.isdisjoint(catalogue.current(name)))]
    found = {name: None for table in tables for name in matched_columns(columns, table.names).values()}
    globs = [item for item in (spec or "").split(",") if "*" in item and any(present_columns(t, item) for t in tables)]
    covered = {name for table in tables for name in present_columns(table, ",".join(globs))}
    return ",".join(filter(None, [*globs, spec_of(name for name in found if name not in covered)])) or None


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
