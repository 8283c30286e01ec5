"""The flags that say how to read a file."""

from dataclasses import replace
from typing import Annotated, Any

from typer import BadParameter, Option

from jmllc.cli.flags.groups import Group
from jmllc.data.options import ReadOptions
from jmllc.model.inputs.reading import BlankLabels, DateOrder, DecimalMark, Dialect, Format, Repeated, Unlabelled


def _delimiter(text: str) -> str:
    text = "\t" if text in ("tab", r"\t") else text
    if len(text) != 1 or text in '"\r\n':
        raise BadParameter("give one character, or the word tab.")
    return text


def on_file(text: str, *names: str, **settings: Any) -> Any:
    return Option(*names, help=text, rich_help_panel="The file", **settings)


def on_labels(text: str, *names: str, **settings: Any) -> Any:
    return Option(*names, help=text, rich_help_panel="Labels", **settings)


def on_columns(text: str) -> Any:
    return Option(help=text, rich_help_panel="Columns (comma-separated names or globs)")


def _dialect(
    format: Annotated[Format | None, on_file("The input's format, if its name does not say.")] = None,
    encoding: Annotated[str | None, on_file("The text encoding, such as cp1252 or utf-16. UTF-8 by default.")] = None,
    delimiter: Annotated[str | None, on_file("What separates cells.", parser=_delimiter, metavar="CHARACTER")] = None,
    decimal: Annotated[DecimalMark | None, on_file("The decimal mark.")] = None,
    date_order: Annotated[DateOrder | None, on_file("How to read 01/02/2025.")] = None,
    header_row: Annotated[int | None, on_file("The line of the header, counted from 1.", min=1, max=10**6)] = None,
    no_header: Annotated[
        bool | None, on_file("The first row is data. The columns are called `column 1` and so on.", "--no-header")
    ] = None,
    backslash_quotes: Annotated[
        bool | None, on_file('A quote inside a cell is written \\", as Spark does.', "--backslash-quotes")
    ] = None,
    no_quotes: Annotated[bool | None, on_file("Quotes are ordinary characters.", "--no-quotes")] = None,
    sheet: Annotated[str | None, on_file("The sheet of a workbook.")] = None,
    index_base: Annotated[int | None, on_file("Where LIBSVM indices start.", min=0, max=1)] = None,
) -> Dialect:
    return Dialect(**locals())


DialectFlags = Annotated[Dialect, Group(_dialect)]


def _labelled_file(
    *,
    labels: Annotated[
        str | None,
        on_labels("Column names or globs, first:N, last:N, a second file, or a Mulan XML file.", metavar="SPEC"),
    ] = None,
    label_separator: Annotated[str | None, on_labels("What separates the names in a column of lists.")] = None,
    blank_labels: Annotated[BlankLabels | None, on_labels("What a blank among explicit label values means.")] = None,
    unlabelled: Annotated[Unlabelled | None, on_labels("What to do with rows that have no labels.")] = None,
    unknown_label: Annotated[
        str | None, on_labels("The value of a label that nobody has checked, such as -1.", metavar="VALUE")
    ] = None,
    label_names: Annotated[
        str | None, on_labels("Names for a vector of flags or for integer ids: a,b,c or a file.", metavar="NAMES")
    ] = None,
    merge_labels: Annotated[
        bool | None,
        on_labels("Merge names that differ only in case, spacing or Unicode form.", "--merge-labels/--no-merge-labels"),
    ] = None,
    repeated: Annotated[
        Repeated | None, on_labels("An id repeated within a file is a line for each tag, a correction, or another row.")
    ] = None,
    dialect: DialectFlags,
) -> ReadOptions:
    return ReadOptions(**locals())


LabelledFileFlags = Annotated[ReadOptions, Group(_labelled_file)]


def _known(
    known: Annotated[
        bool, on_labels("The file's own label columns say what is known of each row. Complete it.", "--known")
    ] = False,
    labels: Annotated[
        str | None, on_labels("For --known: the label columns, if not named as in training.", metavar="SPEC")
    ] = None,
    label_separator: Annotated[str | None, on_labels("For --known: what separates the names in a list.")] = None,
    unknown_label: Annotated[
        str | None, on_labels("For --known: a value that means the same as a blank, such as -1.", metavar="VALUE")
    ] = None,
) -> ReadOptions | None:
    options = ReadOptions(labels=labels, label_separator=label_separator, unknown_label=unknown_label)
    if not known and options != ReadOptions():
        raise BadParameter("--labels, --label-separator and --unknown-label only go with --known.")
    return options if known else None


KnownFlags = Annotated[ReadOptions | None, Group(_known)]


def _training_file(
    labelled: LabelledFileFlags,
    min_label_count: Annotated[int, on_labels("Drop the labels with fewer positive rows.", min=0)] = 0,
    id: Annotated[str | None, on_columns("The column that identifies a row. Predictions echo it.")] = None,
    ignore: Annotated[str | None, on_columns("Columns that are not features.")] = None,
    numeric: Annotated[str | None, on_columns("Columns to read as numbers.")] = None,
    categorical: Annotated[str | None, on_columns("Columns to read as categories.")] = None,
    text: Annotated[str | None, on_columns("Columns to read as free text.")] = None,
    group: Annotated[str | None, on_columns("Rows that share this column are held out together.")] = None,
    time: Annotated[str | None, on_columns("Estimate the quality on the rows that are newest by this column.")] = None,
) -> ReadOptions:
    given = dict(locals())
    del given["labelled"]
    return replace(labelled, **given)


TrainingFileFlags = Annotated[ReadOptions, Group(_training_file)]
