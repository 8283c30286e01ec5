"""jmllc.evaluate"""

from pathlib import Path
from typing import Any, Literal

from jmllc.data.options import ReadOptions
from jmllc.model.decisions import Choice
from jmllc.model.inputs.reading import BlankLabels, DateOrder, DecimalMark, Dialect, Format, Repeated, Unlabelled
from jmllc.workflow.judging import evaluate as evaluation
from jmllc.workflow.library.keywords import (
    Cell,
    Count,
    Delimiter,
    Names,
    Positive,
    Share,
    for_python,
    gathered,
    listener_for,
)
from jmllc.workflow.library.tagger import model_at


@for_python
def evaluate(
    model: Any,
    data: Any,
    *,
    threshold: Share | None = None,
    top_k: Positive | None = None,
    min_labels: Count | None = None,
    precision: float | None = None,
    known: bool = False,
    errors: Path | None = None,
    verbose: bool = False,
    labels: Names = None,
    label_separator: str | None = None,
    blank_labels: BlankLabels | None = None,
    unknown_label: Cell = None,
    label_names: Names = None,
    merge_labels: bool | None = None,
    unlabelled: Unlabelled | None = None,
    repeated: Repeated | None = None,
    format: Format | None = None,
    encoding: str | None = None,
    delimiter: Delimiter | None = None,
    decimal: DecimalMark | None = None,
    date_order: DateOrder | None = None,
    header_row: Positive | None = None,
    no_header: bool | None = None,
    no_quotes: bool | None = None,
    backslash_quotes: bool | None = None,
    sheet: str | None = None,
    index_base: Literal[0, 1] | None = None,
) -> dict[str, Any]:
    """Measure a model on labelled rows. Returns the object that `jmllc evaluate --json` prints.

    The rows are read as the model's training data was, unless a keyword says otherwise.

    Args:
        model: What `train` or `load` returned, or a path that `load` takes.
        data: A path, or a pandas, Polars or Arrow frame.
        threshold: List the labels with at least this probability, in place of the trained thresholds.
        top_k: Then list at most this many.
        min_labels: Then list at least this many.
        precision: Also measure the tags that are accepted at this promised precision.
        known: Tell the model one true tag of each row that has several, and judge the rest.
        errors: Write the wrong rows to this CSV, the most confident first.
        verbose: Print the stages to stderr.
        labels: The label columns, if they have other names than in training.
        label_separator: What separates the names in a column of lists.
        blank_labels: What a blank among explicit label values means.
        unknown_label: The value of a label that nobody has checked, such as -1.
        label_names: Names for a vector of flags or for integer ids: a list, or a file with one on each line.
        merge_labels: Merge label names that differ only in case, spacing or Unicode form.
        unlabelled: What to do with rows that have no labels.
        repeated: What an id repeated within a file means: a line for each tag, a correction, or another row.
        format: A file's format, if its name does not say.
        encoding: A file's text encoding, such as "cp1252". UTF-8 by default.
        delimiter: What separates a file's cells.
        decimal: The decimal mark of numbers that are written as text.
        date_order: How to read 01/02/2025: "dmy" or "mdy".
        header_row: The line of a file's header, counted from 1.
        no_header: Whether a file's first row is data. Its columns are then "column 1" and so on.
        no_quotes: Whether quotes in a file are ordinary characters.
        backslash_quotes: Whether a quote inside a cell follows a backslash, as Spark writes it.
        sheet: The sheet of a workbook.
        index_base: Where LIBSVM indices start.
    """
    given = dict(locals())
    reading = gathered(ReadOptions, given, dialect=gathered(Dialect, given))
    with listener_for(verbose).progress() as report:
        return evaluation.evaluate(model_at(model), data, reading, report, gathered(Choice, given), known, errors)
